//! The targets that the architecture table asks for, and how each is compiled.

use std::env;
use std::path::PathBuf;

use wccl_core::arch::{ARCHITECTURES, Architecture, Fp8Format, Vendor};

use crate::{Cache, Hash, Module, Result, run, tool};

/// Flags for every build of the kernels. The number rules forbid contracted multiply-adds.
pub const COMMON_FLAGS: &[&str] =
    &["-std=c++20", "-ffp-contract=off", "-fno-strict-aliasing", "-Wall", "-Werror"];

/// The kind of file a target's compiler makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An AMD code object.
    Hsaco,
    /// NVIDIA machine code.
    Cubin,
    /// NVIDIA assembly text.
    Ptx,
}

/// Something to compile for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target {
    /// Such as `gfx1151`, `sm_90` or `compute_75`.
    pub name: &'static str,
    /// What the compiler makes.
    pub format: Format,
    row: &'static Architecture,
}

impl Target {
    /// Every target of the bundle. PTX comes first, because the cubins wait for it.
    pub fn all() -> Vec<Self> {
        let mut targets: Vec<_> = Architecture::of(Vendor::Nvidia).filter_map(Self::ptx).collect();
        targets.dedup_by_key(|target| target.name);
        targets.extend(ARCHITECTURES.iter().map(|row| {
            let format = if row.vendor == Vendor::Amd { Format::Hsaco } else { Format::Cubin };
            Self { name: row.name, format, row }
        }));
        targets
    }

    /// The target with this name.
    pub fn named(name: &str) -> Result<Self> {
        let all = Self::all();
        all.iter().copied().find(|target| target.name == name).ok_or_else(|| {
            let names: Vec<_> = all.iter().map(|target| target.name).collect();
            format!("{name:?} is not a kernel target; choose from {}", names.join(", ")).into()
        })
    }

    /// The targets of a local build: those listed in `WCCL_KERNEL_TARGETS`, or else all. Without
    /// `ptxas` there are no cubins, and the driver compiles the PTX.
    pub fn selected() -> Result<Vec<Self>> {
        let list = env::var("WCCL_KERNEL_TARGETS").unwrap_or_default().to_lowercase();
        let names: Vec<_> = list.split([',', ' ']).filter(|name| !name.is_empty()).collect();
        if names.is_empty() || names == ["all"] {
            let can_build = |target: &Self| target.format != Format::Cubin || tool("ptxas").is_ok();
            return Ok(Self::all().into_iter().filter(can_build).collect());
        }
        let named =
            |name| Self::named(name).map_err(|e| format!("WCCL_KERNEL_TARGETS: {e}").into());
        names.into_iter().map(named).collect()
    }

    fn ptx(row: &'static Architecture) -> Option<Self> {
        Some(Self { name: row.fallback?, format: Format::Ptx, row })
    }

    /// The name of the targets that are compressed together: AMD's go with their generic target,
    /// or with the others that have none. NVIDIA's are large and have too little in common.
    pub fn family(&self) -> &'static str {
        match self.format {
            Format::Hsaco if !self.is_generic() => self.row.fallback.unwrap_or("gfx-other"),
            _ => self.name,
        }
    }

    fn is_generic(&self) -> bool {
        self.name.ends_with("-generic")
    }

    /// The arguments of the target's compiler, without the files.
    pub fn flags(&self) -> Vec<String> {
        let own = match self.format {
            Format::Cubin => return vec![format!("--gpu-name={}", self.name)],
            Format::Hsaco => {
                // Never strip these: HIP 6.3 crashes on a code object with no symbol table.
                // Generic targets need version 6, which older runtimes cannot load.
                let version = if self.is_generic() { 6 } else { 5 };
                let fp8 = match self.row.fp8 {
                    Fp8Format::None => "",
                    Fp8Format::Ocp => " -DWCCL_FP8_IS_FNUZ=0",
                    Fp8Format::Fnuz => " -DWCCL_FP8_IS_FNUZ=1",
                };
                format!(
                    "-x hip --offload-device-only --no-gpu-bundle-output -nogpuinc -nogpulib \
                     -mcode-object-version={version} --offload-arch={}{fp8}",
                    self.name
                )
            }
            Format::Ptx => {
                let capability = self.name.trim_start_matches("compute_");
                // The older PTX version keeps older drivers working.
                let version = match capability.parse::<u32>() {
                    Ok(90..) => "+ptx86 -DWCCL_ONE_WAY_FENCES",
                    _ => "+ptx78",
                };
                format!(
                    "-x cuda --cuda-device-only -nocudainc -nocudalib -Wno-unknown-cuda-version -S \
                     --cuda-gpu-arch=sm_{capability} --cuda-feature={version}"
                )
            }
        };
        // Without -fuse-cuid=none the bytes depend on the path of the source.
        let shared = COMMON_FLAGS.iter().copied().chain(["-O3", "-fuse-cuid=none"]);
        shared.chain(own.split(' ')).map(String::from).collect()
    }

    /// The path of the module's uncompressed image.
    pub fn compile(&self, cache: &Cache, module: &Module) -> Result<PathBuf> {
        let ptx = match (self.format, Self::ptx(self.row)) {
            (Format::Cubin, Some(ptx)) => Some(ptx),
            _ => None,
        };
        let flags = self.flags();
        let hash =
            ptx.iter().flat_map(Self::flags).chain(flags.clone()).fold(module.hash, Hash::and);
        cache.entry(&format!("{}-{}-{hash}", module.name, self.name), |output| {
            let mut command = tool(if ptx.is_some() { "ptxas" } else { "clang-22" })?;
            command.args(&flags).arg("-o").arg(output);
            match ptx {
                Some(ptx) => command.arg(ptx.compile(cache, module)?),
                None => command.arg("-I").arg(module.tree.include()).arg(&module.source),
            };
            run(&mut command)
        })
    }
}
