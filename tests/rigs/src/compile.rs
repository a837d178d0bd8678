//! Builds the rigs' C++ and the host form of the kernels into the kernel cache.

use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use wccl_kernel_builder::{
    COMMON_FLAGS, Cache, Hash, Result, Target, Tree, in_parallel, run, tool,
};

use crate::hip::Hip;
use crate::tools;

const RIGS: &str = env!("CARGO_MANIFEST_DIR");
const FLAGS: &[&str] = &["-fPIC", "-shared", "-fvisibility=hidden", "-gline-tables-only"];

pub struct Compiler {
    cache: Cache,
    tree: Tree,
}

impl Compiler {
    pub fn new() -> Result<Self> {
        let root = Path::new(RIGS).join("../..").canonicalize()?;
        Ok(Self {
            cache: Cache::open(&root.join("target"))?,
            tree: Tree::new(root.join("kernels")),
        })
    }

    /// The folder of `libwccl_machine.so`.
    pub fn machine(&self) -> Result<PathBuf> {
        self.library("machine", "libwccl_machine.so", &["-O2", "-Wextra"], None)
    }

    /// The folder of the stand-in `libcuda.so.1`.
    pub fn cuda(&self) -> Result<PathBuf> {
        self.library("cuda", "libcuda.so.1", &["-O0", "-Wextra"], Some(&self.machine()?))
    }

    /// The folder of the stand-in `libnvidia-ml.so.1`.
    pub fn nvml(&self) -> Result<PathBuf> {
        self.library("nvml", "libnvidia-ml.so.1", &["-O0", "-Wextra"], Some(&self.machine()?))
    }

    /// The folder of the stand-in `libhsa-runtime64.so.1`, with a link to AMD's HIP runtime: that
    /// looks for HSA beside itself before anywhere else.
    pub fn hsa(&self, hip: &Hip) -> Result<PathBuf> {
        const HSA: &str = "libhsa-runtime64.so.1";
        let headers = format!("-isystem{}", tools().join("hip/include").display());
        let versions =
            format!("-Wl,--version-script={}", Path::new(RIGS).join("hsa/symbols.map").display());
        let flags = ["-O0", "-Wextra", &headers, &versions];
        let ours = self.library("hsa", HSA, &flags, Some(&self.machine()?))?;
        let links = [ours.join(HSA), hip.library()];
        self.cache.entry(&format!("hip-{}", hash_paths(&links)), |folder| {
            _ = fs::remove_dir_all(folder);
            fs::create_dir(folder)?;
            let link = |file: &PathBuf| symlink(file, folder.join(file.file_name().unwrap()));
            Ok(links.iter().try_for_each(link)?)
        })
    }

    /// A copy of a program that starts with the loader and the C library in HIP's folder.
    pub fn relinked(&self, program: &Path, hip: &Hip, loader: &Path) -> Result<PathBuf> {
        let folders = [self.hsa(hip)?, hip.folder.clone()];
        let hash = hash_paths(&folders).and(fs::read(program)?);
        self.cache.entry(&format!("relinked-{hash}"), |copy| {
            let mut patchelf = Command::new("patchelf");
            patchelf.arg("--set-interpreter").arg(loader).args(["--force-rpath", "--set-rpath"]);
            run(patchelf.arg(env::join_paths(&folders)?).arg("--output").arg(copy).arg(program))
        })
    }

    /// The interpreter's library. Its files are slow to compile, so each is cached on its own.
    pub fn interpreter(&self) -> Result<PathBuf> {
        const NAME: &str = "libwccl_amdgpu.so";
        let own = ["-O2", "-fno-unroll-loops", "-Wextra", "-fPIC", "-fvisibility=hidden"];
        let flags = [COMMON_FLAGS, &own, vector_flags()].concat();
        let objects = in_parallel(&sources_in("amdgpu")?, |source| {
            let hash = flags.iter().fold(Hash::default(), Hash::and);
            let hash = self.tree.hash(hash, source, &mut BTreeSet::new())?;
            self.cache.entry(&format!("amdgpu-{hash}.o"), |object| {
                run(tool("clang++-22")?.args(&flags).arg("-c").arg(source).arg("-o").arg(object))
            })
        })?;
        let hash = hash_paths(&objects);
        Ok(self.link_as(NAME, hash, &objects, &["-shared"], Some(&self.machine()?))?.join(NAME))
    }

