//! Watching a rank while something waits for it.

use std::{os::fd::AsFd, sync::Arc};

use super::{Control, state::State};
use crate::{
    Result,
    bootstrap::{
        net::{DataSocket, Vigil},
        patience::Patience,
        spawn,
    },
};

/// A stopped process holds up the thread that dials it, so there are several.
const DIALLERS: usize = 8;

/// One wait's watch over both connections to one rank.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lookout {
    control: Vigil,
    data: Vigil,
}

impl Lookout {
    pub(super) fn look(&mut self, state: &State, peer: usize) -> bool {
        let link = state.links.iter().find(|link| link.peer == peer);
        let data = state.news[peer].data().filter(|data| !data.has_ended());
        self.control.is_in_vain(link.map(|link| &link.connection.socket))
            | self.data.is_in_vain(data.as_ref().map(|data| data.as_fd()))
    }
}

impl Control {
    /// To be asked again and again during a wait for `peer`.
    pub fn has_dropped_off(&self, peer: usize, lookout: &mut Lookout) -> bool {
        lookout.look(&self.state(), peer)
    }

    pub fn watch_data(&self, peer: usize, socket: &Arc<DataSocket>) {
        self.state().news[peer].data = Arc::downgrade(socket);
    }

    /// Connects to `peer` in the background, if need be. Otherwise we might never hear that it left.
    pub fn keep_in_touch(self: &Arc<Self>, peer: usize) -> Result<()> {
        let mut state = self.state();
        let dialling = || state.news.iter().filter(|news| news.dialling).count();
        if state.is_settled(peer) || state.news[peer].dialling || dialling() == DIALLERS {
            return Ok(());
        }
        state.news[peer].dialling = true;
        let control = Arc::clone(self);
        let dial = move || {
            // What goes wrong ends up in the news, or in the communicator's health.
            _ = control.ensure_link(peer, &Patience::for_calls(None));
            control.state().news[peer].dialling = false;
        };
        spawn("wccl-dial", dial).map(drop)
    }
}
