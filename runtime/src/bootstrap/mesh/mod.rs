//! The control connections of one rank, and the thread that serves them.
//!
//! Up to 16 ranks all pairs are connected. Beyond that a rank has four neighbours, and connects to
//! another rank only when it first writes to it or waits for it.

mod control;
mod crossing;
mod entry;
mod lookout;
mod regroup;
mod service;
mod shrink;
mod state;
mod vote;
mod waiting;

use std::{
    ops::Deref,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

pub(crate) use control::Control;
pub(crate) use lookout::Lookout;
pub(crate) use state::{Departure, News};

use super::{rendezvous::Joined, spawn};
use crate::{Result, config::Settings, sync::lock};

/// Owns the threads. Everything else is in [`Control`].
pub(crate) struct Mesh {
    control: Arc<Control>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Mesh {
    fn form(rank: usize, joined: Joined, settings: &Settings) -> Result<Self> {
        let mesh = Self::start(rank, joined, settings)?;
        mesh.meet_neighbours()?;
        Ok(mesh)
    }

    fn start(rank: usize, Joined { gate, peers }: Joined, settings: &Settings) -> Result<Self> {
        let control = Control::new(rank, peers, &gate, settings)?;
        let served = Arc::clone(&control);
        let thread = spawn("wccl-mesh", move || service::run(&served, gate))?;
        Ok(Self { control, threads: Mutex::new(vec![thread]) })
    }

    pub fn handle(&self) -> Arc<Control> {
        Arc::clone(&self.control)
    }

    /// Gives each message with this tag to `handle`, on a thread of its own, until the mesh closes.
    pub fn serve(
        &self,
        tag: u32,
        mut handle: impl FnMut(&Control, usize, Vec<u8>) + Send + 'static,
    ) -> Result<()> {
        let control = self.handle();
        let thread = spawn("wccl-serve", move || {
            while let Some((peer, message)) = control.next_request(tag) {
                handle(&control, peer, message);
            }
        })?;
        lock(&self.threads).push(thread);
        Ok(())
    }

    /// Tells the peers that this rank has left in good order, and ends the threads.
    pub fn close(&self) {
        if self.health().is_inherited() {
            return;
        }
        self.control.leave();
        let threads = std::mem::take(&mut *lock(&self.threads));
        for thread in threads.into_iter().filter(|t| t.thread().id() != thread::current().id()) {
            let _ = thread.join();
        }
    }
}

impl Deref for Mesh {
    type Target = Control;

    fn deref(&self) -> &Control {
        &self.control
    }
}

impl Drop for Mesh {
    fn drop(&mut self) {
        self.close();
        if let Ok(threads) = self.threads.get_mut() {
            // Any that are left belong to the parent of a fork.
            threads.drain(..).for_each(std::mem::forget);
        }
    }
}
