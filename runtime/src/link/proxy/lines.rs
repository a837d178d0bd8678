//! Takes the flags off lines for the wire, and puts them back.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use wccl_core::layout::{flagged, unflagged};

/// Copies the value of each line, if all of them were written in this step.
pub(super) fn strip(lines: &[AtomicU64], step: u32, values: &mut [[u8; 4]]) -> Option<()> {
    #[cfg(target_arch = "x86_64")]
    let (lines, values) = {
        let ((lines, other_lines), (values, other_values)) =
            (lines.as_chunks(), values.as_chunks_mut());
        fours::strip(lines, step, values)?;
        (other_lines, other_values)
    };
    for (value, line) in values.iter_mut().zip(lines) {
        *value = unflagged(step, line.load(Relaxed))?.to_le_bytes();
    }
    Some(())
}

/// Fills as many lines as there are values.
pub(super) fn publish(values: &[[u8; 4]], step: u32, lines: &[AtomicU64]) {
    #[cfg(target_arch = "x86_64")]
    let (values, lines) = {
        let (whole, others) = values.as_chunks();
        fours::publish(whole, step, lines.as_chunks().0);
        (others, &lines[4 * whole.len()..])
    };
    for (line, &value) in lines.iter().zip(values) {
        line.store(flagged(step, u32::from_le_bytes(value)), Relaxed);
    }
}

/// Four lines at a time. Line slots are aligned to 16 bytes, and such an access tears no word.
#[cfg(target_arch = "x86_64")]
mod fours {
    use std::{arch::x86_64::*, sync::atomic::AtomicU64};

    use wccl_core::layout::flag;

    pub fn strip(lines: &[[AtomicU64; 4]], step: u32, values: &mut [[[u8; 4]; 4]]) -> Option<()> {
        assert!(lines.as_ptr().cast::<__m128>().is_aligned());
        // SAFETY: every x86-64 has SSE2, and each access stays within its four.
        unsafe {
            let (flags, mut all) = (_mm_set1_epi32(flag(step) as i32), _mm_set1_epi32(-1));
            for (values, lines) in values.iter_mut().zip(lines) {
                let pairs = lines.as_ptr().cast::<__m128>();
                let (low, high) = (pairs.read_volatile(), pairs.add(1).read_volatile());
                _mm_storeu_ps(values.as_mut_ptr().cast(), _mm_shuffle_ps::<0x88>(low, high));
                let found = _mm_castps_si128(_mm_shuffle_ps::<0xDD>(low, high));
                all = _mm_and_si128(all, _mm_cmpeq_epi32(found, flags));
            }
            (_mm_movemask_epi8(all) == 0xFFFF).then_some(())
        }
    }

    pub fn publish(values: &[[[u8; 4]; 4]], step: u32, lines: &[[AtomicU64; 4]]) {
        assert!(lines.as_ptr().cast::<__m128i>().is_aligned());
        for (lines, values) in lines.iter().zip(values) {
            // SAFETY: as in `strip`, and atomics may be written through a shared reference.
            unsafe {
                let flags = _mm_set1_epi32(flag(step) as i32);
                let values = _mm_loadu_si128(values.as_ptr().cast());
                let pairs = lines.as_ptr().cast::<__m128i>().cast_mut();
                pairs.write_volatile(_mm_unpacklo_epi32(values, flags));
                pairs.add(1).write_volatile(_mm_unpackhi_epi32(values, flags));
            }
        }
    }
}
