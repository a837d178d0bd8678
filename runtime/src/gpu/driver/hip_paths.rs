//! Where people have the HIP runtime.

use std::{
    cmp::Reverse,
    env,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
};

pub const NOT_FOUND: &str = "libamdhip64.so is not on the loader's path, nor in ROCM_PATH, \
                             /opt/rocm* or a PyTorch or ROCm wheel";

/// A package without the headers has only the names with a number, and PyTorch only the other.
const NAMES: [&str; 3] = ["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so"];

/// Names for the loader to look up, and then the files that exist, best first.
pub fn candidates() -> Vec<PathBuf> {
    let files = installed(Path::new("/"), &|name| env::var_os(name));
    NAMES.map(PathBuf::from).into_iter().chain(files).collect()
}

fn installed(root: &Path, variable: &dyn Fn(&str) -> Option<OsString>) -> Vec<PathBuf> {
    // An empty or relative entry would load code from wherever the program was started.
    let folders = |names: &[&str]| {
        let lists = Vec::from_iter(names.iter().filter_map(|name| variable(name)));
        Vec::from_iter(lists.iter().flat_map(env::split_paths).filter(|path| path.is_absolute()))
    };
    let mut rocms = folders(&["ROCM_PATH", "ROCM_HOME", "HIP_PATH"]);
    rocms.push(root.join("opt/rocm"));
    rocms.extend(newest_first(&root.join("opt/rocm"), "core"));
    rocms.extend(newest_first(&root.join("opt"), "rocm-"));

    let mut pythons = folders(&["VIRTUAL_ENV", "CONDA_PREFIX"]);
    pythons.extend(folders(&["HOME"]).iter().map(|home| home.join(".local")));
    let on_path = folders(&["PATH"]).into_iter().filter(|bin| bin.join("python3").exists());
    pythons.extend(on_path.filter_map(|bin| Some(bin.parent()?.to_owned())));
    pythons.push(root.join("usr/local"));
    let versions = pythons.iter().flat_map(|prefix| newest_first(&prefix.join("lib"), "python3"));
    let mut sites = folders(&["PYTHONPATH"]);
    sites.extend(versions.flat_map(|it| ["site-packages", "dist-packages"].map(|to| it.join(to))));
    let wheels = sites.iter().flat_map(|site| ["_rocm_sdk_core", "torch"].map(|it| site.join(it)));

    let libraries =
        rocms.into_iter().chain(wheels).flat_map(|it| [it.join("lib"), it.join("lib64")]);
    libraries.flat_map(|it| NAMES.map(|name| it.join(name))).filter(|file| file.exists()).collect()
}

/// What in `folder` begins with `prefix`, by the numbers in its name.
fn newest_first(folder: &Path, prefix: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
    let mut names = Vec::from_iter(names.filter(|name| name.starts_with(prefix)));
    names.sort_by_cached_key(|name| {
        let numbers = name.split(|letter: char| !letter.is_ascii_digit());
        Reverse(Vec::from_iter(numbers.filter_map(|number| number.parse::<u32>().ok())))
    });
    names.iter().map(|name| folder.join(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn named_folders_come_first_then_the_newest_rocm_then_wheels() {
        let root = env::temp_dir().join(format!("wccl-hip-paths-{}", std::process::id()));
        let expected = [
            "my rocm/lib64/libamdhip64.so.6",
            "opt/rocm/lib/libamdhip64.so.7",
            "opt/rocm/core-7.9/lib/libamdhip64.so.7",
            "opt/rocm-7.10.0/lib/libamdhip64.so.7",
            "opt/rocm-7.2.4/lib/libamdhip64.so.7",
            "opt/rocm-6.4.1/lib/libamdhip64.so.6",
            "extra/torch/lib/libamdhip64.so",
            "venv/lib/python3.12/site-packages/_rocm_sdk_core/lib/libamdhip64.so.7",
            "home/.local/lib/python3.10/site-packages/torch/lib/libamdhip64.so",
            "conda/lib/python3.11/site-packages/torch/lib/libamdhip64.so",
            "usr/local/lib/python3.12/dist-packages/torch/lib/libamdhip64.so",
        ]
        .map(|file| root.join(file));
        for file in expected.iter().chain([&root.join("conda/bin/python3")]) {
            fs::create_dir_all(file.parent().unwrap()).and_then(|()| fs::write(file, "")).unwrap();
        }
        let found = installed(&root, &|name| match name {
            "ROCM_PATH" => Some(root.join("my rocm").into()),
            "PYTHONPATH" => Some(root.join("extra").into()),
            "VIRTUAL_ENV" => Some(root.join("venv").into()),
            "HOME" => Some(root.join("home").into()),
            "PATH" => Some(root.join("conda/bin").into()),
            _ => None,
        });
        fs::remove_dir_all(root).unwrap();
        assert_eq!(found, expected);
    }
}
