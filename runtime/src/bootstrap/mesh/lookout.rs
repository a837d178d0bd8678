//! Watching a rank while something waits for it.

use std::{
    os::fd::AsFd,
    sync::{Arc, Weak},
};

use super::{Control, state::State};
use crate::{
    Result,
    bootstrap::{
        net::{DataSocket, MAX_DATA_SOCKETS, Vigil},
        patience::Patience,
        spawn,
    },
};

/// A stopped process holds up the thread that dials it, so there are several.
const DIALLERS: usize = 8;

/// One wait's watch over the connections to one rank.
#[derive(Clone, Copy, Default)]
pub(crate) struct Lookout {
    control: Vigil,
    data: [Vigil; 1 + MAX_DATA_SOCKETS],
}

impl Lookout {
    pub(super) fn look(&mut self, state: &State, peer: usize) -> bool {
        let link = state.links.iter().find(|link| link.peer == peer);
        let mut in_vain = self.control.is_in_vain(link.map(|link| &link.connection.socket));
        let news = &state.news[peer];
        for (vigil, socket) in self.data.iter_mut().zip(news.data.iter().chain([&news.credits])) {
            let socket = socket.upgrade().filter(|socket| !socket.has_ended());
            in_vain |= vigil.is_in_vain(socket.as_ref().map(|socket| socket.as_fd()));
        }
        in_vain
    }
}

impl Control {
    /// To be asked again and again during a wait for `peer`.
    pub fn has_dropped_off(&self, peer: usize, lookout: &mut Lookout) -> bool {
        lookout.look(&self.state(), peer)
    }

    pub fn watch_data(
        &self,
        peer: usize,
        data: &[Arc<DataSocket>],
        credits: Option<&Arc<DataSocket>>,
    ) {
        data.iter().for_each(|socket| socket.retry_often());
        let news = &mut self.state().news[peer];
        (news.data, news.credits) = (
            data.iter().map(Arc::downgrade).collect(),
            credits.map_or_else(Weak::new, Arc::downgrade),
        );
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
