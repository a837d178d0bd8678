//! The three widths of x86 vector register behind one interface.

use std::arch::x86_64::*;

/// A register seen as `f32` lanes.
///
/// # Safety
/// Every method needs the instructions of its width: AVX2 and F16C, or AVX-512.
pub trait Register: Copy {
    unsafe fn splat(value: f32) -> Self;
    unsafe fn add(self, other: Self) -> Self;
    unsafe fn divide(self, other: Self) -> Self;
    /// The values of a register of f16, in the order that `narrow_f16` expects.
    unsafe fn widen_f16(self) -> [Self; 2];
    unsafe fn narrow_f16(values: [Self; 2]) -> Self;
    /// The even and the odd values of a register of bf16, which spares any shuffle.
    unsafe fn widen_bf16(self) -> [Self; 2];
    unsafe fn narrow_bf16(values: [Self; 2]) -> Self;
}

const NEAREST: i32 = _MM_FROUND_TO_NEAREST_INT;
const UPPER_HALF: i32 = !0xffff;

macro_rules! register {
    ($type:ty: $splat:ident $add:ident $divide:ident $to_bits:ident $from_bits:ident
     $splat_bits:ident $add_bits:ident $and:ident $or:ident $left:ident $right:ident,
     |$packed:ident| $widen_f16:expr, |$low:ident, $high:ident| $narrow_f16:expr,
     |$value:ident, $bits:ident| $keep_nan:expr) => {
        // Each `unsafe` below rests on the trait's one condition.
        #[allow(clippy::undocumented_unsafe_blocks)]
        impl Register for $type {
            #[inline(always)]
            unsafe fn splat(value: f32) -> Self {
                unsafe { $splat(value) }
            }
            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                unsafe { $add(self, other) }
            }
            #[inline(always)]
            unsafe fn divide(self, other: Self) -> Self {
                unsafe { $divide(self, other) }
            }
            #[inline(always)]
            unsafe fn widen_f16(self) -> [Self; 2] {
                let $packed = unsafe { $to_bits(self) };
                unsafe { $widen_f16 }
            }
            #[inline(always)]
            unsafe fn narrow_f16([$low, $high]: [Self; 2]) -> Self {
                unsafe { $from_bits($narrow_f16) }
            }
            #[inline(always)]
            unsafe fn widen_bf16(self) -> [Self; 2] {
                unsafe {
                    let bits = $to_bits(self);
                    [$from_bits($left::<16>(bits)), $from_bits($and(bits, $splat_bits(UPPER_HALF)))]
                }
            }
            #[inline(always)]
            unsafe fn narrow_bf16([even, odd]: [Self; 2]) -> Self {
                /// Leaves the nearest bf16 in the upper half of each lane.
                #[inline(always)]
                unsafe fn round($value: $type) -> $type {
                    unsafe {
                        let exact = $to_bits($value);
                        let tie_breaker = $and($right::<16>(exact), $splat_bits(1));
                        let $bits = $add_bits($add_bits(exact, $splat_bits(0x7fff)), tie_breaker);
                        $keep_nan
                    }
                }
                unsafe {
                    let odd = $and($to_bits(round(odd)), $splat_bits(UPPER_HALF));
                    $from_bits($or($right::<16>($to_bits(round(even))), odd))
                }
            }
        }
    };
}

register!(__m128: _mm_set1_ps _mm_add_ps _mm_div_ps _mm_castps_si128 _mm_castsi128_ps
    _mm_set1_epi32 _mm_add_epi32 _mm_and_si128 _mm_or_si128 _mm_slli_epi32 _mm_srli_epi32,
    |packed| [_mm_cvtph_ps(packed), _mm_cvtph_ps(_mm_unpackhi_epi64(packed, packed))],
    |low, high| _mm_unpacklo_epi64(_mm_cvtps_ph::<NEAREST>(low), _mm_cvtps_ph::<NEAREST>(high)),
    |value, bits| _mm_or_ps(_mm_castsi128_ps(bits), _mm_cmpunord_ps(value, value)));

register!(__m256: _mm256_set1_ps _mm256_add_ps _mm256_div_ps _mm256_castps_si256
    _mm256_castsi256_ps _mm256_set1_epi32 _mm256_add_epi32 _mm256_and_si256 _mm256_or_si256
    _mm256_slli_epi32 _mm256_srli_epi32,
    |packed| [
        _mm256_cvtph_ps(_mm256_castsi256_si128(packed)),
        _mm256_cvtph_ps(_mm256_extracti128_si256::<1>(packed)),
    ],
    |low, high| _mm256_set_m128i(_mm256_cvtps_ph::<NEAREST>(high), _mm256_cvtps_ph::<NEAREST>(low)),
    |value, bits| _mm256_or_ps(_mm256_castsi256_ps(bits), _mm256_cmp_ps::<_CMP_UNORD_Q>(value, value)));

register!(__m512: _mm512_set1_ps _mm512_add_ps _mm512_div_ps _mm512_castps_si512
_mm512_castsi512_ps _mm512_set1_epi32 _mm512_add_epi32 _mm512_and_si512 _mm512_or_si512
_mm512_slli_epi32 _mm512_srli_epi32,
|packed| [
    _mm512_cvtph_ps(_mm512_castsi512_si256(packed)),
    _mm512_cvtph_ps(_mm512_extracti64x4_epi64::<1>(packed)),
],
|low, high| _mm512_inserti64x4::<1>(
    _mm512_castsi256_si512(_mm512_cvtps_ph::<NEAREST>(low)),
    _mm512_cvtps_ph::<NEAREST>(high),
),
|value, bits| {
    let is_nan = _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(value, value);
    _mm512_castsi512_ps(_mm512_mask_set1_epi32(bits, is_nan, -1))
});
