//! `write` refreshes the committed bundle; `check` fails if it is stale or too large.

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use wccl_kernel_builder::{Cache, Module, Result, Target, Tree};

const MOST_BYTES: u64 = 6 << 20;

fn main() -> ExitCode {
    let kernels = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let tree = Tree::new(&kernels);
    let outcome = match env::args().nth(1).as_deref() {
        Some("write") => write(&tree, &kernels.join("../target")).and_then(|()| check(&tree)),
        Some("check") => check(&tree),
        _ => Err("usage: wccl-kernel-builder write|check".into()),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn write(tree: &Tree, target_directory: &Path) -> Result<()> {
    let modules = tree.modules()?;
    let stale: Vec<&Module> = modules.iter().filter(|module| !module.is_fresh()).collect();
    let packs =
        wccl_kernel_builder::build(&Cache::open(target_directory)?, &stale, &Target::all())?;
    for entry in fs::read_dir(tree.bundle())? {
        let folder = entry?.path();
        if folder.is_dir() && !modules.iter().any(|m| m.folder() == folder && m.is_fresh()) {
            fs::remove_dir_all(folder)?;
        }
    }
    for module in stale {
        fs::create_dir_all(module.folder())?;
        let built = packs.iter().filter(|pack| pack.module == module.name);
        for (from, to) in built.zip(module.bundled()) {
            fs::copy(&from.path, &to.path)?;
        }
        fs::write(module.folder().join("sources.hash"), module.stamp() + "\n")?;
    }
    Ok(())
}

fn check(tree: &Tree) -> Result<()> {
    let mut bytes = 0;
    for module in tree.modules()? {
        if !module.is_fresh() {
            return Err(format!("the bundle of {} is stale: run `make bundle`", module.name).into());
        }
        for pack in module.bundled() {
            bytes += fs::metadata(pack.path)?.len();
        }
    }
    if bytes > MOST_BYTES {
        return Err(
            format!("the bundle takes {bytes} bytes, over the limit of {MOST_BYTES}").into()
        );
    }
    println!("the bundle is fresh and takes {} KiB", bytes / 1024);
    Ok(())
}
