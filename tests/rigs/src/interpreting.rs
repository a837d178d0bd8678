//! The rig that interprets AMD machine code, and what it counts.

use crate::interpreter::Interpreter;
use crate::{Rig, hip_version, is_inside, symbol};
use std::ffi::{OsString, c_void};
use std::fs;
use std::path::Path;
use wccl_core::arch::{Architecture, Vendor};

/// The chip that HIP is shown for a target, and whether that is a disguise. HIP 6.3 refuses gfx950
/// and generic code, and no chip is given gfx12's while its own is accepted.
fn chip_for(target: &str) -> (&str, bool) {
    match (target, hip_version() >= 7) {
        ("gfx950", false) => ("gfx942", true),
        ("gfx10-3-generic", false) => ("gfx1030", true),
        ("gfx10-3-generic", true) => ("gfx1031", false),
        ("gfx11-generic", false) => ("gfx1100", true),
        ("gfx11-generic", true) => ("gfx1150", false),
        ("gfx12-generic", _) => ("gfx1200", true),
        _ => (target, false),
    }
}

impl Rig {
    /// AMD's HIP runtime with so many devices, which interpret the machine code of a target.
    pub fn interpreting(target: &str, gpus: usize) -> Self {
        let (chip, disguised) = chip_for(target);
        let interpreter = Interpreter { target: target.into(), disguised, settings: Vec::new() };
        Self { interpreter: Some(interpreter), ..Self::hip(&vec![chip; gpus]) }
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

/// Runs `body` on a rig of so many GPUs for every AMD target, and prints how much of a module's
/// shipped code that ran. The records go in `folder`.
///
/// # Panics
/// If less than `least` percent of a target's instructions did.
pub fn share_that_runs(
    module: &str,
    least: usize,
    gpus: usize,
    folder: &Path,
    body: impl FnOnce(&Rig),
) {
    let targets = Vec::from_iter(Architecture::of(Vendor::Amd).map(|row| row.name));
    let rig = |target| Rig::interpreting(target, gpus).with("WCCL_RIG_COVERAGE", folder);
    let rigs = Vec::from_iter(targets.iter().copied().map(rig));
    if is_inside() {
        return Rig::run_each(&rigs, body);
    }
    _ = fs::remove_dir_all(folder);
    fs::create_dir_all(folder).expect("the folder can be made");
    Rig::run_each(&rigs, body);
    let share = |target: &&str| {
        let marks = record(folder, target, module).expect("some of the module ran");
        let percent = 100 * marks.iter().filter(|&&ran| ran != 0).count() / marks.len();
        println!("{target:15} ran {percent}% of the {} instructions of the {module}", marks.len());
        percent
    };
    assert!(targets.iter().map(share).min() >= Some(least), "less than {least}% ran");
}

/// A byte for each instruction of an image, which is 0 unless that ran.
fn record(folder: &Path, target: &str, module: &str) -> Option<Vec<u8>> {
    let image = wccl_kernels::all().iter().find(|it| (it.target, it.module) == (target, module));
    let image = image?.unpack();
    // A record is named after the target and one of the kernels.
    let record = fs::read_dir(folder).ok()?.flatten().find(|entry| {
        let name = entry.file_name().to_string_lossy().into_owned();
        let symbol = name.strip_prefix(&format!("{target} ")).map(|name| format!("\0{name}.kd"));
        symbol.is_some_and(|it| image.windows(it.len()).any(|window| window == it.as_bytes()))
    })?;
    fs::read(record.path()).ok()
}
