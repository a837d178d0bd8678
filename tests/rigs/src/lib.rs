//! Made-up GPUs that run the host build of the kernels, with lanes as fibers, or that interpret
//! the AMD machine code that wccl ships.
//!
//! A rig is a set of environment variables. A process that starts with them finds a stand-in
//! `libcuda.so.1`, or AMD's own HIP runtime over a stand-in HSA layer. Whatever is missing is
//! compiled on first use and cached.
//!
//! The process aborts with a message when only some lanes of a wave reach a wait, or when an
//! access is misaligned, or when an AMD GPU writes to coarse memory that is not its own.
//! Plain stores stay invisible to other blocks until a release covers them.
//!
//! It also aborts after ten minutes, or as many seconds as `WCCL_RIG_SECONDS` says (0 for never).

mod compile;
mod hip;
mod interpreter;
mod interpreting;
mod tools;

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsString, c_char, c_void};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::{env, thread};

use compile::Compiler;
use hip::Hip;
pub use hip::hip_version;
use interpreter::Interpreter;
pub use interpreting::{Counts, count, share_that_runs};
pub use tools::tools;
use wccl_core::arch::{Architecture, Capabilities, Vendor};
use wccl_kernel_builder::{Result, in_parallel};

/// One made-up GPU.
#[derive(Clone, Debug)]
struct Gpu {
    architecture: String,
    wave: u32,
    compute_units: u32,
}

/// Something that a machine may lack.
#[derive(Clone, Copy, Debug)]
pub enum Feature {
    /// Opening another process's GPU memory.
    Ipc,
    /// Access to another GPU's memory.
    PeerAccess,
    /// That what is written to another NVIDIA GPU, of another process, arrives there.
    PeerWrites,
    /// NVLink between all NVIDIA GPUs.
    NvLink,
    /// The library that tells of NVLink.
    Nvml,
    /// Read-modify-write between an AMD GPU and the host.
    PcieAtomics,
    /// Fine-grained and uncached pools on an AMD GPU, without which all its memory is coarse.
    FineGrainedMemory,
    /// The uncached pool alone.
    UncachedMemory,
    /// Memory of the GPU's own, which an APU lacks.
    DiscreteMemory,
}

impl Feature {
    fn setting(self) -> &'static str {
        match self {
            Self::Ipc => "WCCL_RIG_IPC",
            Self::PeerAccess => "WCCL_RIG_PEER_ACCESS",
            Self::PeerWrites => "WCCL_RIG_PEER_WRITES",
            Self::NvLink => "WCCL_RIG_NVLINK",
            Self::Nvml => "WCCL_RIG_NVML",
            Self::PcieAtomics => "WCCL_RIG_PCIE_ATOMICS",
            Self::FineGrainedMemory => "WCCL_RIG_FINE_GRAINED_MEMORY",
            Self::UncachedMemory => "WCCL_RIG_UNCACHED_MEMORY",
            Self::DiscreteMemory => "WCCL_RIG_DISCRETE_MEMORY",
        }
    }
}

/// A machine to run on.
#[derive(Clone, Debug)]
pub struct Rig {
    vendor: Vendor,
    gpus: Vec<Gpu>,
    lacks: Vec<Feature>,
    sources: Option<Vec<PathBuf>>,
    program_sources: Vec<PathBuf>,
    interpreter: Option<Interpreter>,
}

impl Rig {
    /// The stand-in CUDA driver, with an sm_90 device of 16 compute units for each wave width.
    pub fn cuda(waves: &[u32]) -> Self {
        let gpu = |&wave| Gpu { architecture: "sm_90".into(), wave, compute_units: 16 };
        let gpus = waves.iter().map(gpu).collect();
        Self {
            vendor: Vendor::Nvidia,
            gpus,
            lacks: Vec::new(),
            sources: None,
            program_sources: Vec::new(),
            interpreter: None,
        }
    }

