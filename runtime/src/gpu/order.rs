//! Keeps a communicator's launches from overlapping, across streams and graphs.
//!
//! One event stands for the latest launch. An eager launch waits for it and records it; on one
//! stream the runtime drops that wait. A graph has one node that waits for it before its first
//! launch and one that records it after its last, so replays take their turn with no help from
//! us, and launches inside the graph follow each other directly.

use super::{
    Capture, Device, Grid, Kernel, Stream,
    context::{Entered, Gpu},
    driver::abi::*,
    event::Event,
    stage::Stage,
    turnstile::Pass,
};
use crate::{Error, ErrorKind, Result};
use std::{
    ptr::{null, null_mut},
    sync::Arc,
    time::{Duration, Instant},
};

/// A capture is never reported as over, so only the latest few are remembered. One that comes back
/// after being forgotten gets a second pair of event nodes.
const REMEMBERED_CAPTURES: usize = 8;

/// A stream that has launched this lately is taken to have its hardware queue still.
const LATELY: Duration = Duration::from_micros(100);

/// Our latest launch in a capture.
#[derive(Clone, Copy)]
struct Tail {
    capture: u64,
    stream: RawStream,
    launch: RawNode,
    record: RawNode,
}

/// The order of one communicator's launches.
pub(crate) struct Order {
    gpu: &'static Gpu,
    launches: Launches,
    tails: Vec<Tail>,
    stage: Stage,
    /// Where and when the last eager turn ended, if the turnstile is on.
    last_turn: Option<(RawStream, Instant)>,
}

impl Order {
    pub fn new(device: &Device) -> Result<Self> {
        let (gpu, stage) = (device.require_gpu()?, Stage::new(device)?);
        let launches = Launches(Arc::new(Event::new(gpu)?));
        gpu.watch_launches(launches.0.raw);
        let tails = Vec::with_capacity(REMEMBERED_CAPTURES);
        Ok(Self { gpu, launches, tails, stage, last_turn: None })
    }

    /// Takes the next turn on `stream`, to stage descriptors and launch.
    pub fn begin<'a>(&'a mut self, stream: &'a Stream) -> Result<Turn<'a>> {
        stream.check_device("the communicator", &Device { gpu: Some(self.gpu) })?;
        let entered = self.gpu.enter()?;
        let capture = Capture::on(self.gpu, stream.raw)?;
        let pass = if capture.is_none() { self.pass_for(stream) } else { None };
        let mut turn = Turn {
            order: self,
            stream,
            capture,
            tail: None,
            is_next: true,
            begun: None,
            _pass: pass,
            _entered: entered,
        };
        turn.wait_for_earlier_launches()?;
        Ok(turn)
    }

    /// Calls in a quick row skip the turnstile, or ranks would queue there for each.
    fn pass_for(&self, stream: &Stream) -> Option<Pass<'static>> {
        let follows = |(last, then): (_, Instant)| last == stream.raw && then.elapsed() < LATELY;
        let skips = !stream.is_first_launch() && self.last_turn.is_some_and(follows);
        if skips { None } else { self.gpu.turnstile.pass() }
    }

    /// A handle with which any thread can wait for the launches, without holding this `Order`.
    pub fn launches(&self) -> Launches {
        self.launches.clone()
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        self.gpu.forget_launches(self.launches.0.raw);
    }
}

/// Every launch and replay that an [`Order`] has seen so far.
#[derive(Clone)]
pub(crate) struct Launches(Arc<Event>);

impl Launches {
    pub fn wait(&self) -> Result<()> {
        self.0.wait()
    }

    pub fn are_done(&self) -> Result<bool> {
        self.0.is_done()
    }
}

/// The right to launch next, once or several times. Keeps the device current.
pub(crate) struct Turn<'a> {
    order: &'a mut Order,
    stream: &'a Stream,
    capture: Option<Capture>,
    tail: Option<usize>,
    /// Whether only stream order stands between the last kernel and the next.
    is_next: bool,
    /// The event of memory that has been staged for the next launch.
    begun: Option<RawEvent>,
    _pass: Option<Pass<'static>>,
    _entered: Entered,
}

