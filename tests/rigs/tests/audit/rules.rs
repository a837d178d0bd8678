//! What a kernel's machine code must and must not hold.

use wccl_core::arch::Architecture;

use crate::{flow, listing::Kernel};

/// The start of an instruction's name, then modifiers that it carries.
type Pattern = &'static str;

/// How a generation spells system scope, after the memory model in LLVM's AMDGPU guide and in the
/// PTX manual. This is written by hand so that it does not share a mistake with the compiler.
struct Generation {
    flag_load: Pattern,
    flag_store: Pattern,
    release: &'static [Pattern],
    acquire: &'static [Pattern],
}

fn generation(target: &str) -> Generation {
    let (flag_load, flag_store, release, acquire): (_, _, &[Pattern], &[Pattern]) = match target {
        // Up to gfx11 the first-level caches write through, so a store needs no modifier.
        "gfx906" | "gfx908" => {
            ("global_load glc", "global_store", &["s_waitcnt vmcnt(0)"], &["buffer_wbinvl1_vol"])
        }
        "gfx90a" => (
            "global_load glc",
            "global_store",
            &["buffer_wbl2"],
            &["buffer_invl2", "buffer_wbinvl1_vol"],
        ),
        "gfx942" | "gfx950" => (
            "global_load sc0 sc1",
            "global_store sc0 sc1",
            &["buffer_wbl2 sc0 sc1"],
            &["buffer_inv sc0 sc1"],
        ),
        _ if target.starts_with("gfx10") => (
            "global_load glc dlc",
            "global_store",
            &["s_waitcnt_vscnt"],
            &["buffer_gl1_inv", "buffer_gl0_inv"],
        ),
        _ if target.starts_with("gfx11") => (
            "global_load glc",
            "global_store",
            &["s_waitcnt_vscnt"],
            &["buffer_gl1_inv", "buffer_gl0_inv"],
        ),
        _ if target.starts_with("gfx12") => (
            "global_load scope:SCOPE_SYS",
            "global_store scope:SCOPE_SYS",
            &["global_wb scope:SCOPE_SYS", "s_wait_storecnt"],
            &["global_inv scope:SCOPE_SYS"],
        ),
        "compute_75" => {
            ("ld.relaxed.sys", "st.relaxed.sys", &["fence.acq_rel.sys"], &["fence.acq_rel.sys"])
        }
        "compute_90" => {
            ("ld.relaxed.sys", "st.relaxed.sys", &["fence.release.sys"], &["fence.acquire.sys"])
        }
        _ => panic!("the audit does not know the memory model of {target}"),
    };
    Generation { flag_load, flag_store, release, acquire }
}

const READ_MODIFY_WRITES: &[Pattern] =
    &["global_atomic", "flat_atomic", "buffer_atomic", "s_atomic", "atom.", "red."];

fn matches(instruction: &str, pattern: Pattern) -> bool {
    let mut parts = pattern.split(' ');
    parts.next().is_some_and(|name| instruction.starts_with(name))
        && parts.all(|modifier| instruction.split(' ').any(|word| word == modifier))
}

fn has(kernel: &Kernel, pattern: Pattern) -> bool {
    kernel.instructions.iter().any(|instruction| matches(instruction, pattern))
}

/// The faults that no kernel may have.
pub fn general_faults(target: &str, kernel: &Kernel) -> Vec<String> {
    let Some(row) = Architecture::amd(target) else {
        let has_stack = kernel.instructions.iter().any(|line| line.starts_with(".local "));
        return Vec::from_iter(has_stack.then(|| "variables in local memory".into()));
    };
    let mut faults = Vec::new();
    let wave = kernel.number("wavefront_size");
    if wave != row.wave {
        faults.push(format!("wave size {wave}, where the table says {}", row.wave));
    }
    if kernel.metadata.contains("hidden_hostcall_buffer") {
        faults.push("a hostcall argument, which needs PCIe atomics".into());
    }
    // Scalar registers that the compiler parks in the lanes of a vector register are let through.
    // They reach memory only as scratch, which is refused.
    for (key, what) in [
        ("private_segment_fixed_size", "bytes of scratch"),
        ("vgpr_spill_count", "spilled vector registers"),
    ] {
        if kernel.number(key) > 0 {
            faults.push(format!("{} {what}", kernel.number(key)));
        }
    }
    faults.extend(unawaited_write_backs(kernel));
    faults
}

