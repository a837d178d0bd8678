use super::*;
use std::{collections::BTreeSet, path::Path, process::Stdio};

const ONCE: &str = "-n 1 -w 0 --samples 1";

/// Checks that every result was looked at and right, and returns the values of `field`.
fn all_right(document: &Value, field: &str) -> BTreeSet<String> {
    let results = document["results"].as_array().unwrap();
    for result in results {
        assert_eq!(result["wrong"], 0, "{result}");
    }
    results.iter().map(|result| result[field].to_string()).collect()
}

#[test]
fn the_table_is_that_of_nccl_tests() {
    let table = succeeds(&mut wccl(
        "perf all_reduce -b 8 -e 32K -f 8 -n 2 -w 1 -d float -o sum -c 1 --ranks 4",
    ));
    let rows: Vec<Vec<_>> = table
        .lines()
        .filter(|l| !l.starts_with('#'))
        .map(|l| l.split_whitespace().collect())
        .collect();
    assert_eq!(
        rows.iter().map(|row| row[0]).collect::<Vec<_>>(),
        ["8", "64", "512", "4096", "32768"]
    );
    assert_eq!(rows[4][1..5], ["8192", "float", "sum", "-1"]);
    assert!(rows.iter().all(|row| row.len() == 13 && row[8] == "0" && row[12] == "0"), "{table}");
    let [time, algorithm, bus] = [5, 6, 7].map(|column| rows[4][column].parse::<f64>().unwrap());
    assert!(
        (algorithm - 32.768 / time).abs() < 0.02 && (bus - 1.5 * algorithm).abs() < 0.02,
        "{table}"
    );
    assert!(table.contains("\n# Out of bounds values : 0 OK\n"), "{table}");
}

#[test]
fn an_unchecked_run_does_not_claim_to_be_right() {
    let table = succeeds(&mut wccl(&format!("perf reduce -b 1K -e 2K -i 512 -c 0 {ONCE}")));
    assert_eq!(table.lines().filter(|line| line.ends_with("N/A")).count(), 3, "{table}");
    assert!(!table.contains("OK"), "{table}");
}

#[test]
fn twelve_programs_are_right_on_the_cpu() {
    let document = json(&mut wccl(&format!(
        "perf all --ranks 1,3,4 --sizes 0,8,1000,300K -r all -R 0,1 {ONCE} --json"
    )));
    assert_eq!(all_right(&document, "program").len(), 12);
}

#[test]
fn every_type_and_operator_is_right_on_the_cpu() {
    let flags = "--ranks 3 --sizes 1000 -d all -o all --set default --set algo=ring";
    let document =
        json(&mut wccl(&format!("perf all_reduce_bias,reduce_scatter {flags} {ONCE} --json")));
    assert_eq!(
        ["type", "op", "settings"].map(|field| all_right(&document, field).len()),
        [14, 6, 2]
    );
}

#[test]
fn twelve_programs_are_right_on_gpus_of_both_widths_eagerly_and_in_graphs() {
    let rig = Rig::cuda(&[32, 64]);
    let document =
        json(&mut wccl_on(&rig, &format!("perf all --sizes 8,40K -G 0,1 {ONCE} --json")));
    assert_eq!(["program", "graph"].map(|field| all_right(&document, field).len()), [12, 2]);
}

#[test]
fn dispatch_and_combine_are_right_on_the_cpu_and_on_gpus() {
    let flags = "-d bf16 --ranks 4 --width 100 --experts 8 --top-k 3 --sizes 0,8,10K -G 0,1";
    let arguments = format!("perf dispatch,combine {flags} {ONCE} --out-of-place --json");
    for mut command in [wccl(&arguments), wccl_on(&Rig::cuda(&[32, 64]), &arguments)] {
        assert_eq!(all_right(&json(&mut command), "program").len(), 2);
    }
    assert!(!wccl("perf dispatch --ranks 3").output().unwrap().status.success());
}