impl Turn<'_> {
    /// The capture that the launch goes into, unless it is eager.
    pub fn capture(&self) -> Option<&Capture> {
        self.capture.as_ref()
    }

    /// Memory for the next launch to read, as the host's view and the kernel's address. It is
    /// aligned to 4 KiB, and lasts as long as the launch or its graph.
    pub fn stage(&mut self, bytes: usize) -> Result<(&mut [u8], u64)> {
        assert!(self.begun.is_none(), "a launch stages once");
        let staged = self.order.stage.take(bytes, self.capture, &self.order.launches)?;
        self.begun = staged.begun;
        Ok((staged.host, staged.address))
    }

    /// # Safety
    /// As for [`Kernel::launch`].
    pub unsafe fn launch<A>(&mut self, kernel: &Kernel, grid: Grid, argument: &A) -> Result<()> {
        let grid = Grid { early: grid.early && self.is_next, ..grid };
        let done = self.capture.is_none().then_some(self.order.launches.0.raw);
        let events = [self.begun, done];
        let _launching = self.order.gpu.launching();
        // SAFETY: the caller's promise, and the device is current.
        unsafe { kernel.launch_here(self.stream.raw, grid, argument, events) }?;
        (self.is_next, self.begun) = (true, None);
        self.capture.map_or(Ok(()), |capture| self.move_record_node(capture))
    }

    fn wait_for_earlier_launches(&mut self) -> Result<()> {
        let (driver, stream) = (self.order.gpu.driver, self.stream.raw);
        let latest = self.order.launches.0.raw;
        let id = self.capture.map(|capture| capture.id);
        self.tail = self.order.tails.iter().position(|tail| Some(tail.capture) == id);
        // SAFETY: the stream and the event are alive, and so is a node of a capture under way.
        let code = unsafe {
            match self.tail.map(|index| self.order.tails[index]) {
                None if id.is_none() => (driver.api.wait_event)(stream, latest, 0),
                None => {
                    self.is_next = false;
                    driver.vendor.capture_wait(driver, stream, latest)
                }
                Some(tail) if tail.stream == stream => SUCCESS,
                Some(mut tail) => {
                    self.is_next = false;
                    (driver.api.update_capture)(
                        stream,
                        &mut tail.launch,
                        1,
                        ADD_CAPTURE_DEPENDENCIES,
                    )
                }
            }
        };
        driver.check(code, "order a launch after the communicator's last")
    }

    /// Makes the graph's one record node follow the launch just captured.
    fn move_record_node(&mut self, capture: Capture) -> Result<()> {
        const ACTION: &str = "mark the end of a captured launch";
        let (driver, stream) = (self.order.gpu.driver, self.stream.raw);
        let (launch, tails) = (last_captured(self.order.gpu, stream)?, &mut self.order.tails);
        let (api, graph) = (&driver.api, capture.graph);
        if let Some(tail) = self.tail.map(|index| &mut tails[index]) {
            // SAFETY: all three nodes are in the graph under capture.
            unsafe {
                driver.check((api.remove_edges)(graph, &tail.launch, &tail.record, 1), ACTION)?;
                driver.check((api.add_edges)(graph, &launch, &tail.record, 1), ACTION)?;
            }
            (tail.stream, tail.launch) = (stream, launch);
            return Ok(());
        }
        let (mut record, latest) = (RawNode::default(), self.order.launches.0.raw);
        // SAFETY: the node is in the graph under capture, and the event is alive.
        let code = unsafe { (api.add_record_node)(&mut record, graph, &launch, 1, latest) };
        driver.check(code, ACTION)?;
        if tails.len() == REMEMBERED_CAPTURES {
            tails.remove(0);
        }
        self.tail = Some(tails.len());
        tails.push(Tail { capture: capture.id, stream, launch, record });
        Ok(())
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.begun.into_iter().for_each(|begun| self.order.stage.cancel(begun));
        if self.capture.is_none() && self.order.gpu.turnstile.is_on() {
            self.order.last_turn = Some((self.stream.raw, Instant::now()));
        }
    }
}

/// The node of the kernel that `stream` has just captured.
fn last_captured(gpu: &Gpu, stream: RawStream) -> Result<RawNode> {
    let (mut status, mut tips, mut count) = (NOT_CAPTURING, null(), 0);
    // SAFETY: the stream is alive, and the other pointers are to locals.
    let code = unsafe {
        (gpu.driver.api.capture_info)(
            stream,
            &mut status,
            null_mut(),
            null_mut(),
            &mut tips,
            &mut count,
        )
    };
    gpu.driver.check(code, "find the captured launch")?;
    if count != 1 {
        return Err(Error::new(ErrorKind::Gpu, format!("a captured launch left {count} nodes")));
    }
    // SAFETY: the runtime's list of one node, valid until the stream next changes.
    Ok(unsafe { *tips })
}
