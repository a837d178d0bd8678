//! The node that records a communicator's event after its last launch in a graph.
//!
//! Nothing says which launch will be the last, so that node moves on with each. The program must
//! never get to depend on it: an event that it had captured would move along.
//!
//! Under CUDA it hangs off the side, where it delays nothing. But HIP builds a graph's packets ahead
//! only if the graph is one chain, so there the launch is followed by the record and then by an idle
//! kernel, which is what the program sees. When another launch comes, that kernel's node takes over
//! the real one's work, and the two before it go. A graph thus pays for one record and one idle kernel.

use super::{
    Capture, Device, Grid, Kernel, Memory, MemoryKind,
    context::Gpu,
    driver::{GraphEdits, abi::*},
    sharing::Attendance,
};
use crate::{Error, ErrorKind, Result};
use std::ptr::{null, null_mut};

const ACTION: &str = "mark the end of a captured launch";

/// A capture is never reported as over, so only the latest few are remembered. One that comes back
/// after being forgotten gets a second pair of event nodes.
const REMEMBERED_CAPTURES: usize = 8;

/// Our latest launch in a capture.
#[derive(Clone, Copy)]
pub(super) struct Tail {
    capture: u64,
    pub stream: RawStream,
    launch: RawNode,
    record: RawNode,
    /// What later work depends on.
    pub tip: RawNode,
}

/// What keeps a graph one chain.
struct Chain {
    edits: &'static GraphEdits,
    idle: Kernel,
    /// The idle kernel dismisses itself through this.
    word: Memory,
}

pub(super) struct Tails {
    gpu: &'static Gpu,
    recent: Vec<Tail>,
    chain: Option<Chain>,
}

impl Tails {
    pub fn new(device: &Device) -> Result<Self> {
        let gpu = device.require_gpu()?;
        let chain = |edits| -> Result<Chain> {
            let idle = device.kernel("sharing", "wccl_attend")?;
            Ok(Chain { edits, idle, word: device.allocate(MemoryKind::Device, 4)? })
        };
        let chain = gpu.driver.vendor.chain_edits().map(chain).transpose()?;
        Ok(Self { gpu, recent: Vec::with_capacity(REMEMBERED_CAPTURES), chain })
    }

    /// Whether this is HIP.
    pub fn keeps_a_chain(&self) -> bool {
        self.chain.is_some()
    }

    pub fn of(&self, capture: &Capture) -> Option<Tail> {
        self.recent.iter().find(|tail| tail.capture == capture.id).copied()
    }

    /// Makes the graph record `event` after the launch that `stream` has just captured.
    ///
    /// # Safety
    /// The capture is that of the stream, the event is alive, and the device is current.
    pub unsafe fn advance(
        &mut self,
        capture: &Capture,
        stream: RawStream,
        event: RawEvent,
    ) -> Result<()> {
        let (driver, graph) = (self.gpu.driver, capture.graph);
        let launch = last_captured(self.gpu, stream)?;
        let earlier = self.recent.extract_if(.., |tail| tail.capture == capture.id).next();
        let mut tail =
            Tail { capture: capture.id, stream, launch, record: RawNode::default(), tip: launch };
        let (api, check) = (&driver.api, |code| driver.check(code, ACTION));
        // SAFETY: the caller's promise, and all these nodes are in the graph under capture.
        unsafe {
            match earlier.filter(|_| self.chain.is_none()) {
                Some(Tail { launch: before, record, .. }) => {
                    check((api.remove_edges)(graph, &before, &record, 1))?;
                    check((api.add_edges)(graph, &launch, &record, 1))?;
                    tail.record = record;
                }
                None => check((api.add_record_node)(&mut tail.record, graph, &launch, 1, event))?,
            }
            if let Some(Chain { edits, idle, word }) = &self.chain {
                check((api.update_capture)(stream, &mut tail.record, 1, SET_CAPTURE_DEPENDENCIES))?;
                let attendance = Attendance { arrived: word.address(), dismissed: word.address() };
                let grid = Grid::new(1, self.gpu.info.wave_width);
                idle.launch_here(stream, grid, &attendance, [None; 2])?;
                tail.tip = last_captured(self.gpu, stream)?;
                if let Some(Tail { launch, record, tip, .. }) = earlier {
                    let action = "take an earlier launch's event out of the graph";
                    edits.collapse(
                        api,
                        |code| driver.check(code, action),
                        graph,
                        [launch, record, tip],
                    )?;
                }
            }
        }
        if self.recent.len() == REMEMBERED_CAPTURES {
            self.recent.remove(0);
        }
        self.recent.push(tail);
        Ok(())
    }
}

/// The node of the kernel that `stream` has just captured.
pub(super) fn last_captured(gpu: &Gpu, stream: RawStream) -> Result<RawNode> {
    let (mut status, mut tips, mut count) = (NOT_CAPTURING, null(), 0);
    let ask = gpu.driver.api.capture_info;
    // SAFETY: the stream is alive, and the other pointers are to locals.
    let code = unsafe { ask(stream, &mut status, null_mut(), null_mut(), &mut tips, &mut count) };
    gpu.driver.check(code, "find the captured launch")?;
    if count != 1 {
        return Err(Error::new(ErrorKind::Gpu, format!("a captured launch left {count} nodes")));
    }
    // SAFETY: the runtime's list of one node, valid until the stream next changes.
    Ok(unsafe { *tips })
}