#[test]
fn a_compressed_sum_shows_its_error() {
    let sets =
        ["off", "int8", "int4"].map(|it| format!("--set transport=tcp,compress={it}")).join(" ");
    let arguments = format!("perf all_reduce --sizes 64K --out-of-place {sets} {ONCE} --json");
    let document = json(&mut wccl(&arguments));
    assert_eq!(all_right(&document, "settings").len(), 3);
    let error = |at: usize| document["results"][at]["error_percent"].as_f64();
    // Values that are spread evenly are off by about a 254th and a 14th.
    assert_eq!([0, 1, 2].map(|at| error(at).map(f64::round)), [None, Some(0.0), Some(7.0)]);
}

#[test]
fn the_fused_norm_is_right_on_the_cpu_and_on_gpus() {
    let flags = "--width 576 -d all -o all --sizes 4608,90K -G 0,1";
    let arguments = format!("perf all_reduce_norm {flags} {ONCE} --json");
    for mut command in [wccl(&arguments), wccl_on(&Rig::cuda(&[32, 64]), &arguments)] {
        let document = json(&mut command);
        assert_eq!(all_right(&document, "width"), BTreeSet::from(["576".to_string()]));
        assert_eq!(all_right(&document, "type").len(), 3);
    }
    let refused = |flag| wccl(&format!("perf all_reduce_norm {flag}")).output().unwrap().status;
    assert_eq!(refused("--width 32769").code(), Some(2));
    assert!(!refused("-d i32").success());
}

#[test]
fn a_gpu_process_and_a_cpu_process_agree_on_every_type() {
    let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let arguments =
        format!("perf all_reduce_bias --sizes 512 -d all -o all --out-of-place {ONCE} --json");
    let mut ranks = [wccl_on(&Rig::cuda(&[64]), &arguments), wccl(&arguments)];
    for (rank, command) in ranks.iter_mut().enumerate() {
        command.envs(
            [("RANK", rank), ("WORLD_SIZE", 2), ("MASTER_PORT", port.into())]
                .map(|(n, v)| (n, v.to_string())),
        );
        command.env("MASTER_ADDR", "127.0.0.1");
    }
    let second = ranks[1].stdout(Stdio::piped()).spawn().unwrap();
    assert_eq!(all_right(&json(&mut ranks[0]), "type").len(), 14);
    let second = second.wait_with_output().unwrap();
    assert!(second.status.success() && second.stdout.is_empty());
}

#[test]
fn many_ranks_share_one_amd_gpu_with_no_setting() {
    let arguments = format!("perf all_reduce --ranks 2,5 --sizes 1K -G 0,1 {ONCE} --json");
    let document = json(&mut wccl_on(&Rig::hip(&["gfx1151"]), &arguments));
    assert_eq!(all_right(&document, "ranks").len(), 2);
}

#[test]
fn open_mpi_launches_it() {
    for link in ["shm", "tcp"] {
        let inner = wccl(&format!("perf all --sizes 8,300K --set transport={link} {ONCE} --json"));
        let mut mpirun = Command::new("mpirun");
        mpirun
            .args(["--allow-run-as-root", "--oversubscribe", "-np", "2", WCCL])
            .args(inner.get_args());
        let document =
            json(mpirun.envs(inner.get_envs().map(|(name, value)| (name, value.unwrap()))));
        assert_eq!(all_right(&document, "program").len(), 12);
        assert_eq!(
            (&document["joins"][0]["ranks"], &document["joins"][0]["links"]),
            (&2.into(), &link.into())
        );
    }
}

#[test]
fn a_product_runs_alongside() {
    let rig = Rig::cuda(&[32]).compute_units(&[4]);
    let document =
        json(&mut wccl_on(&rig, &format!("perf all_reduce --sizes 1K --alongside {ONCE} --json")));
    assert_eq!(all_right(&document, "in_place").len(), 2);
}

#[test]
fn threads_on_one_gpu_pass_for_hosts() {
    let arguments = format!("perf all_reduce --ranks 4 --hosts 2 --sizes 8,40K {ONCE} --json");
    let document = json(&mut wccl_on(&Rig::cuda(&[32]).compute_units(&[6]), &arguments));
    assert_eq!(all_right(&document, "size").len(), 2);
    assert_eq!(document["joins"][0]["links"], "p2p+tcp");
}

