//! Keeps a communicator's launches from overlapping, across streams and graphs.
//!
//! One event stands for the latest launch. An eager launch waits for it and records it; on one
//! stream the runtime drops that wait. A graph has one node that waits for it before its first
//! launch and one that records it after its last, so replays take their turn with no help from
//! us, and launches inside the graph follow each other directly.

use super::{
    Capture, Device, Grid, Kernel, Launches, Stream,
    context::{Entered, Gpu},
    driver::abi::*,
    sharing::{LastTurn, Pass},
    stage::Stage,
    tail::Tails,
};
use crate::Result;
use std::mem::take;

/// The order of one communicator's launches.
pub(crate) struct Order {
    gpu: &'static Gpu,
    launches: Launches,
    tails: Tails,
    stage: Stage,
    last_turn: LastTurn,
    /// Whether there has been an eager launch since a capture last began.
    has_warmed_up: bool,
}

impl Order {
    pub fn new(device: &Device) -> Result<Self> {
        let (gpu, stage) = (device.require_gpu()?, Stage::new(device)?);
        let (launches, tails) = (Launches::new(gpu)?, Tails::new(device)?);
        gpu.watch_launches(&launches);
        Ok(Self {
            gpu,
            launches,
            tails,
            stage,
            last_turn: LastTurn::default(),
            has_warmed_up: false,
        })
    }

    /// Takes the next turn on `stream`, to stage descriptors and launch.
    pub fn begin<'a>(&'a mut self, stream: &'a Stream) -> Result<Turn<'a>> {
        stream.check_device("the communicator", &Device { gpu: Some(self.gpu) })?;
        let entered = self.gpu.enter()?;
        let capture = Capture::on(self.gpu, stream.raw)?;
        let turnstile = &self.gpu.sharing.turnstile;
        let pass = match capture {
            None => self.last_turn.pass(turnstile, stream.raw, stream.is_first_launch()),
            Some(_) => None,
        };
        let mut turn = Turn {
            order: self,
            stream,
            capture,
            is_next: true,
            begun: None,
            _pass: pass,
            _entered: entered,
        };
        turn.wait_for_earlier_launches()?;
        Ok(turn)
    }

    /// A handle with which any thread can wait for the launches, without holding this `Order`.
    pub fn launches(&self) -> Launches {
        self.launches.clone()
    }
}

impl Drop for Order {
    fn drop(&mut self) {
        self.gpu.forget_launches(&self.launches);
    }
}

/// The right to launch next, once or several times. Keeps the device current.
pub(crate) struct Turn<'a> {
    order: &'a mut Order,
    stream: &'a Stream,
    capture: Option<Capture>,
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
        let (launches, stream) = (&self.order.launches, self.stream.raw);
        let done = self.capture.is_none().then_some(launches.event());
        let cutoff = (done.is_some() && self.begun.is_none()).then(|| launches.take_cutoff());
        let cutoff = cutoff.flatten();
        let begun = cutoff.as_ref().map_or(self.begun, |cutoff| Some(cutoff.event.raw));
        let _launching = self.order.gpu.launching();
        // SAFETY: the caller's promise, and the device is current.
        unsafe { kernel.launch_here(stream, grid, argument, [begun, done]) }?;
        cutoff.inspect(|cutoff| cutoff.note_recorded());
        (self.is_next, self.begun) = (true, None);
        let Some(capture) = &self.capture else {
            self.order.has_warmed_up = true;
            return Ok(());
        };
        // SAFETY: it is this stream's capture, and the device is current.
        unsafe { self.order.tails.advance(capture, stream, launches.event()) }
    }

    fn wait_for_earlier_launches(&mut self) -> Result<()> {
        let (driver, stream) = (self.order.gpu.driver, self.stream.raw);
        let latest = self.order.launches.event();
        // SAFETY: the stream and the event are alive, and so is a node of a capture under way.
        let code = unsafe {
            match self.capture.map(|capture| self.order.tails.of(&capture)) {
                None => (driver.api.wait_event)(stream, latest, 0),
                Some(None) => {
                    if take(&mut self.order.has_warmed_up) && self.order.tails.keeps_a_chain() {
                        self.order.launches.leave_last_stream()?;
                    }
                    self.is_next = false;
                    driver.vendor.capture_wait(driver, stream, latest)
                }
                Some(Some(tail)) if tail.stream == stream => SUCCESS,
                Some(Some(mut tail)) => {
                    self.is_next = false;
                    (driver.api.update_capture)(stream, &mut tail.tip, 1, ADD_CAPTURE_DEPENDENCIES)
                }
            }
        };
        driver.check(code, "order a launch after the communicator's last")
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.begun.into_iter().for_each(|begun| self.order.stage.cancel(begun));
        if self.capture.is_none() {
            self.order.last_turn.end(&self.order.gpu.sharing.turnstile, self.stream.raw);
        }
    }
}
