//! Reads the kernels of an image: their metadata and their instructions.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

pub struct Kernel {
    pub name: String,
    /// The kernel's entry in the code object's notes; empty for PTX.
    pub metadata: String,
    /// With single spaces and no comments.
    pub instructions: Vec<String>,
    /// Of each instruction; empty for PTX.
    pub addresses: Vec<u64>,
}

impl Kernel {
    pub fn number(&self, key: &str) -> u32 {
        field(&self.metadata, key).parse().unwrap()
    }
}

fn field<'a>(metadata: &'a str, key: &str) -> &'a str {
    // The indent tells a kernel's fields from those of its arguments.
    let (_, rest) = metadata.split_once(&format!("\n    .{key}:")).expect(key);
    rest.split_whitespace().next().expect(key)
}

fn tidy(line: &str) -> String {
    line.split("//").next().unwrap().split_whitespace().collect::<Vec<_>>().join(" ")
}

fn address(line: &str) -> Option<u64> {
    let (address, _) = line.split_once("// ")?.1.split_once(':')?;
    u64::from_str_radix(address, 16).ok()
}

fn output_of(program: &str, option: &str, file: &Path) -> String {
    let output = Command::new(program).arg(option).arg(file).output().expect(program);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

pub fn kernels(target: &str, file: &Path) -> Vec<Kernel> {
    if target.starts_with("gfx") { code_object(file) } else { ptx(file) }
}

fn code_object(file: &Path) -> Vec<Kernel> {
    let code = output_of("llvm-objdump-22", "--disassemble", file);
    let mut functions: BTreeMap<&str, Vec<(String, u64)>> = BTreeMap::new();
    let mut name = "";
    for line in code.lines() {
        match line.strip_suffix(">:").and_then(|label| label.split_once('<')) {
            Some((_, label)) => name = label,
            None => {
                functions.entry(name).or_default().extend(address(line).map(|at| (tidy(line), at)))
            }
        }
    }
    let notes = output_of("llvm-readelf-22", "--notes", file);
    let entries = notes.split("\n  - .").skip(1);
    let kernel = |metadata: &str| {
        let name = field(metadata, "name");
        let (instructions, addresses) = functions[name].iter().cloned().unzip();
        Kernel { name: name.into(), metadata: metadata.into(), instructions, addresses }
    };
    entries.map(kernel).collect()
}

fn ptx(file: &Path) -> Vec<Kernel> {
    let text = std::fs::read_to_string(file).unwrap();
    let without_guard = |line: String| match line.split_once(' ') {
        Some((guard, rest)) if guard.starts_with('@') => rest.to_owned(),
        _ => line,
    };
    let kernel = |entry: &str| Kernel {
        name: entry.split('(').next().unwrap().trim().into(),
        metadata: String::new(),
        addresses: Vec::new(),
        instructions: entry.lines().map(tidy).map(without_guard).collect(),
    };
    text.split(".entry ").skip(1).map(kernel).collect()
}
