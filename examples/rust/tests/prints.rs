use std::process::Command;

#[test]
fn every_rank_prints_the_sum() {
    let mut example = Command::new(env!("CARGO_BIN_EXE_wccl-example"));
    let output = example.env("WCCL_BACKEND", "cpu").output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let expected = (0..4).map(|rank| format!("rank {rank} of 4 on cpu: [10.0, 100.0, 1000.0]\n"));
    assert_eq!(String::from_utf8_lossy(&output.stdout), expected.collect::<String>());
}
