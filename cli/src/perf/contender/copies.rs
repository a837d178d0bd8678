//! NCCL reads each variable once, the name of its host too. So every run with other variables, and
//! every made-up host, gets a copy of the library of its own.

use super::peer::blame;
use crate::{
    environment::Changes,
    perf::{
        crew::{Seat, host_label},
        parse::Variables,
    },
};
use anyhow::{Result, anyhow};
use std::sync::Mutex;
use wccl_nccl_loader::{Communicator, Library};

/// Those of the current run, by host.
#[derive(Default)]
pub struct Copies(Mutex<Vec<&'static Library>>);

impl Copies {
    /// Every rank calls this, and gets its copy. The variables hold until the changes are dropped,
    /// which must be between two meetings of the ranks.
    pub fn load(
        &self,
        original: &Library,
        variables: &Variables,
        seat: &Seat,
    ) -> Result<(&'static Library, Changes)> {
        let (mut changes, copies) = (Changes::default(), || self.0.lock().expect("no panic"));
        seat.meet()?;
        if seat.leads_its_process() {
            variables.values.iter().for_each(|(name, value)| changes.set(name, value));
            let load = |host| {
                let copy = original.open_copy().map_err(|why| anyhow!(why))?;
                if seat.hosts > 1 {
                    changes.set("NCCL_HOSTID", &host_label(host));
                    // A first communicator makes it read that.
                    let alone =
                        copy.unique_id().and_then(|id| Communicator::join(&copy, id, 0, 1, None));
                    alone.and_then(Communicator::close).map_err(blame)?;
                }
                Ok(&*Box::leak(Box::new(copy)))
            };
            *copies() = (0..seat.hosts).map(load).collect::<Result<_>>()?;
        }
        seat.meet()?;
        Ok((copies()[seat.host()], changes))
    }
}
