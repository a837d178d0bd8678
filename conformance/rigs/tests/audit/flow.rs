//! Follows the branches of AMD machine code.

use std::collections::BTreeSet;

use crate::listing::Kernel;

/// The instructions that can come right after this one.
fn successors(kernel: &Kernel, index: usize) -> Vec<usize> {
    let mut words = kernel.instructions[index].split(' ');
    let (name, next) = (words.next().unwrap_or_default(), index + 1);
    assert!(!name.contains("setpc"), "{}: cannot follow {name}", kernel.name);
    let mut target = || {
        // In words, from the next instruction.
        let distance = words.next().and_then(|word| word.parse::<u16>().ok()).expect(name) as i16;
        let address = (kernel.addresses[index] + 4).wrapping_add_signed(4 * i64::from(distance));
        kernel.addresses.binary_search(&address).expect("a branch goes to an instruction")
    };
    match name {
        "s_endpgm" => vec![],
        "s_branch" => vec![target()],
        _ if name.starts_with("s_cbranch") => vec![next, target()],
        _ => vec![next],
    }
}

/// An instruction that `is_sought`, on some path from `start` that passes none that `ends` it.
pub fn reachable(
    kernel: &Kernel,
    start: usize,
    ends: impl Fn(&str) -> bool,
    is_sought: impl Fn(&str) -> bool,
) -> Option<usize> {
    let (mut due, mut seen) = (successors(kernel, start), BTreeSet::new());
    while let Some(index) = due.pop() {
        let instruction = &kernel.instructions[index];
        if is_sought(instruction) {
            return Some(index);
        }
        if !ends(instruction) && seen.insert(index) {
            due.extend(successors(kernel, index));
        }
    }
    None
}
