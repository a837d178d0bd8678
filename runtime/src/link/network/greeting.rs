//! What the two ends of a new data socket say to each other before the proxy takes it over.

use std::{
    cell::Cell,
    io::{self, ErrorKind::*, Read, Write},
    net::TcpStream,
    time::{Duration, Instant},
};

use wccl_core::cost::Figures;

use crate::{
    Error, ErrorKind, Result,
    bootstrap::{
        Control, DROPPED_OFF, Lookout, SLICE,
        wire::{Reader, Writer, malformed},
    },
    config::Settings,
    error::system_error,
    link::proof::sample,
};

/// More than a jumbo frame, so that a path that drops full packets fails now.
const PROOF_BYTES: usize = 12 << 10;
const MESSAGE_LIMIT: usize = 16 << 10;

pub(in crate::link) struct Greeting<'a> {
    pub control: &'a Control,
    pub settings: &'a Settings,
    pub peer: usize,
    pub socket: &'a TcpStream,
    start: Instant,
    lookout: Cell<Lookout>,
}

impl<'a> Greeting<'a> {
    pub fn new(
        control: &'a Control,
        settings: &'a Settings,
        peer: usize,
        socket: &'a TcpStream,
    ) -> Result<Self> {
        let timeouts = socket.set_read_timeout(Some(SLICE));
        let timeouts = timeouts.and(socket.set_write_timeout(Some(SLICE)));
        timeouts.map_err(|error| system_error("cannot set up a socket", error))?;
        Ok(Self {
            control,
            settings,
            peer,
            socket,
            start: Instant::now(),
            lookout: Cell::default(),
        })
    }

    pub fn prove(&self) -> Result<()> {
        let (rank, peer) = (self.control.rank(), self.peer);
        match self.exchange(&sample(rank, peer, PROOF_BYTES))? == sample(peer, rank, PROOF_BYTES) {
            true => Ok(()),
            false => {
                Err(self.blame(ErrorKind::Remote, "sent a test transfer that arrived damaged"))
            }
        }
    }

    /// The lower rank times bursts of messages until each one's receipt, and gets the figures.
    pub fn time(&self) -> Result<Option<Figures>> {
        const BURST: usize = 8;
        /// On a link this slow, one message has told enough.
        const SLOW: Duration = Duration::from_millis(2);
        /// What a message is filled with.
        const MORE: u8 = 0;
        const LAST: u8 = 1;
        const DONE: u8 = 2;
        if self.control.rank() > self.peer {
            loop {
                match Reader(&self.receive()?).u8()? {
                    LAST => self.send(&[])?,
                    DONE => return Ok(None),
                    _ => {}
                }
            }
        }
        let burst = |messages: usize, bytes: usize| {
            let start = Instant::now();
            (1..messages).try_for_each(|_| self.send(&vec![MORE; bytes]))?;
            self.send(&vec![LAST; bytes]).and_then(|()| self.receive()).map(|_| start.elapsed())
        };
        let best = |tries, messages, bytes| {
            (0..tries).try_fold(Duration::MAX, |best, _| Ok(best.min(burst(messages, bytes)?)))
        };
        let trip: Result<_> = best(8, 1, 1);
        let (trip, single) = (trip?, best(1, 1, MESSAGE_LIMIT)?);
        let (messages, taken) = match single.saturating_sub(trip) > SLOW {
            true => (1, single),
            false => (BURST, best(2, BURST, MESSAGE_LIMIT)?),
        };
        self.send(&[DONE])?;
        let rate = (messages * MESSAGE_LIMIT) as f64 / taken.saturating_sub(trip).as_secs_f64();
        let nanoseconds = (trip.as_secs_f64() * 0.5e9) as u32;
        Ok(Some(Figures { nanoseconds, megabytes_per_second: ((rate / 1e6) as u32).max(1) }))
    }

