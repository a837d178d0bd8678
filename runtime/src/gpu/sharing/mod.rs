//! All that exists only because several ranks may share a GPU, as in tests and on a workstation.
//!
//! Their kernels wait for each other, so they must run at the same time: on separate hardware
//! queues (`proof`, `queues`, `turnstile`), and with room for all their blocks (`room`).

mod proof;
mod queues;
mod room;
mod state;
mod turnstile;

pub(super) use proof::Attendance;
pub(crate) use room::blocks_for_each;
pub(super) use state::Sharing;
pub(super) use turnstile::{LastTurn, Pass};