    /// AMD's HIP runtime, with a device of 16 compute units for each name. The first one's row of
    /// the architecture table decides which memory pools there are.
    pub fn hip(architectures: &[&str]) -> Self {
        let gpu = |&name: &&str| {
            let wave = Architecture::amd(name).map_or(32, |row| row.wave);
            Gpu { architecture: name.into(), wave, compute_units: 16 }
        };
        let row = architectures.first().and_then(|name| Architecture::amd(name));
        let has = |capability| row.is_some_and(|row| row.has(capability));
        let lacks = [
            (!has(Capabilities::UNCACHED_MEMORY)).then_some(Feature::UncachedMemory),
            has(Capabilities::APU).then_some(Feature::DiscreteMemory),
        ];
        let gpus = architectures.iter().map(gpu).collect();
        Self {
            vendor: Vendor::Amd,
            gpus,
            lacks: lacks.into_iter().flatten().collect(),
            sources: None,
            program_sources: Vec::new(),
            interpreter: None,
        }
    }

    /// Sets each device's compute units, repeating the list. A unit holds 1,024 threads.
    #[must_use]
    pub fn compute_units(mut self, units: &[u32]) -> Self {
        for (gpu, &units) in self.gpus.iter_mut().zip(units.iter().cycle()) {
            gpu.compute_units = units;
        }
        self
    }

    /// Makes every device claim this architecture.
    #[must_use]
    pub fn architecture(mut self, name: &str) -> Self {
        self.gpus.iter_mut().for_each(|gpu| gpu.architecture = name.into());
        self
    }

    /// Takes a feature away.
    #[must_use]
    pub fn without(mut self, feature: Feature) -> Self {
        self.lacks.push(feature);
        self
    }

    /// Uses the kernels of this source file instead of wccl's own, for [`launch`].
    #[must_use]
    pub fn module(mut self, source: impl AsRef<Path>) -> Self {
        self.sources.get_or_insert_default().push(source.as_ref().to_owned());
        self
    }

    /// Adds the host build of kernels that the program loads itself. The interpreter needs none.
    #[must_use]
    pub fn program_kernels(mut self, source: impl AsRef<Path>) -> Self {
        self.program_sources.push(source.as_ref().to_owned());
        self
    }

    /// The variables that put a process on this machine.
    ///
    /// # Panics
    /// If the rig or a kernel does not compile.
    pub fn environment(&self) -> Vec<(String, OsString)> {
        self.try_environment().unwrap_or_else(|error| panic!("cannot build the rig: {error}"))
    }

    fn try_environment(&self) -> Result<Vec<(String, OsString)>> {
        let compiler = Compiler::new()?;
        let mut folders = match self.vendor {
            Vendor::Amd => {
                let hip = Hip::chosen()?;
                // Another C library must not reach the programs that this one starts.
                let shared = hip.loader().is_none().then(|| hip.folder.clone());
                [compiler.hsa(&hip)?].into_iter().chain(shared).collect()
            }
            Vendor::Nvidia => vec![compiler.cuda()?, compiler.nvml()?],
        };
        folders.push(compiler.machine()?);
        folders.extend(env::var_os("LD_LIBRARY_PATH").iter().flat_map(env::split_paths));
        let describe =
            |gpu: &Gpu| format!("{} {} {}", gpu.architecture, gpu.wave, gpu.compute_units);
        let gpus: Vec<String> = self.gpus.iter().map(describe).collect();
        let mut variables = vec![
            ("LD_LIBRARY_PATH".into(), env::join_paths(folders)?),
            (GPUS.into(), gpus.join(",").into()),
            (SECONDS.into(), env::var_os(SECONDS).unwrap_or("600".into())),
        ];
        if let Some(interpreter) = &self.interpreter {
            variables.extend(interpreter.environment(&compiler, self.sources.as_deref())?);
        } else {
            for wave in BTreeSet::from_iter(self.gpus.iter().map(|gpu| gpu.wave)) {
                let mut modules = compiler.modules(self.sources.as_deref(), wave)?;
                modules.extend(compiler.modules(Some(&self.program_sources), wave)?);
                variables.push((format!("WCCL_RIG_MODULES_{wave}"), env::join_paths(modules)?));
            }
        }
        variables.extend(self.lacks.iter().map(|feature| (feature.setting().into(), "0".into())));
        Ok(variables)
    }

