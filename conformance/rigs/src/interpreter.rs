//! The rig that interprets AMD machine code, and what it counts.

use std::ffi::{OsString, c_void};
use std::path::{Path, PathBuf};
use std::{env, fs};

use wccl_kernel_builder::{Result, tool};

use crate::compile::Compiler;
use crate::{Rig, symbol};

pub(crate) const LIBRARY: &str = "WCCL_RIG_INTERPRETER";

/// The targets that HIP 6.3 refuses, and a chip of the same shape that it takes.
const STAND_INS: [(&str, &str); 4] = [
    ("gfx950", "gfx942"),
    ("gfx10-3-generic", "gfx1030"),
    ("gfx11-generic", "gfx1100"),
    ("gfx12-generic", "gfx1200"),
];

#[derive(Clone, Debug)]
pub(crate) struct Interpreter {
    target: String,
    /// Whether HIP is shown another chip, whose code it loads for nothing.
    disguised: bool,
    settings: Vec<(&'static str, OsString)>,
}

impl Interpreter {
    pub fn environment(
        &self,
        compiler: &Compiler,
        sources: Option<&[PathBuf]>,
    ) -> Result<Vec<(String, OsString)>> {
        let mut variables = vec![
            (LIBRARY, compiler.interpreter()?.into()),
            ("WCCL_RIG_OBJDUMP", tool("llvm-objdump-22")?.get_program().to_owned()),
            ("WCCL_RIG_LISTINGS", compiler.listings()?.into()),
        ];
        if self.disguised || sources.is_some() {
            let objects = compiler.code_objects(sources, &self.target)?;
            variables.push(("WCCL_RIG_CODE", env::join_paths(objects)?));
        }
        variables.extend(self.settings.iter().cloned());
        Ok(variables.into_iter().map(|(name, value)| (name.into(), value)).collect())
    }
}

impl Rig {
    /// AMD's HIP runtime with so many devices, which interpret the machine code of a target.
    pub fn interpreting(target: &str, gpus: usize) -> Self {
        let stand_in = STAND_INS.iter().find(|pair| pair.0 == target).map(|pair| pair.1);
        let disguised = stand_in.is_some();
        let interpreter = Interpreter { target: target.into(), disguised, settings: Vec::new() };
        Self {
            interpreter: Some(interpreter),
            ..Self::hip(&vec![stand_in.unwrap_or(target); gpus])
        }
    }

    /// Decides how waves are interleaved, and in which order their stores show.
    #[must_use]
    pub fn seed(self, seed: u32) -> Self {
        self.with("WCCL_RIG_SEED", seed.to_string())
    }

    /// Plants a fault: the instructions whose text starts like this do nothing.
    #[must_use]
    pub fn skipping(self, text: &str) -> Self {
        self.with("WCCL_RIG_SKIP", text)
    }

    /// Records which instructions run in a folder, for [`coverage`].
    #[must_use]
    pub fn recording(self, folder: &Path) -> Self {
        self.with("WCCL_RIG_COVERAGE", folder)
    }

    fn with(mut self, name: &'static str, value: impl Into<OsString>) -> Self {
        let interpreter = self.interpreter.as_mut().expect("this rig interprets");
        interpreter.settings.push((name, value.into()));
        self
    }
}

/// What kernels did, summed over their waves. Spinning adds nothing.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// Instructions, each counted once for a wave.
    pub instructions: u64,
    /// Round trips to memory that a wave waits out one after another. Accesses that are in flight
    /// together make one.
    pub waits: u64,
    /// The same for scalar loads, which a cache of their own serves.
    pub scalar_waits: u64,
    /// System-scope write-backs. gfx10 and gfx11 have none, and there it is the waits for stores.
    pub releases: u64,
    /// System-scope invalidates.
    pub acquires: u64,
}

/// Inside a rig that interprets, counts the `grids` kernels that `call` launches and waits for.
/// None starts until all are launched, so each needs a queue of its own.
pub fn count(grids: usize, call: impl FnOnce()) -> Counts {
    type Count = unsafe extern "C" fn(u32, &mut Counts);
    let exchange = |grids| {
        let mut last = Counts::default();
        // SAFETY: amdgpu/count.cc defines the symbol with this signature.
        unsafe {
            std::mem::transmute::<*mut c_void, Count>(symbol(c"wccl_rig_count"))(grids, &mut last);
        }
        last
    };
    exchange(grids as u32);
    call();
    exchange(0)
}

/// How much of one image has run.
#[derive(Clone, Copy, Debug)]
pub struct Coverage {
    /// The instructions that ran at least once.
    pub ran: usize,
    /// All that it has.
    pub instructions: usize,
}

/// Reads what [`Rig::recording`] left of a module's shipped code, if any of it ran.
pub fn coverage(folder: &Path, target: &str, module: &str) -> Option<Coverage> {
    let images = wccl_kernels::all().iter();
    let image = images.into_iter().find(|it| (it.target, it.module) == (target, module))?.unpack();
    // A record is named after the target and one of the kernels.
    let record = fs::read_dir(folder).ok()?.flatten().find(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let symbol = name.strip_prefix(&format!("{target} ")).map(|name| format!("\0{name}.kd"));
        symbol.is_some_and(|it| image.windows(it.len()).any(|window| window == it.as_bytes()))
    })?;
    let marks = fs::read(record.path()).ok()?;
    Some(Coverage { ran: marks.iter().filter(|&&ran| ran != 0).count(), instructions: marks.len() })
}
