//! What an all-reduce costs in AMD machine code. We cannot time that, so it is counted.
//!
//! The counts are held in one place, the table in docs/hardware.md. `make counts` rewrites it.

use std::fmt::Write;
use std::{env, fs};

use wccl::DataType::{self, F8E4M3, F8E4M3Fnuz, F32};
use wccl::{Backend, Buffer, Call, Communicator, Device, Operation, Stream};
use wccl_rigs::{Rig, count, is_inside};

use crate::workload::config;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/hardware.md");
const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;
/// The columns of a row before its counts.
const LABELS: usize = 4;
const COUNTS: [&str; 5] = ["instructions", "waits", "scalar waits", "releases", "acquires"];

/// Each target's own fp8 is counted beside f32.
fn cases(target: &str, ranks: usize) -> Vec<(usize, DataType)> {
    let fp8 = if target == "gfx942" { F8E4M3Fnuz } else { F8E4M3 };
    match ranks {
        2 => vec![(4 * KIB, F32), (4 * KIB, fp8), (2 * MIB, F32), (2 * MIB, fp8), (16 * MIB, F32)],
        _ => vec![(4 * KIB, F32), (4 * KIB, fp8), (4 * MIB, F32)],
    }
}

/// Prints a row for each case: the mean over the ranks.
fn measure(target: &str, ranks: usize) {
    let devices = Vec::from_iter((0..ranks).map(|gpu| Device::open(Backend::Hip, gpu).unwrap()));
    let comms = Communicator::local(&devices, &config()).unwrap();
    let streams = Vec::from_iter(devices.iter().map(|device| Stream::new(device).unwrap()));
    for (bytes, data_type) in cases(target, ranks) {
        // The least denormal, whose sums are exact in every type and equal to those of the bits.
        let pattern =
            |value: usize| value.to_le_bytes()[..data_type.size()].repeat(bytes / data_type.size());
        let buffers =
            |device| [1, 0].map(|value| Buffer::from_slice(device, &pattern(value)).unwrap());
        let buffers = Vec::from_iter(devices.iter().map(buffers));
        let counts = count(ranks, || {
            for ((comm, stream), [input, output]) in comms.iter().zip(&streams).zip(&buffers) {
                let call = Call::new(Operation::AllReduce, data_type, bytes / data_type.size());
                let call = call.input(input.as_ptr().cast()).output(output.as_ptr().cast());
                // SAFETY: both buffers hold the count, and outlive the call.
                unsafe { comm.on(stream).call(&call) }.unwrap();
            }
            comms.iter().for_each(|comm| comm.synchronize().unwrap());
        });
        assert!(buffers.iter().all(|[_, output]| output.to_vec().unwrap() == pattern(ranks)));
        let size = if bytes < MIB {
            format!("{} KiB", bytes / KIB)
        } else {
            format!("{} MiB", bytes / MIB)
        };
        let name = if data_type == F32 { "f32" } else { "fp8" };
        let mut row = format!("| {target} | {ranks} | {size} | {name} |");
        let wccl_rigs::Counts { instructions, waits, scalar_waits, releases, acquires } = counts;
        for total in [instructions, waits, scalar_waits, releases, acquires] {
            write!(row, " {} |", total.div_ceil(ranks as u64)).unwrap();
        }
        println!("\n{row}");
    }
}

fn cells(row: &str) -> Vec<&str> {
    row.trim_matches('|').split('|').map(str::trim).collect()
}

/// What is wrong with a measured row, given the page.
fn growth(page: &str, row: &str) -> Option<String> {
    let now = cells(row);
    let Some(held) = page.lines().map(cells).find(|held| held.starts_with(&now[..LABELS])) else {
        return Some(format!("the page has no row for {row}"));
    };
    let number = |cell: &str| cell.parse::<u64>().unwrap();
    let columns = COUNTS.iter().zip(held[LABELS..].iter().zip(&now[LABELS..]));
    columns
        .filter(|(_, (held, now))| number(now) > number(held))
        .map(|(name, (held, now))| format!("{name} grew from {held} to {now} in {row}"))
        .next()
}

fn rows(target: &str, ranks: usize) -> Vec<String> {
    let rig = Rig::interpreting(target, ranks).compute_units(&[64]);
    let output =
        rig.this_test().env("WCCL_TEST_COUNT", format!("{target} {ranks}")).output().unwrap();
    let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
    let rows =
        Vec::from_iter(out.lines().filter(|line| line.starts_with("| gfx")).map(String::from));
    assert!(output.status.success() && rows.len() == cases(target, ranks).len(), "{out}{err}");
    rows
}

/// Inside the rig, does what `rows` asked for and returns true.
fn measured() -> bool {
    if is_inside() {
        let asked = env::var("WCCL_TEST_COUNT").unwrap();
        let (target, ranks) = asked.split_once(' ').unwrap();
        measure(target, ranks.parse().unwrap());
    }
    is_inside()
}

fn hold(target: &str) {
    if measured() {
        return;
    }
    let rows = [rows(target, 2), rows(target, 8)].concat();
    println!("{}", rows.join("\n"));
    let page = fs::read_to_string(PAGE).unwrap();
    if env::var_os("WCCL_WRITE_COUNTS").is_some() {
        let labelled =
            |line| rows.iter().find(|row| cells(line).starts_with(&cells(row)[..LABELS]));
        let lines = page.lines().map(|line| labelled(line).map_or(line, String::as_str));
        fs::write(PAGE, Vec::from_iter(lines).join("\n") + "\n").unwrap();
    }
    let page = fs::read_to_string(PAGE).unwrap();
    let faults = Vec::from_iter(rows.iter().filter_map(|row| growth(&page, row)));
    assert!(faults.is_empty(), "{}\nIf that is meant, run `make counts`.", faults.join("\n"));
}

#[test]
fn waits_do_not_grow_on_gfx942() {
    hold("gfx942");
}

#[test]
fn waits_do_not_grow_on_gfx1151() {
    hold("gfx1151");
}

#[test]
fn waits_do_not_grow_on_gfx1201() {
    hold("gfx1201");
}

#[test]
fn one_more_wait_is_noticed() {
    let page = "| gfx942 | 2 | 4 KiB | f32 | 900 | 20 | 7 | 1 | 1 |";
    assert_eq!(growth(page, "| gfx942 | 2 | 4 KiB | f32 | 850 | 19 | 7 | 1 | 1 |"), None);
    let grown = growth(page, "| gfx942 | 2 | 4 KiB | f32 | 900 | 21 | 7 | 1 | 1 |").unwrap();
    assert!(grown.starts_with("waits grew from 20 to 21"), "{grown}");
    assert!(growth(page, "| gfx942 | 8 | 4 KiB | f32 | 1 | 1 | 1 | 1 | 1 |").is_some());
}
