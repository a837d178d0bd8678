//! Whether ranks that each made an id for themselves under `NCCL_COMM_ID` are one group.
//!
//! They look just like the makers of the ids of several groups whose other ranks are late. So
//! unless the launcher vouches for them, the meeting waits for a sign of such groups.

use std::time::Duration;

use super::{CheckIn, claim::SHARE_ID};
use crate::{Error, ErrorKind};

/// How long a sign gets to show before the ranks count as one group.
pub const HOLD: Duration = Duration::from_secs(3);
/// After a sign, how long ranks with rank 0's id get to come before the meeting fails.
pub const HOLD_IN_DOUBT: Duration = Duration::from_secs(20);

/// Whether those with rank 0's `id` have shown that all of their group have it.
pub fn is_shared(id: u64, arrivals: &[&CheckIn]) -> bool {
    let (ours, others): (Vec<&CheckIn>, Vec<_>) = arrivals.iter().partition(|a| a.claim.id == id);
    ours.iter().any(|a| a.claim.was_handed_over || others.iter().any(|b| b.rank == a.rank))
}

/// Two ranks whose ids differ, unless the launcher vouches for all.
pub fn unvouched<'a>(arrivals: &[&'a CheckIn]) -> Option<[&'a CheckIn; 2]> {
    let first = *arrivals.first()?;
    let odd = arrivals.iter().find(|arrival| arrival.claim.id != first.claim.id)?;
    arrivals.iter().any(|arrival| !arrival.claim.is_whole_launch).then_some([first, odd])
}

/// Whether there is a sign of other groups.
pub fn suggest_groups(arrivals: &[&CheckIn]) -> bool {
    let has_two_ids = |a: &CheckIn| {
        arrivals.iter().any(|b| a.peer.process_id == b.peer.process_id && a.claim.id != b.claim.id)
    };
    arrivals.iter().any(|arrival| arrival.claim.may_be_subgroup || has_two_ids(arrival))
}

pub fn refusal(pair: [&CheckIn; 2]) -> Error {
    let [first, odd] = pair.map(|arrival| arrival.peer.name(arrival.rank));
    let message = format_args!(
        "{first} and {odd} have different unique ids, in a job that seems to have several \
         groups{SHARE_ID}"
    );
    Error::new(ErrorKind::Mismatch, message).blaming(pair[1].rank)
}