    /// A command that runs a program on this machine. Unlike [`Self::environment`] alone, it also
    /// works with a HIP runtime that brings its own C library.
    ///
    /// # Panics
    /// If the rig cannot be built.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let program = self.runnable(program.as_ref());
        let mut command = Command::new(program.unwrap_or_else(|error| panic!("{error}")));
        command.envs(self.environment());
        command
    }

    fn runnable(&self, program: &Path) -> Result<PathBuf> {
        if self.vendor == Vendor::Amd {
            let hip = Hip::chosen()?;
            if let Some(loader) = hip.loader() {
                return Compiler::new()?.relinked(program, &hip, &loader);
            }
        }
        Ok(program.into())
    }

    /// A command that runs the calling test again, alone, on this machine.
    pub fn this_test(&self) -> Command {
        let mut command = self.command(env::current_exe().expect("a test has an executable"));
        command.arg(thread::current().name().expect("call this on the test's own thread"));
        command.args(["--exact", "--include-ignored", "--nocapture"]);
        command
    }

    /// Runs `body` on this machine, by running the calling test again in a child process. A test
    /// may do so for several machines.
    ///
    /// # Panics
    /// If the child fails.
    pub fn run(&self, body: impl FnOnce()) {
        Self::run_each(std::slice::from_ref(self), |_| body());
    }

    /// The same for several machines, as many at a time as there are cores.
    pub fn run_each(rigs: &[Self], body: impl FnOnce(&Self)) {
        const CHOSEN: &str = "WCCL_RIG_CHOSEN";
        let name = |rig: &Self| format!("{rig:?}");
        if let Ok(chosen) = env::var(CHOSEN) {
            return rigs.iter().find(|rig| name(rig) == chosen).map_or((), body);
        }
        let tests = Vec::from_iter(rigs.iter().map(|rig| (name(rig), Mutex::new(rig.this_test()))));
        let outcome = in_parallel(&tests, |(name, test)| {
            let output = test.lock().unwrap().env(CHOSEN, name).output()?;
            let [out, err] = [&output.stdout, &output.stderr].map(|s| String::from_utf8_lossy(s));
            match output.status.success() && out.contains("1 passed") {
                true => Ok(()),
                false => Err(format!("{} on {name}:\n{out}{err}", output.status).into()),
            }
        });
        outcome.unwrap_or_else(|error| panic!("{error}"));
    }
}

const GPUS: &str = "WCCL_RIG_GPUS";
const SECONDS: &str = "WCCL_RIG_SECONDS";

/// Whether this process runs on a rig.
pub fn is_inside() -> bool {
    env::var_os(GPUS).is_some()
}

/// Inside a rig, runs a kernel to its end on the calling thread, with no runtime in between.
///
/// # Safety
/// `argument` is what the kernel takes, and the addresses in it are valid for what it does.
pub unsafe fn launch<T>(kernel: &str, argument: &T, gpu: u32, blocks: u32, threads: u32) {
    type Launch = unsafe extern "C" fn(*const c_char, *const c_void, u32, u32, u32) -> bool;
    let name = CString::new(kernel).expect("a kernel's name has no NUL");
    // SAFETY: both grid.cc define the symbol with this signature; the rest the caller promises.
    let found = unsafe {
        let launch = std::mem::transmute::<*mut c_void, Launch>(symbol(c"wccl_rig_launch"));
        launch(name.as_ptr(), std::ptr::from_ref(argument).cast(), gpu, blocks, threads)
    };
    assert!(found, "no module has a kernel named {kernel}");
}

/// A function of the library that runs this rig's kernels.
fn symbol(name: &CStr) -> *mut c_void {
    let library = env::var(interpreter::LIBRARY).unwrap_or("libwccl_machine.so".into());
    let library = CString::new(library).expect("a variable has no NUL");
    // SAFETY: both names end in NUL, and the libraries' initialisers need nothing of the caller.
    let symbol = unsafe {
        let library = libc::dlopen(library.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "this process is not inside a rig");
        libc::dlsym(library, name.as_ptr())
    };
    assert!(!symbol.is_null(), "this rig has no {name:?}");
    symbol
}
