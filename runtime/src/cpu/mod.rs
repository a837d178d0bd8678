//! The loops of the CPU backend.

mod float_state;
mod fold;
mod norm;
mod simd;
#[cfg(target_arch = "x86_64")]
mod stream;

pub use float_state::StandardFloats;
pub use fold::fold;
pub use norm::norm;
pub use simd::Simd;

/// With `streams`, what is written may bypass the caches.
///
/// # Safety
/// Both ranges are valid, and do not overlap.
#[inline]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub unsafe fn copy(from: u64, to: u64, bytes: usize, streams: bool) {
    // SAFETY: the caller's promise.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        let done = if streams { stream::copy(from, to, bytes) } else { 0 };
        #[cfg(not(target_arch = "x86_64"))]
        let done = 0;
        (to as *mut u8)
            .add(done)
            .copy_from_nonoverlapping((from as *const u8).add(done), bytes - done);
    }
}

/// Starts to fetch the cache line at any `address`, as its only holder if `writing`.
#[inline(always)]
#[cfg_attr(not(target_arch = "x86_64"), allow(unused_variables))]
pub fn prefetch(address: u64, writing: bool) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch changes nothing and never faults.
    unsafe {
        use std::arch::asm;
        match writing {
            true => asm!("prefetchw [{}]", in(reg) address, options(nomem, nostack)),
            false => asm!("prefetcht0 [{}]", in(reg) address, options(nomem, nostack)),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_streamed_copy_writes_its_bytes_and_no_others() {
        let source: Vec<u8> = (1..=255).collect();
        for (start, bytes) in (0..17).flat_map(|start| [0, 63, 64, 200].map(|bytes| (start, bytes)))
        {
            let (mut found, mut expected) = ([0; 256], [0; 256]);
            expected[start..][..bytes].copy_from_slice(&source[..bytes]);
            let to = found[start..].as_mut_ptr() as u64;
            // SAFETY: both arrays are long enough.
            unsafe { super::copy(source.as_ptr() as u64, to, bytes, true) };
            assert_eq!(found, expected, "{bytes} bytes at {start}");
        }
    }
}
