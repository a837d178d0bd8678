//! How the ranks of a benchmark meet, apart from the library that is being timed.

use anyhow::Result;
use std::sync::{Barrier, Mutex};
use wccl::{Communicator, Config, Device, Stream, Transport};

/// The ranks of one run: threads of this process, or processes that a launcher started.
pub enum Crew {
    Threads { barrier: Barrier, notes: Mutex<Vec<Vec<u8>>> },
    Processes(Communicator),
}

impl Crew {
    pub fn threads(ranks: usize) -> Self {
        Self::Threads { barrier: Barrier::new(ranks), notes: Mutex::new(vec![Vec::new(); ranks]) }
    }

    pub fn launched() -> Result<Self> {
        let mut config = Config::default();
        // Always possible, and leaves the links under test to the runs.
        config.transport = Some(Transport::Tcp);
        Ok(Self::Processes(Communicator::from_env(&Device::cpu(), &config)?))
    }

    /// Every rank's note, in rank order. All have the same length.
    pub fn share(&self, rank: usize, note: &[u8]) -> Result<Vec<Vec<u8>>> {
        match self {
            Self::Threads { barrier, notes } => {
                let notes = || notes.lock().expect("a panic ends the process");
                notes()[rank] = note.to_vec();
                barrier.wait();
                let all = notes().clone();
                barrier.wait();
                Ok(all)
            }
            Self::Processes(communicator) => {
                let mut all = vec![0; note.len() * communicator.size()];
                communicator.on(&Stream::null(&Device::cpu())).all_gather((note, &mut all))?;
                Ok(all.chunks(note.len()).map(<[u8]>::to_vec).collect())
            }
        }
    }

    pub fn share_numbers<const N: usize>(
        &self,
        rank: usize,
        own: [f64; N],
    ) -> Result<Vec<[f64; N]>> {
        let notes = self.share(rank, own.map(f64::to_le_bytes).as_flattened())?;
        let numbers =
            |note: &Vec<u8>| std::array::from_fn(|n| f64::from_le_bytes(note.as_chunks().0[n]));
        Ok(notes.iter().map(numbers).collect())
    }

    pub fn meet(&self, rank: usize) -> Result<()> {
        self.share(rank, &[0]).map(drop)
    }

    pub fn close(self) -> Result<()> {
        if let Self::Processes(communicator) = self {
            communicator.close()?;
        }
        Ok(())
    }
}

/// One rank's place in a crew.
pub struct Seat<'a> {
    pub crew: &'a Crew,
    pub rank: usize,
    pub ranks: usize,
    pub device: Device,
    /// The ranks of this host that have the same device, this one included.
    pub sharing: usize,
    /// How many hosts the threads of this process pass for.
    pub hosts: usize,
}

/// The `NCCL_HOSTID` of a made-up host.
pub fn host_label(host: usize) -> String {
    format!("host{host}")
}

impl Seat<'_> {
    pub fn meet(&self) -> Result<()> {
        self.crew.meet(self.rank)
    }

    /// Which of the made-up hosts this rank is on.
    pub fn host(&self) -> usize {
        self.rank * self.hosts / self.ranks
    }

    pub fn leads_its_process(&self) -> bool {
        self.rank == 0 || matches!(self.crew, Crew::Processes(_))
    }

    /// A unique id that rank 0 makes.
    pub fn share_id(&self, make: impl FnOnce() -> Result<[u8; 128]>) -> Result<[u8; 128]> {
        let own = if self.rank == 0 { make()? } else { [0; 128] };
        Ok(self.crew.share(self.rank, &own)?[0][..].try_into()?)
    }
}
