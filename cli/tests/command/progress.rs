//! What a person at a terminal sees while waiting.

use crate::wccl;
use wccl_job::on_a_terminal;

#[test]
fn every_form_of_perf_shows_progress_on_a_terminal_and_nowhere_else() {
    for (arguments, line) in [
        ("perf all_reduce -e 16", "1/2 wccl all_reduce of 16 bytes"),
        ("perf all_reduce -e 16 --json", "1/2 wccl all_reduce of 16 bytes"),
        ("perf all_reduce -e 16 --compact", "0/2 wccl: 2 ranks are joining"),
        ("perf cumsum --shape 8,4x4 --axis 0,1 --json", "2/3 cumsum of 4x4 f32"),
    ] {
        let (output, terminal) = on_a_terminal(wccl(arguments));
        assert!(terminal.contains(line) && terminal.ends_with("\r\x1b[K"), "{terminal:?}");
        assert!(output.status.success() && !output.stdout.contains(&0x1b), "{output:?}");
        assert_eq!(wccl(arguments).output().unwrap().stderr, b"");
    }
}
