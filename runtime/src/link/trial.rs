//! Tests and times a rank's mapped links with the loads and stores that its calls will make.

use std::{
    sync::atomic::{AtomicU64, Ordering::*},
    thread,
    time::{Duration, Instant},
};

use wccl_core::{cost::Figures, descriptor::MAX_PORTS};

use crate::{
    Device, Result, Stream,
    gpu::{Grid, Kernel, Memory, MemoryKind},
};

/// The words of `LinkBoard` in `kernels/src/links.hip`, and of each `LinkEnds` behind it.
const WRITTEN: usize = 0;
const LAST_CALL: usize = 1;
const HEEDED: usize = 2;
const BOARD_WORDS: usize = 3;
const END_WORDS: usize = 5;

/// The kernel's argument.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct LinkTrial {
    board: u64,
    peers: u32,
    is_patient: u32,
    trips: u32,
    bytes: u32,
    span: u32,
    outboxes: [u64; MAX_PORTS],
}

/// One peer: a bulk slot of each direction, and the words that show whose stores arrive.
#[derive(Clone, Copy)]
pub(super) struct Ends {
    pub inbox: u64,
    pub outbox: u64,
    pub sent: u64,
    pub expected: u64,
}

/// A CPU rank needs no kernel.
pub(super) struct Trial(Option<Prober>);

struct Prober {
    kernel: Kernel,
    stream: Stream,
    wave: u32,
    board: Memory,
}

impl Trial {
    /// For up to this many peers. To be made before any peer's test starts: loading and allocating
    /// may wait for that.
    pub fn new(device: &Device, peers: usize) -> Result<Self> {
        let Some(info) = device.info().filter(|_| peers > 0) else { return Ok(Self(None)) };
        Ok(Self(Some(Prober {
            kernel: device.kernel("links", "wccl_try_links")?.coexisting()?,
            stream: Stream::service(device)?,
            wave: info.wave_width,
            board: device.allocate(MemoryKind::Pinned, 8 * (BOARD_WORDS + END_WORDS * peers))?,
        })))
    }

    /// Its memory, which joining must not free: that would wait for every kernel.
    pub fn into_memory(self) -> Option<Memory> {
        self.0.map(|prober| prober.board)
    }

    /// Writes to the peers, and returns for each whether its word has come once `meet` has returned,
    /// which waits for all ranks. A `patient` kernel polls meanwhile, so a word that shows only to
    /// a later kernel counts as lost.
    ///
    /// # Safety
    /// The slots are mapped for this rank's device, and no call uses them.
    pub unsafe fn test(
        &self,
        ends: &[Ends],
        patient: bool,
        meet: impl FnOnce() -> Result<()>,
    ) -> Result<Vec<bool>> {
        let Some(prober) = self.0.as_ref().filter(|_| !ends.is_empty()) else {
            // SAFETY: the caller's promise, and a slot is aligned.
            let word = |address| unsafe { AtomicU64::from_ptr(address as *mut u64) };
            ends.iter().for_each(|end| word(end.outbox).store(end.sent, Release));
            meet()?;
            return Ok(ends
                .iter()
                .map(|end| word(end.inbox).load(Acquire) == end.expected)
                .collect());
        };
        let (words, grid) = (prober.words(), Grid::new(1, prober.wave));
        let trial = LinkTrial { is_patient: patient.into(), ..prober.post(ends) };
        // SAFETY: the caller's promise, and each way out of here waits for the kernel.
        let launch = || unsafe { prober.kernel.launch(&prober.stream, grid, &trial) };
        launch()?;
        while words[WRITTEN].load(Acquire) == 0 && !prober.stream.is_idle()? {
            thread::sleep(Duration::from_micros(50));
        }
        let met = meet();
        words[LAST_CALL].store(1, Release);
        prober.stream.synchronize().and(met)?;
        let heard = || {
            let ends = words[BOARD_WORDS..].chunks(END_WORDS).take(ends.len());
            ends.map(|end| end[END_WORDS - 1].load(Acquire) != 0)
        };
        if words[HEEDED].load(Acquire) == 0 && !heard().all(|heard| heard) {
            launch().and_then(|()| prober.stream.synchronize())?;
        }
        Ok(heard().collect())
    }

