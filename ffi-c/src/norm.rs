//! The arguments of a fused norm.

use std::ffi::c_void;

use wccl::{Call, Result};
use wccl_boundary::argument::{growing, null};

/// Start from WCCL_NORM_INIT. Later versions add fields at the end.
#[derive(Default)]
#[repr(C)]
pub struct wccl_norm {
    /// sizeof(wccl_norm) where the caller was compiled.
    pub size: usize,
    /// `width` elements of the call's type.
    pub weight: *const c_void,
    /// Added to the mean of a row's squares. It starts as 1e-6.
    pub epsilon: f32,
    /// Added to each weight: 1 for Gemma.
    pub weight_offset: f32,
    /// Unless NULL, it gets a scale for each row, and the output is fp8: e4m3, or on gfx942 its
    /// FNUZ form.
    pub scales: *mut f32,
}

/// The size of the first version, which every caller has at least.
const FIRST_SIZE: usize = std::mem::offset_of!(wccl_norm, scales) + size_of::<usize>();

pub(crate) trait WithNorm: Sized {
    unsafe fn with_norm(self, norm: *const wccl_norm, width: usize) -> Result<Self>;
}

impl WithNorm for Call<'_> {
    unsafe fn with_norm(self, norm: *const wccl_norm, width: usize) -> Result<Self> {
        // SAFETY: the caller's pointer, to a struct that starts with its size and takes any bits.
        let norm = unsafe { growing("norm", norm, FIRST_SIZE) }?.ok_or_else(|| null("norm"))?;
        Ok(self.norm(norm.weight, width, norm.epsilon, norm.weight_offset).scales(norm.scales))
    }
}
