//! Which copy of the HIP runtime is taken.

use std::{env, ffi::CString, fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use wccl::{Backend, Device, gpu::Runtime};
use wccl_job::Job;
use wccl_rigs::Rig;

/// The rig's HIP and HSA layer in a folder of their own, and a job whose loader knows neither.
fn hidden_in(job: &Job, root: &str, folder: &str, name: &str) -> (Job, PathBuf) {
    let job = job.with(Rig::hip(&["gfx1151"]).environment());
    let search = Vec::from_iter(env::split_paths(job.variable("LD_LIBRARY_PATH").unwrap()));
    let root = PathBuf::from(root);
    let (folder, others) = (root.join(folder), root.join("others"));
    fs::create_dir_all(&folder).and(fs::create_dir_all(&others)).unwrap();
    let files = search.iter().flat_map(fs::read_dir).flatten().map(|file| file.unwrap().path());
    // Of two files with one name, the first on the path stays.
    for file in files {
        _ = match file.file_name().unwrap().to_str().unwrap() {
            "libamdhip64.so.6" => symlink(&file, folder.join(name)),
            hip if hip.starts_with("libamdhip64") => Ok(()),
            other => symlink(&file, others.join(other)),
        };
    }
    (job.with([("LD_LIBRARY_PATH", others)]), folder.join(name))
}

fn make_outdated_hip(folder: &str) {
    let (source, library) = (format!("{folder}/old.c"), format!("{folder}/libamdhip64.so"));
    fs::create_dir_all(folder).unwrap();
    fs::write(&source, "int hipRuntimeGetVersion(int* version) { return *version = 0; }").unwrap();
    assert!(
        Command::new("cc").args(["-shared", "-o", &library, &source]).status().unwrap().success()
    );
}

#[test]
fn hip_is_found_by_rocm_path_in_a_wheel_and_loaded_under_any_name() {
    let job = Job::new(|me| {
        if !me.case.is_empty() {
            let file = CString::new(&*me.case).unwrap();
            // SAFETY: AMD's runtime, as a framework would load it.
            assert!(!unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_LAZY) }.is_null());
        }
        assert_eq!(Device::current(None).unwrap().backend(), Backend::Hip);
        me.say(Runtime::survey(Backend::Hip).unwrap().description);
    });
    let root = format!("{}/hip-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let taken = |job: Job, loaded: &str, file: PathBuf| {
        let description = job.start(1, loaded)[0].expect("");
        assert!(description.starts_with(file.to_str().unwrap()), "{description}");
    };
    let (named, file) = hidden_in(&job, &root, "rocm/lib", "libamdhip64.so.6");
    let named = named.with([("ROCM_PATH", format!("{root}/rocm"))]);
    taken(named.clone(), "", file);
    let (_, file) = hidden_in(&job, &root, "engine.libs", "libgpu-5e1f03ab.so");
    taken(named, &file.display().to_string(), file);
    if !fs::exists("/opt/rocm").unwrap() {
        let wheel = "venv/lib/python3.12/site-packages/torch/lib";
        let (job, file) = hidden_in(&job, &root, wheel, "libamdhip64.so");
        taken(job.with([("VIRTUAL_ENV", format!("{root}/venv"))]), "", file.clone());
        make_outdated_hip(&format!("{root}/old/lib"));
        let both = [("ROCM_PATH", format!("{root}/old")), ("VIRTUAL_ENV", format!("{root}/venv"))];
        taken(job.with(both), "", file);
    }
    fs::remove_dir_all(root).unwrap();
}
