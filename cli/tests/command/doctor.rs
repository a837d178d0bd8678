use super::*;
use std::path::Path;

fn subjects(document: &Value, status: &str) -> Vec<String> {
    let findings = document["findings"].as_array().unwrap().iter();
    findings
        .filter(|f| f["status"] == status)
        .map(|f| f["subject"].as_str().unwrap().to_owned())
        .collect()
}

#[test]
fn a_machine_with_only_a_cpu_is_healthy() {
    let report = succeeds(wccl("doctor").env("WCCL_SECRET", "hunter2"));
    assert!(
        report.contains("on this host: shm") && report.ends_with("No problems found.\n"),
        "{report}"
    );
    assert!(report.contains("WCCL_SECRET") && !report.contains("hunter2"), "{report}");
}

#[test]
fn a_gpu_is_described_and_its_kernels_run() {
    let document = json(&mut wccl_on(&Rig::cuda(&[64]), "doctor --json"));
    assert_eq!(
        (&document["gpus"][0]["architecture"], &document["gpus"][0]["wave_width"]),
        (&"sm_90".into(), &64.into())
    );
    let passed = subjects(&document, "ok");
    assert!(
        ["cuda:0", "collectives", "graphs", "cumsum", "tcp"]
            .iter()
            .all(|s| passed.contains(&s.to_string())),
        "{passed:?}"
    );
    assert!(document.to_string().contains("device printf works"), "{document:#}");
}

#[test]
fn each_link_is_shown_with_what_it_crosses() {
    let report = succeeds(&mut wccl_on(&Rig::cuda(&[32, 32]).compute_units(&[2]), "doctor"));
    for link in ["rank 0 uses p2p to [1] through NVLink", "rank 1 uses p2p to [0] through NVLink"] {
        assert!(report.contains(&format!("link: {link}")), "{report}");
    }
}

#[test]
fn a_gpu_without_kernels_is_a_problem() {
    let document: Value = serde_json::from_str(&fails(&mut wccl_on(
        &Rig::cuda(&[32]).architecture("sm_61"),
        "doctor --json",
    )))
    .unwrap();
    assert_eq!(subjects(&document, "problem"), ["backend"]);
    assert!(document.to_string().contains("no kernels for sm_61"));
}

#[test]
fn a_bad_setting_is_a_problem() {
    let report = fails(wccl("doctor").env("WCCL_BLOCKS", "lots"));
    assert!(report.contains("problem settings: WCCL_BLOCKS"), "{report}");
}

#[test]
fn kernels_are_listed_and_extracted() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("kernels");
    let _ = std::fs::remove_dir_all(&folder);
    let listing = succeeds(wccl("kernels --extract").arg(&folder));
    for image in wccl_kernels::all().iter().filter(|image| image.module == "collectives") {
        let name = format!("{}.{}", image.target, image.format.extension());
        let written = std::fs::read(folder.join(&name)).unwrap();
        assert!(
            listing.contains(&name) && !written.is_empty() && image.unpack().starts_with(&written),
            "{name}"
        );
    }
    assert_eq!(listing.lines().count(), wccl_kernels::all().len() + 2);
    assert!(
        fails(wccl("kernels --extract").arg(Path::new(WCCL).join("below")))
            .contains("cannot write")
    );
}
