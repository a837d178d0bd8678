//! The arguments of a dispatch and of a combine.

use wccl::{Call, Experts, Result, Role};
use wccl_boundary::argument::{growing, null};

/// Start from WCCL_ROUTING_INIT. Later versions add fields at the end. A rank receives up to
/// ranks x `capacity` rows. A combine reads only the fields up to `handle`.
#[derive(Default)]
#[repr(C)]
pub struct wccl_routing {
    /// sizeof(wccl_routing) where the caller was compiled.
    pub size: usize,
    /// Of all ranks together, on which they lie in equal runs.
    pub experts: usize,
    /// Ids for each token.
    pub top_k: usize,
    /// The most tokens that a rank may have.
    pub capacity: usize,
    /// `top_k` experts for each token, with -1 for none.
    pub ids: *const i32,
    /// Ranks x (`capacity` + 1) numbers, which a dispatch writes and its combine reads.
    pub handle: *mut i32,
    /// Gets the rows from each rank, and then their sum.
    pub counts: *mut i32,
    /// Gets each row's ids, and -1 for the rows that stay empty.
    pub received_ids: *mut i32,
    /// A weight for each id. They are sent unless `received_weights` is NULL.
    pub weights: *const f32,
    pub received_weights: *mut f32,
    /// How many `scales` a token has. It may be 0.
    pub scales_per_token: usize,
    pub scales: *const f32,
    pub received_scales: *mut f32,
}

/// The size of the first version, which every caller has at least.
const FIRST_SIZE: usize = std::mem::offset_of!(wccl_routing, received_scales) + size_of::<usize>();

pub(crate) trait WithRouting: Sized {
    unsafe fn with_routing(self, routing: *const wccl_routing, width: usize) -> Result<Self>;
}

impl WithRouting for Call<'_> {
    unsafe fn with_routing(self, routing: *const wccl_routing, width: usize) -> Result<Self> {
        // SAFETY: the caller's pointer, to a struct that starts with its size and takes any bits.
        let given =
            unsafe { growing("routing", routing, FIRST_SIZE) }?.ok_or_else(|| null("routing"))?;
        let experts =
            Experts { count: given.experts, top_k: given.top_k, capacity: given.capacity };
        Ok(self
            .routing(experts, width, given.scales_per_token)
            .buffer_at(Role::Ids, given.ids.cast())
            .buffer_at(Role::Handle, given.handle.cast())
            .buffer_at(Role::Counts, given.counts.cast())
            .buffer_at(Role::ReceivedIds, given.received_ids.cast())
            .buffer_at(Role::TokenWeights, given.weights.cast())
            .buffer_at(Role::ReceivedWeights, given.received_weights.cast())
            .buffer_at(Role::TokenScales, given.scales.cast())
            .buffer_at(Role::ReceivedScales, given.received_scales.cast()))
    }
}