    /// The round trip to the first peer, and the rate of writing to all, of at most [`MAX_PORTS`], in
    /// slots that stretch for `span` bytes. `None` on the CPU, and if the GPU is too busy to tell.
    ///
    /// # Safety
    /// As for [`Self::test`].
    pub unsafe fn time(&self, ends: &[Ends], span: u32) -> Result<Option<Figures>> {
        const TRIPS: u32 = 64;
        const BLOCKS: u32 = 64;
        const BLOCK_BYTES: u32 = 16 << 10;
        const MOST_BYTES: u32 = 128 << 20;
        /// Beside this, a launch is lost.
        const LONG: Duration = Duration::from_micros(200);
        let Some(prober) = self.0.as_ref().filter(|_| !ends.is_empty()) else { return Ok(None) };
        let mut trial = LinkTrial { span, peers: ends.len() as u32, ..LinkTrial::default() };
        ends.iter().enumerate().for_each(|(peer, end)| trial.outboxes[peer] = end.outbox);
        let time = |grid, trips, bytes| {
            // `..trial` in a closure crashes rustc 1.95.
            let mut trial = trial;
            (trial.trips, trial.bytes) = (trips, bytes);
            let once = || {
                let start = Instant::now();
                // SAFETY: the caller's promise, and it is over on return.
                unsafe { prober.kernel.launch(&prober.stream, grid, &trial) }?;
                prober.stream.synchronize().map(|()| start.elapsed())
            };
            once().and_then(|first| Ok(first.min(once()?)))
        };
        let trips = |trips| time(Grid::new(1, prober.wave), trips, 0);
        let launch = trips(1)?;
        let trip = trips(1 + TRIPS)?.saturating_sub(launch) / TRIPS;

        let (mut bytes, peers) = (BLOCK_BYTES, trial.peers);
        let taken = loop {
            let blocks = (bytes / BLOCK_BYTES).min(BLOCKS.div_ceil(peers)) * peers;
            let taken = time(Grid::new(blocks, 256), 0, bytes)?;
            let taken = taken.saturating_sub(launch);
            if taken >= LONG || 4 * bytes * peers > MOST_BYTES {
                break taken;
            }
            bytes *= 4;
        };
        let megabytes_per_second = (f64::from(bytes * peers) / taken.as_secs_f64() / 1e6) as u32;
        let figures = Figures { nanoseconds: trip.as_nanos() as u32, megabytes_per_second };
        // Too little time means that the empty launch was held up, and too much was taken off.
        let is_credible = (Duration::from_nanos(1)..Duration::from_micros(20)).contains(&trip)
            && taken >= LONG / 4
            && megabytes_per_second >= 1000;
        Ok(is_credible.then_some(figures))
    }
}

impl Prober {
    fn words(&self) -> &[AtomicU64] {
        let host = self.board.host_pointer().expect("pinned memory is on the host");
        // SAFETY: aligned words, which the kernel reaches only atomically.
        unsafe { std::slice::from_raw_parts(host.cast(), self.board.bytes() / 8) }
    }

    /// Clears the board and lists the peers on it.
    fn post(&self, ends: &[Ends]) -> LinkTrial {
        let listed = ends.iter().flat_map(|end| [end.inbox, end.outbox, end.sent, end.expected, 0]);
        for (word, value) in self.words().iter().zip([0; BOARD_WORDS].into_iter().chain(listed)) {
            word.store(value, Release);
        }
        LinkTrial { board: self.board.address(), peers: ends.len() as u32, ..LinkTrial::default() }
    }
}
