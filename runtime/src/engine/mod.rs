//! Makes descriptors from launches, and runs them on the CPU or hands them to a GPU.

mod agenda;
mod cpu;
mod descriptors;
mod gpu;
mod kernels;
mod message;
mod overlap;
mod shape;
mod uneven;

use std::sync::Mutex;

use agenda::Content;
pub(crate) use agenda::{Agenda, DETOUR_TURN};
pub use cpu::BEFORE_NAP;
pub(crate) use cpu::{CpuEngine, Run, Waiting};
pub(crate) use descriptors::Descriptors;
pub(crate) use gpu::{GpuEngine, GpuExecutor};
pub(crate) use kernels::Kernels;
use message::Message;
pub(crate) use overlap::Landings;
pub(crate) use shape::Limits;

use crate::{gpu::Launches, sync::lock};

/// All that one rank needs to make launches.
#[allow(clippy::large_enum_variant, reason = "a communicator has one, and every call uses it")]
pub(crate) enum Engine {
    Cpu(CpuEngine),
    /// One caller has it at a time. `None` once closed.
    Gpu(Mutex<Option<GpuEngine>>),
}

impl Engine {
    /// For the CPU, if there is no `executor`.
    pub fn new(descriptors: Descriptors, executor: Option<GpuExecutor>) -> Self {
        match executor {
            Some(executor) => Self::Gpu(Mutex::new(Some(GpuEngine::new(descriptors, executor)))),
            None => Self::Cpu(CpuEngine::new(descriptors)),
        }
    }

    /// `None` on the CPU.
    pub fn launches(&self) -> Option<Launches> {
        let Self::Gpu(engine) = self else { return None };
        lock(engine).as_ref().map(|engine| engine.executor.launches())
    }

    /// For a forked child, which must leave what it shares with its parent alone.
    pub fn forget(&mut self) {
        match self {
            Self::Cpu(engine) => engine.forget(),
            Self::Gpu(engine) => std::mem::forget(engine.get_mut().map(Option::take)),
        }
    }
}
