//! Follows the branches of AMD machine code.

use std::collections::BTreeSet;

use crate::listing::Kernel;

fn index_at(kernel: &Kernel, base: u64, distance: i64) -> usize {
    let found = kernel.addresses.binary_search(&base.wrapping_add_signed(distance));
    found.expect("a branch goes to an instruction")
}

/// A jump of more than 128 KiB reads the program counter, adds a constant, and sets it again.
fn long_jump(kernel: &Kernel, index: usize) -> Option<usize> {
    let before = &kernel.instructions[..index];
    let read = before.iter().rposition(|line| line.starts_with("s_getpc"))?;
    let is_sum = |line: &&String| line.starts_with("s_add_u32") || line.starts_with("s_add_co_u32");
    let (_, constant) = before[read..].iter().find(is_sum)?.rsplit_once("0x")?;
    let distance = u32::from_str_radix(constant, 16).ok()? as i32;
    Some(index_at(kernel, kernel.addresses[read + 1], distance.into()))
}

/// The instructions that can come right after this one.
fn successors(kernel: &Kernel, index: usize) -> Vec<usize> {
    let mut words = kernel.instructions[index].split(' ');
    let (name, next) = (words.next().unwrap_or_default(), index + 1);
    let mut target = || {
        // In words, from the next instruction.
        let distance = words.next().and_then(|word| word.parse::<u16>().ok()).expect(name) as i16;
        index_at(kernel, kernel.addresses[index] + 4, 4 * i64::from(distance))
    };
    match name {
        "s_endpgm" => vec![],
        "s_branch" => vec![target()],
        "s_setpc_b64" => vec![long_jump(kernel, index).expect("a jump to a known place")],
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