    /// The folder in which the interpreter keeps the listings of code objects.
    pub fn listings(&self) -> Result<PathBuf> {
        self.cache.entry("listings", |folder| Ok(fs::create_dir_all(folder)?))
    }

    /// A code object for each of these sources, or else the shipped one of each module.
    pub fn code_objects(&self, sources: Option<&[PathBuf]>, target: &str) -> Result<Vec<PathBuf>> {
        if let Some(sources) = sources {
            let target = Target::named(target)?;
            return in_parallel(sources, |it| target.compile(&self.cache, &self.tree.module(it)?));
        }
        let images = wccl_kernels::all().iter().filter(|image| image.target == target);
        let save = |bytes: Vec<u8>| {
            let name = format!("shipped-{}", Hash::default().and(&bytes));
            self.cache.entry(&name, |file| Ok(fs::write(file, &bytes)?))
        };
        images.map(|image| save(image.unpack())).collect()
    }

    /// A shared library for each of these sources, or else for each of wccl's modules.
    pub fn modules(&self, sources: Option<&[PathBuf]>, wave: u32) -> Result<Vec<PathBuf>> {
        let own: Vec<PathBuf> = self.tree.modules()?.into_iter().map(|m| m.source).collect();
        let machine = self.machine()?;
        let width = format!("-DWCCL_HOST_WAVE={wave}");
        in_parallel(sources.unwrap_or(&own), |source| {
            let name =
                format!("{}-host{wave}.so", source.file_stem().unwrap_or_default().display());
            let flags = ["-O1", &width, "-x", "c++"];
            Ok(self.link(&name, std::slice::from_ref(source), &flags, Some(&machine))?.join(name))
        })
    }

    fn library(
        &self,
        folder: &str,
        name: &str,
        flags: &[&str],
        machine: Option<&Path>,
    ) -> Result<PathBuf> {
        self.link(name, &sources_in(folder)?, flags, machine)
    }

    /// Gives a folder that holds just the library, so that it can go on the search path.
    fn link(
        &self,
        name: &str,
        sources: &[PathBuf],
        flags: &[&str],
        machine: Option<&Path>,
    ) -> Result<PathBuf> {
        let flags = [COMMON_FLAGS, FLAGS, flags].concat();
        // Without the checkout's path, so that several checkouts can share a cache.
        let mut hash =
            flags.iter().map(|flag| flag.replace(RIGS, "")).fold(Hash::default(), Hash::and);
        let mut seen = BTreeSet::new();
        for source in sources {
            hash = self.tree.hash(hash, source, &mut seen)?;
        }
        self.link_as(name, hash, sources, &flags, machine)
    }

    fn link_as(
        &self,
        name: &str,
        hash: Hash,
        sources: &[PathBuf],
        flags: &[&str],
        machine: Option<&Path>,
    ) -> Result<PathBuf> {
        self.cache.entry(&format!("{name}-{hash}"), |folder| {
            fs::create_dir_all(folder)?;
            let mut clang = tool("clang++-22")?;
            clang.args(flags).arg("-I").arg(self.tree.include()).args(sources);
            clang.arg(format!("-Wl,-z,defs,-z,nodelete,-soname,{name}"));
            if let Some(machine) = machine {
                clang.arg("-L").arg(machine).arg("-lwccl_machine");
            }
            run(clang.arg("-o").arg(folder.join(name)))
        })
    }
}

fn hash_paths(paths: &[PathBuf]) -> Hash {
    paths.iter().map(|path| path.as_os_str().as_encoded_bytes()).fold(Hash::default(), Hash::and)
}

fn sources_in(folder: &str) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for entry in fs::read_dir(Path::new(RIGS).join(folder))? {
        sources.push(entry?.path());
    }
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "cc"));
    sources.sort();
    Ok(sources)
}

/// With these the interpreter works on eight lanes at a time.
fn vector_flags() -> &'static [&'static str] {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma") {
        return &["-march=x86-64-v3"];
    }
    &[]
}
