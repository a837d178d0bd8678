//! `wccl perf cumsum` and `wccl perf sum`.

use super::{Rig, fails, json, succeeds, wccl, wccl_on};

#[test]
fn every_type_axis_and_kind_is_checked_and_timed_beside_a_copy() {
    for program in ["sum", "cumsum", "cumsum --exclusive --reverse"] {
        let flags = "--shape 9K,70x130 --axis 0,1 -d all -n 1 -G 1 --json";
        let report = json(&mut wccl(&format!("perf {program} {flags}")));
        let results = report["results"].as_array().unwrap();
        assert_eq!(results.len(), 3 * 14);
        assert!(results.iter().all(|r| r["wrong"] == 0 && r["copy_us"].as_f64() > Some(0.0)));
    }
}

#[test]
fn a_gpu_replays_a_graph() {
    let arguments = "perf cumsum --shape 300x100 --axis 0 -n 2 -G 2";
    let table = succeeds(&mut wccl_on(&Rig::cuda(&[64]), arguments));
    assert!(table.contains("300x100") && table.ends_with("# Out of bounds values : 0 OK\n"));
}

#[test]
fn a_bad_shape_or_axis_is_named() {
    for (flags, words) in [
        ("--shape 0x4", "each at least 1"),
        ("--shape 4x", "ROWSxCOLUMNS"),
        ("--shape 1Gx1G", "too many elements"),
        ("--axis 2", "--axis"),
    ] {
        assert!(fails(&mut wccl(&format!("perf sum {flags}"))).contains(words), "{flags}");
    }
}
