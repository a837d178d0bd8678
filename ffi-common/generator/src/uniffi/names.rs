//! Go's spelling of Rust's names and comments.

/// `unique_id` becomes `UniqueID`.
pub fn exported(name: &str) -> String {
    let capitalized = |word: &str| match word {
        "id" => "ID".to_owned(),
        _ => word[..1].to_uppercase() + &word[1..],
    };
    name.split('_').filter(|word| !word.is_empty()).map(capitalized).collect()
}

/// `data_type` becomes `dataType`.
pub fn local(name: &str) -> String {
    let (first, rest) = name.split_once('_').unwrap_or((name, ""));
    first.to_owned() + &exported(rest)
}

pub fn comment(docstring: &Option<String>) -> String {
    let lines = docstring.iter().flat_map(|text| text.lines());
    lines.map(|line| format!("// {}\n", line.trim())).collect()
}