#[test]
fn the_other_library_reads_each_hosts_name_and_each_runs_variables_anew() {
    let library = Path::new(env!("CARGO_TARGET_TMPDIR")).join("libnccl-stub.so");
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/nccl.c");
    succeeds(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-Wall", "-Werror", source, "-o"])
            .arg(&library),
    );
    let run = |flags: &str| {
        let arguments = format!("perf all_reduce --sizes 8 -c 0 {ONCE} --json {flags} --against");
        let output = wccl_on(&Rig::cuda(&[32]), &arguments).arg(&library).output().unwrap();
        let text = printed(&output);
        assert!(output.status.success(), "{text}");
        let joined = text.lines().filter_map(|line| line.strip_prefix("joined: "));
        let document: Value = serde_json::from_slice(&output.stdout).unwrap();
        (BTreeSet::from_iter(joined.map(String::from)), document)
    };
    let (joined, document) = run("--ranks 4 --hosts 2");
    let expected = (0..4).flat_map(|rank| {
        ["- -", "- Simple", "2 -", "4 -"].map(|set| format!("{rank} host{} Socket {set}", rank / 2))
    });
    assert_eq!(joined, expected.collect());
    let results = document["results"].as_array().unwrap();
    let times = results.iter().filter(|it| it["library"] == "peer" && it["in_place"] == true);
    let best = times.map(|it| it["time_us"].as_f64().unwrap()).reduce(f64::min);
    assert_eq!(results.last().unwrap()["peer_us"].as_f64(), best);

    let (joined, document) = run("--against-env NCCL_P2P_DISABLE=1,NCCL_PROTO=LL");
    assert_eq!(Vec::from_iter(joined), ["0 - - - LL", "1 - - - LL"]);
    assert_eq!(document["joins"][1]["links"], "p2p", "the variables are not wccl's");
}

#[test]
fn bad_flags_are_named() {
    for (arguments, message) in [
        ("perf", "NAME"),
        ("perf all_reduse", "`all_reduse` is not one of all_reduce"),
        ("perf all_reduce -b 1X", "1X"),
        ("perf all_reduce -b 2M -e 1M", "larger than -e"),
        ("perf all_reduce -i 0", "-i 0"),
        ("perf all_reduce -d quad", "`quad`"),
        ("perf all_reduce -n 0", "--iters"),
        ("perf all_reduce --ranks 0", "--ranks"),
        ("perf all_reduce --ranks 99999", "--ranks 99999"),
        ("perf all_reduce --hosts 3", "--hosts 3 is more than the 2 ranks"),
        ("perf all_reduce --against x --against-env =1", "expected NAME=VALUE"),
        ("perf broadcast -r 2", "root 2 is not one of the 2 ranks"),
        ("perf hypercube --ranks 3", "power of two"),
        ("perf all_reduce --set threads=48", "32 to 512"),
        ("perf all_reduce --alongside", "needs a GPU"),
        ("perf all_reduce --sizes 16000G", "cannot allocate"),
    ] {
        let text = fails(&mut wccl(arguments));
        assert!(text.contains(message), "{arguments}: {text}");
    }
    let text = fails(&mut wccl_on(&Rig::cuda(&[32]), "perf all_reduce --against /no/libnccl.so.2"));
    assert!(text.contains("cannot load /no/libnccl.so.2"), "{text}");
}

#[test]
fn the_report_script_reads_the_json() {
    let file = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report.json");
    let mut document =
        json(&mut wccl(&format!("perf all_reduce --sizes 1K,2K --copy {ONCE} --json")));
    let results = document["results"].as_array_mut().unwrap();
    for own in results.clone().into_iter().filter(|result| result["library"] == "wccl") {
        results.extend([5.0, 3.0].map(|factor| {
            let mut peer = own.clone();
            (peer["library"], peer["time_us"]) =
                ("peer".into(), (factor * own["time_us"].as_f64().unwrap()).into());
            peer
        }));
    }
    std::fs::write(&file, document.to_string()).unwrap();
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/bench/report.py");
    let report = |form| {
        succeeds(Command::new(script).arg(form).arg(&file).env("PYTHONDONTWRITEBYTECODE", "1"))
    };
    let table = report("table");
    assert!(
        table.contains("| ratio | **3.00×** | **3.00×** |") && table.contains("| copy |"),
        "{table}"
    );
    assert!(report("summary").contains("| all | 3.00 |  | 3.00 | 3.00 |"));
    assert!(report("plot").contains(">2 KiB<"));
}
