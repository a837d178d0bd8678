//! The suite can fail: it is pointed at libraries with a known fault.

use crate::{drop_in, on_cpu, run};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// Three cases, of which the faults spoil the middle one.
const CASES: &str =
    "--full --ranks 2 --filter all_reduce/f32/sum/exact/plain/auto/count=7,count=1031,count=32771";

static BROKEN: LazyLock<PathBuf> = LazyLock::new(|| {
    let library = scratch("libbroken.so");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-Wall", "-Werror", "-o"]).arg(&library);
    let (status, text) =
        run(compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/broken.c")));
    assert_eq!(status, 0, "{text}");
    library
});

fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

fn with_fault<'a>(command: &'a mut Command, fault: &str) -> &'a mut Command {
    command.env("REAL_LIBRARY", drop_in()).env("FAULT", fault)
}

fn expect(command: &mut Command, status: i32, phrases: &[&str]) -> String {
    let (found, text) = run(command);
    assert!(
        found == status && phrases.iter().all(|it| text.contains(it)),
        "{phrases:?} in:\n{text}"
    );
    text
}

#[test]
fn each_fault_is_caught_and_the_other_cases_still_run() {
    for (fault, status, phrases) in [
        ("none", 0, ["3 identical", "PASSED"]),
        ("wrong", 1, ["2 identical", "element 1030 of all_reduce"]),
        ("overrun", 1, ["2 identical", "outside its output, at byte 4124"]),
        ("underrun", 1, ["2 identical", "outside its output, at byte -4"]),
        ("error", 1, ["2 identical", "ncclInternalError"]),
        ("crash", 1, ["2 identical", "crashed"]),
        ("hang", 1, ["2 identical", "hung: ranks [1]"]),
    ] {
        expect(
            with_fault(on_cpu(CASES).args(["--timeout", "3", "--library"]).arg(&*BROKEN), fault),
            status,
            &phrases,
        );
    }
}

#[test]
fn accepting_a_bad_argument_is_caught() {
    let mut command = on_cpu("--ranks 2 --filter all_reduce/unknown-type --library");
    expect(with_fault(command.arg(&*BROKEN), "lenient"), 1, &["UnknownType was accepted"]);
}

#[test]
fn a_failure_comes_with_reports_and_a_line_that_reruns_it() {
    let (json, junit) = (scratch("report.json"), scratch("report.xml"));
    let mut command = on_cpu(CASES);
    command.args(["--seed", "5", "--processes", "--library"]).arg(&*BROKEN);
    let text = expect(
        with_fault(command.arg("--json").arg(&json).arg("--junit").arg(&junit), "wrong"),
        1,
        &[],
    );
    let line = |start: &str| text.lines().find_map(|line| line.strip_prefix(start)).expect(start);
    let mut rerun = Command::new("sh");
    expect(
        with_fault(rerun.args(["-c", line("  rerun: ")]), "wrong"),
        1,
        &[line("FAIL "), "1 cases in"],
    );

    const READ: &str = "import json, sys, xml.etree.ElementTree as xml
cases, suite = json.load(open(sys.argv[1]))['cases'], xml.parse(sys.argv[2])
print([case['verdict'] for case in cases], [len(case) for case in suite.getroot()])";
    let mut python = Command::new("python3");
    expect(
        python.args(["-c", READ]).args([json, junit]),
        0,
        &["['identical', 'failed', 'identical'] [0, 1, 0]"],
    );
}

#[test]
fn a_reference_is_judged_too_and_may_not_be_wccl() {
    let against = |reference: &Path| {
        let mut command = on_cpu(CASES);
        command.arg("--library").arg(drop_in()).arg("--reference").arg(reference);
        command
    };
    expect(with_fault(&mut against(&BROKEN), "none"), 0, &["3 cases also ran on the reference"]);
    expect(with_fault(&mut against(&BROKEN), "wrong"), 1, &["in the reference: element 1030"]);
    expect(&mut against(&drop_in()), 2, &["wccl's own drop-in"]);
    expect(
        against(&BROKEN).env("LD_PRELOAD", drop_in()),
        2,
        &["libbroken.so resolves to", "libnccl.so"],
    );
}

#[test]
fn a_run_that_would_test_nothing_is_an_error() {
    expect(&mut on_cpu("--rust-api --filter allreduce"), 2, &["no case is left"]);
    expect(&mut on_cpu("--library missing.so"), 2, &["cannot load missing.so"]);
    expect(&mut on_cpu("--rust-api --ranks 0"), 2, &["from 1 to 256"]);
}
