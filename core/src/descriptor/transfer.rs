//! The descriptor of a group's sends and receives on one rank.

use static_assertions::const_assert_eq;

use super::{Bank, Executor, Link};

/// Routes, and transfers, that fit in the kernel's arguments.
pub const INLINE_TRANSFERS: usize = 16;

/// How much of a transfer over lines a wave holds at a time.
pub const RUN_BYTES: u32 = 2048;

pub const ROUTE_SEND: u32 = 0;
pub const ROUTE_RECEIVE: u32 = 1;
/// Sends to the rank itself, each paired with its receive.
pub const ROUTE_LOCAL: u32 = 2;

/// One message. Channel `k` of `channels` moves tiles `k`, `k + channels` and so on.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Transfer {
    pub input: u64,
    pub output: u64,
    pub count: u64,
    pub bytes: u64,
    /// As in [`super::Task`].
    pub kind: u32,
    pub tile_bytes: u32,
    pub channels: u32,
    pub reserved: u32,
}

/// The transfers to or from one peer, which keep their order.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Route {
    pub link: Link,
    pub direction: u32,
    /// This route's range among the batch's transfers.
    pub first: u32,
    pub end: u32,
    /// The most that any of them uses.
    pub channels: u32,
}

/// Job `k` is channel `k / route_count` of route `k % route_count`. All progress together.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Batch {
    pub executor: Executor,
    /// The second is that of `second_routes` routes from `second_from` on. A quick attempt has none.
    pub banks: [Bank; 2],
    pub second_from: u32,
    pub second_routes: u32,
    pub route_count: u32,
    pub transfer_count: u32,
    /// The most that any route uses.
    pub channels: u32,
    /// With `count`, the signature of the collective that these transfers carry out.
    pub kind: u32,
    pub count: u64,
    /// The track that numbers collectives, or 0 for plain sends and receives.
    pub collectives: u64,
    /// If not 0, the routes and then the transfers lie here, and not below.
    pub staged: u64,
    pub routes: [Route; INLINE_TRANSFERS],
    pub transfers: [Transfer; INLINE_TRANSFERS],
}

const_assert_eq!(size_of::<Transfer>(), 48);
const_assert_eq!(size_of::<Route>(), 48);
const_assert_eq!(size_of::<Batch>(), 1696);
