//! The values of `wccl perf`'s flags, under nccl-tests' names and ours.

use super::program::Program;
use wccl::{Config, DataType, Operator};
use wccl_core::descriptor::MAX_WIDTH;

type Parsed<T> = Result<T, String>;

/// Values given as `all` or with commas between them.
#[derive(Clone)]
pub struct List<T>(pub Vec<T>);

/// The names in nccl-tests' table, in the order of the types' codes.
const TYPE_NAMES: [&str; 14] = [
    "int8",
    "uint8",
    "int32",
    "uint32",
    "int64",
    "uint64",
    "half",
    "float",
    "double",
    "bfloat16",
    "f8e4m3",
    "f8e5m2",
    "f8e4m3fnuz",
    "f8e5m2fnuz",
];

pub fn type_name(data_type: DataType) -> &'static str {
    TYPE_NAMES[data_type as usize]
}

pub fn operator_name(operator: Option<Operator>) -> &'static str {
    operator.map_or("none", |op| if op == Operator::PreMulSum { "mulsum" } else { op.name() })
}

/// A number of bytes, as in `4096`, `1.5K`, `128M` or `128 MiB`. Every unit is a power of two.
pub fn size(text: &str) -> Parsed<usize> {
    let lower = text.trim().to_ascii_lowercase();
    let number = lower.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let shift = match &lower[number.len()..] {
        "" | "b" => 0,
        "k" | "kb" | "kib" => 10,
        "m" | "mb" | "mib" => 20,
        "g" | "gb" | "gib" => 30,
        _ => return Err("expected bytes, with K, M or G after them if you like".into()),
    };
    let bytes = number.trim().parse::<f64>().map(|number| number * f64::from(1 << shift));
    let bytes = bytes.ok().filter(|bytes| (0.0..=(1u64 << 44) as f64).contains(bytes));
    bytes.map(|bytes| bytes as usize).ok_or_else(|| "expected a size from 0 to 16384G".into())
}

/// The shortest form of a size that [`size`] reads back.
pub fn short_size(bytes: usize) -> String {
    let unit = [(30, "G"), (20, "M"), (10, "K")]
        .into_iter()
        .find(|(shift, _)| bytes != 0 && bytes.trailing_zeros() >= *shift);
    unit.map_or_else(|| bytes.to_string(), |(shift, unit)| format!("{}{unit}", bytes >> shift))
}

fn named<T: Copy, const N: usize>(
    text: &str,
    all: &[T],
    names: impl Fn(T) -> [&'static str; N],
) -> Parsed<List<T>> {
    let plain = |name: &str| name.trim().to_ascii_lowercase().replace(['_', '-'], "");
    if plain(text) == "all" {
        return Ok(List(all.to_vec()));
    }
    let find = |word: &str| {
        let wanted = plain(word).replace("fp8", "f8");
        let is_named = |value: &T| names(*value).iter().any(|name| plain(name) == wanted);
        all.iter().copied().find(is_named).ok_or_else(|| {
            let known: Vec<_> = all.iter().map(|&value| names(value)[0]).collect();
            format!("`{}` is not one of {} or all", word.trim(), known.join(", "))
        })
    };
    text.split(',').map(find).collect::<Parsed<_>>().map(List)
}

pub fn programs(text: &str) -> Parsed<List<Program>> {
    let all = Program::NAMED.map(|entry| entry.1);
    let mut list = named(&text.replace("_perf", ""), &all, |program| [program.name()])?;
    // They take few types, and no other library has them.
    list.0.retain(|&program| !program.has_rows() || text.to_lowercase().contains(program.name()));
    Ok(list)
}

pub fn data_types(text: &str) -> Parsed<List<DataType>> {
    named(text, DataType::ALL, |data_type| [type_name(data_type), data_type.name()])
}

pub fn operators(text: &str) -> Parsed<List<Operator>> {
    named(text, Operator::ALL, |operator| [operator_name(Some(operator)), operator.name()])
}

/// One rank, or all of them in turn.
#[derive(Clone, Copy)]
pub enum Root {
    Rank(usize),
    Each,
}

pub fn root(text: &str) -> Parsed<Root> {
    match text.trim().to_ascii_lowercase().as_str() {
        "all" | "-1" => Ok(Root::Each),
        rank => rank.parse().map(Root::Rank).map_err(|_| "expected a rank or all".into()),
    }
}

pub fn positive(text: &str) -> Parsed<usize> {
    let number = text.trim().parse().ok().filter(|n| (1..=1 << 30).contains(n));
    number.ok_or_else(|| format!("expected a whole number from 1 to {}", 1 << 30))
}

pub fn width(text: &str) -> Parsed<usize> {
    let width = positive(text).ok().filter(|&width| width <= MAX_WIDTH as usize);
    width.ok_or_else(|| format!("expected a whole number from 1 to {MAX_WIDTH}"))
}

/// wccl's settings for one run, and the text they came from.
#[derive(Clone)]
pub struct Variant {
    pub label: String,
    pub config: Config,
}

pub fn variant(text: &str) -> Parsed<Variant> {
    let mut config = Config::default();
    for setting in text.split(',').filter(|setting| !matches!(setting.trim(), "" | "default")) {
        let (name, value) = setting.split_once('=').ok_or("expected NAME=VALUE or default")?;
        config.set(name, value).map_err(|error| error.to_string())?;
    }
    if config.backend.is_some() || config.device.is_some() {
        return Err("the backend and device are the same for every run: use WCCL_BACKEND".into());
    }
    Ok(Variant { label: text.trim().to_owned(), config })
}

/// The other library's variables for one run.
#[derive(Clone)]
pub struct Variables {
    pub values: Vec<(String, String)>,
}

pub fn variables(text: &str) -> Parsed<Variables> {
    let given = text.split(',').map(str::trim).filter(|given| !matches!(*given, "" | "default"));
    let values = given.map(|given| {
        let (name, value) = given.split_once('=').filter(|(name, _)| !name.is_empty())?;
        Some((name.trim().to_owned(), value.trim().to_owned()))
    });
    Ok(Variables { values: values.collect::<Option<_>>().ok_or("expected NAME=VALUE or default")? })
}

/// NCCL's `minCTAs`, if given, and `maxCTAs`.
#[derive(Clone, Copy)]
pub struct BlockRange {
    pub least: Option<usize>,
    pub most: usize,
}

pub fn block_range(text: &str) -> Parsed<BlockRange> {
    let (least, most) =
        text.split_once('-').map_or((None, text), |(least, most)| (Some(least), most));
    Ok(BlockRange { least: least.map(positive).transpose()?, most: positive(most)? })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_read_as_people_type_them() {
        for text in ["128M", "128m", " 128 MiB ", "134217728", "131072KB", "0.125G"] {
            assert_eq!(size(text), Ok(128 << 20), "{text}");
        }
        for text in ["", "M", "-1", "1X", "nan", "inf", "99999999999G", "1 2"] {
            assert!(size(text).is_err(), "{text}");
        }
        for bytes in [0, 8, 1024, 1536, 1280 << 20, 1 << 32] {
            assert_eq!(size(&short_size(bytes)), Ok(bytes));
        }
    }

    #[test]
    fn types_take_their_names_in_all_three_libraries() {
        let types = data_types("Float, bf16,fp8_e4m3").unwrap().0;
        assert_eq!(types, [DataType::F32, DataType::Bf16, DataType::F8E4M3]);
        assert!(data_types("float,quad").is_err_and(|error| error.contains("`quad`")));
    }
}
