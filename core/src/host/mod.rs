//! Ranks on real memory.
//!
//! An embedder's threads form a [`Team`], and each calls through its [`Rank`]. The runtime's CPU
//! backend is built on the same [`Memory`], [`Stage`] and [`FirstFailure`].

mod call;
mod failure;
#[allow(unsafe_code)]
mod memory;
mod rank;
mod stage;
mod team;

pub use call::Call;
pub use failure::FirstFailure;
pub use memory::{Loops, Memory, fold_packed};
pub use rank::Rank;
pub use stage::Stage;
pub use team::{Team, Wait};