    /// The smaller of the two ends' numbers, which are below 256.
    pub fn least(&self, ours: usize) -> Result<usize> {
        Ok(ours.min(Reader(&self.exchange(&[ours as u8])?).u8()?.into()))
    }

    /// Succeeds only if this step has on both ranks, and then adds what the peer said of its result.
    /// If not, both get the error of the lower rank that failed.
    pub fn together<T>(
        &self,
        ours: Result<T>,
        describe: impl Fn(&T) -> Vec<u8>,
    ) -> Result<(T, Vec<u8>)> {
        let (rank, mut writer) = (self.control.rank(), Writer::default());
        let ours =
            ours.map_err(|why| Error::new(why.kind(), format_args!("on rank {rank}, {why}")));
        match &ours {
            Ok(result) => writer.u8(1).raw(&describe(result)),
            Err(why) => writer.u8(0).error(why),
        };
        let answer = self.exchange(&writer.0)?;
        let mut reader = Reader(&answer);
        let theirs = if reader.u8()? == 1 { Ok(reader.0.to_vec()) } else { Err(reader.error()?) };
        match theirs {
            Err(why) if self.peer < rank => Err(why),
            theirs => Ok((ours?, theirs?)),
        }
    }

    /// Sends `ours` and returns what the peer sent. They take turns, as the buffers may hold neither.
    fn exchange(&self, ours: &[u8]) -> Result<Vec<u8>> {
        match self.control.rank() < self.peer {
            true => self.send(ours).and_then(|()| self.receive()),
            false => self.receive().and_then(|theirs| self.send(ours).map(|()| theirs)),
        }
    }

    fn send(&self, ours: &[u8]) -> Result<()> {
        let mut socket = self.socket;
        let message = [&(ours.len() as u32).to_le_bytes(), ours].concat();
        self.transfer(message.len(), |done| socket.write(&message[done..]))
    }

    fn receive(&self) -> Result<Vec<u8>> {
        let (mut socket, mut length) = (self.socket, [0; 4]);
        self.transfer(length.len(), |done| socket.read(&mut length[done..]))?;
        let length = u32::from_le_bytes(length) as usize;
        if length > MESSAGE_LIMIT {
            return Err(malformed());
        }
        let mut theirs = vec![0; length];
        self.transfer(length, |done| socket.read(&mut theirs[done..]))?;
        Ok(theirs)
    }

    fn transfer(
        &self,
        bytes: usize,
        mut step: impl FnMut(usize) -> io::Result<usize>,
    ) -> Result<()> {
        let mut done = 0;
        while done < bytes {
            match step(done) {
                Err(error) if matches!(error.kind(), WouldBlock | Interrupted) => self.check()?,
                Ok(0) | Err(_) => {
                    // If the peer gave up, the mesh is about to say why.
                    std::thread::sleep(SLICE);
                    self.check()?;
                    return Err(self.blame(ErrorKind::Remote, "died or exited while connecting"));
                }
                Ok(moved) => done += moved,
            }
        }
        Ok(())
    }

    /// Whether to go on waiting.
    pub fn check(&self) -> Result<()> {
        self.control.health().check()?;
        if self.settings.cancel.as_ref().is_some_and(|cancel| cancel.is_set()) {
            return Err(Error::new(ErrorKind::Aborted, "joining was cancelled"));
        }
        let mut lookout = self.lookout.get();
        if self.control.has_dropped_off(self.peer, &mut lookout) {
            return Err(self.control.left_early(self.peer, DROPPED_OFF));
        }
        self.lookout.set(lookout);
        if self.start.elapsed() > self.settings.join_timeout() {
            let what = "did not answer a test transfer in time (WCCL_TIMEOUT); check the MTU";
            return Err(self.blame(ErrorKind::Timeout, what));
        }
        Ok(())
    }

    fn blame(&self, kind: ErrorKind, what: &str) -> Error {
        Error::new(kind, format_args!("{} {what}", self.control.name(self.peer))).blaming(self.peer)
    }
}
