//! Lists the descriptors and their public fields, so that rustc itself supplies their layout.

use std::error::Error;
use std::fmt::Write;
use std::{env, fs};

const DESCRIPTORS: &str = "../../core/src/descriptor";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={DESCRIPTORS}");
    let mut files: Vec<_> = fs::read_dir(DESCRIPTORS)?
        .map(|entry| entry.map(|e| e.path()))
        .collect::<Result<_, _>>()?;
    files.sort();
    let mut code = String::from("&[\n");
    for file in files {
        for item in fs::read_to_string(file)?.split("\n#[repr(C").skip(1) {
            let mut lines = item.lines().take_while(|line| *line != "}");
            let header = lines.find_map(|line| line.strip_prefix("pub struct ")?.split_once(" {"));
            let Some((name, _)) = header else { continue };
            let fields = lines.filter_map(|line| line.strip_prefix("    pub ")?.split_once(':'));
            let fields: Vec<&str> = fields.map(|(field, _)| field).collect();
            writeln!(code, "layout!({name}: {}),", fields.join(" "))?;
        }
    }
    Ok(fs::write(env::var("OUT_DIR")? + "/layouts.rs", code + "]")?)
}
