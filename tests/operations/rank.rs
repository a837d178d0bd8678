//! Ranks as threads.

use std::io::{Write, stderr};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;
use wccl::{Buffer, Communicator, Config, Device, Element, Result, Stream};

/// One rank with a stream.
pub struct Rank {
    pub comm: Communicator,
    pub stream: Stream,
}

impl Rank {
    pub fn buffer<T: Element>(&self, values: impl IntoIterator<Item = T>) -> Buffer<T> {
        Buffer::from_slice(self.comm.device(), &Vec::from_iter(values)).unwrap()
    }

    pub fn queue<'a>(&self) -> wccl::Queue<'_, 'a> {
        self.comm.on(&self.stream)
    }

    /// What the buffer holds once the stream has drained.
    pub fn read<T: Element>(&self, buffer: &Buffer<T>) -> Vec<T> {
        self.stream.synchronize().unwrap();
        self.comm.status().unwrap();
        buffer.to_vec().unwrap()
    }
}

pub fn ranks_with(device: &Device, size: usize, mut config: Config) -> Vec<Rank> {
    // A deadlock then fails its test.
    config.timeout = Some(Duration::from_secs(60));
    let comms = Communicator::local(&vec![device.clone(); size], &config).unwrap();
    comms.into_iter().map(|comm| Rank { comm, stream: Stream::new(device).unwrap() }).collect()
}

pub fn ranks(device: &Device, size: usize) -> Vec<Rank> {
    ranks_with(device, size, Config::default())
}

/// Gives each rank a thread. They call `meet` between allocating and communicating, since an
/// allocation can wait for a kernel that spins.
pub fn in_threads(ranks: Vec<Rank>, body: impl Fn(&Rank, &dyn Fn()) -> Result<()> + Sync) {
    let test = std::thread::current().name().map(String::from);
    let barrier = std::sync::Barrier::new(ranks.len());
    std::thread::scope(|scope| {
        for rank in &ranks {
            scope.spawn(|| {
                let run = || body(rank, &|| _ = barrier.wait()).unwrap();
                // The others may be waiting at the barrier. Captured output would be lost.
                if let Err(panic) = catch_unwind(AssertUnwindSafe(run)) {
                    let message = panic.downcast_ref::<String>();
                    let _ = writeln!(
                        stderr(),
                        "{test:?} failed on rank {}: {message:?}",
                        rank.comm.rank()
                    );
                    std::process::exit(1);
                }
            });
        }
    });
}