/// Where a release has to write a cache back, that runs in the background like a store. So on every
/// path a wait must come before whatever could tell another wave. Elsewhere a release is the wait.
fn unawaited_write_backs(kernel: &Kernel) -> Vec<String> {
    const WRITE_BACKS: &[Pattern] = &["buffer_wbl2", "global_wb"];
    const WAITS: &[Pattern] =
        &["s_waitcnt vmcnt(0)", "s_wait_storecnt 0x0", "s_wait_storecnt_dscnt 0x0"];
    const SIGNALS: &[Pattern] = &["global_store", "flat_store", "buffer_store", "s_barrier"];
    let is = |patterns: &[Pattern], line: &str| patterns.iter().any(|it| matches(line, it));
    let signals = |line: &str| is(SIGNALS, line) || is(READ_MODIFY_WRITES, line);
    let sites = kernel.instructions.iter().enumerate().filter(|(_, line)| is(WRITE_BACKS, line));
    let fault = |(site, _)| {
        let early = flow::reachable(kernel, site, |line| is(WAITS, line), signals)?;
        let [site, early] = [site, early].map(|index| kernel.addresses[index]);
        Some(format!("{early:#x} does not wait for the write-back at {site:#x}"))
    };
    sites.filter_map(fault).collect()
}

/// Only a team's leading wave acquires. On RDNA the others may sit behind another first cache.
fn stale_loads_after_barriers(kernel: &Kernel) -> Vec<String> {
    let invalidates = |line: &str| matches(line, "buffer_gl0_inv") || matches(line, "global_inv");
    let is_barrier = |line: &str| line == "s_barrier" || matches(line, "s_barrier_wait");
    let sites = kernel.instructions.iter().enumerate().filter(|(_, line)| is_barrier(line));
    let fault = |(site, _)| {
        let load = flow::reachable(kernel, site, invalidates, |line| matches(line, "global_load"))?;
        let [site, load] = [site, load].map(|index| kernel.addresses[index]);
        Some(format!("{load:#x} loads with no invalidate after the barrier at {site:#x}"))
    };
    sites.filter_map(fault).collect()
}

/// The faults of a kernel that talks to other ranks.
pub fn communication_faults(target: &str, kernel: &Kernel) -> Vec<String> {
    let rules = generation(target);
    // These use only lines, where each word carries its own flag.
    let reads_bulk = !kernel.name.starts_with("wccl_small_") && !kernel.name.contains("_lines_");
    let needs = [
        ("flag load", &[rules.flag_load][..]),
        ("flag store", &[rules.flag_store]),
        ("release", rules.release),
        ("acquire", if reads_bulk { rules.acquire } else { &[] }),
    ];
    let mut faults = Vec::new();
    for (what, patterns) in needs {
        let missing = patterns.iter().filter(|pattern| !has(kernel, pattern));
        faults.extend(missing.map(|pattern| format!("no system-scope {what} ({pattern})")));
    }
    // A norm's workers count themselves, in the rank's own memory.
    let norms = kernel.name.contains("_sum_") || kernel.name == "wccl_any";
    let is_atomic = |line: &&String| READ_MODIFY_WRITES.iter().any(|it| matches(line, it));
    let atomics = kernel.instructions.iter().filter(is_atomic).filter(|_| !norms);
    faults.extend(atomics.map(|line| format!("a read-modify-write ({line})")));
    if target.starts_with("gfx1") {
        faults.extend(stale_loads_after_barriers(kernel));
    }
    let slow = kernel.instructions.iter().filter(|line| loads_argument_as_vector(line));
    faults.extend(slow.map(|line| format!("an argument in a vector load ({line})")));
    faults
}

/// These kernels read data as single bytes or as words, from a known kind of memory. So the other
/// narrow loads, and flat ones, are of arguments, which a scalar load brings far sooner.
fn loads_argument_as_vector(line: &str) -> bool {
    let is = |names: &[Pattern]| names.iter().any(|name| matches(line, name));
    let is_field = line.contains(" s[") && line.contains(" offset:");
    is(&["flat_load", "global_load_ushort", "global_load_u16", "global_load_d16_b16"])
        || (is(&["global_load_ubyte", "global_load_u8", "global_load_d16_u8"]) && is_field)
}

/// Whether the kernel loads a flag, acquires, loads and stores data, releases, and stores a flag,
/// in that order.
pub fn is_ordered_handshake(target: &str, kernel: &Kernel) -> bool {
    let rules = generation(target);
    let is_amd = target.starts_with("gfx");
    let data = if is_amd { ["global_load", "global_store"] } else { ["ld.global", "st.global"] };
    let steps = [&[rules.flag_load], rules.acquire, &data, rules.release, &[rules.flag_store]];
    let mut rest = kernel.instructions.iter();
    steps.concat().iter().all(|pattern| rest.any(|instruction| matches(instruction, pattern)))
}
