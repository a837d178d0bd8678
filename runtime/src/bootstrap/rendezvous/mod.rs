//! The meeting point, where each rank leaves its [`Peer`](super::Peer) record and gets everyone's.
//!
//! A `meeting` is held in the `lobby` of the process that made the unique id, or at rank 0's `desk`
//! for `host:port`. It ends once it has answered, so no rank is special afterwards.

mod address;
mod claim;
mod desk;
mod guest;
mod id;
mod lobby;
mod meeting;
mod messages;
mod own_ids;
mod roll;
mod search;
#[cfg(test)]
mod tests;
mod turn;

use claim::Claim;
pub(super) use guest::{Joined, check_rank};
pub use id::UniqueId;
use messages::CheckIn;
pub(super) use messages::Reply;
pub(super) use search::{by_address, by_id};
