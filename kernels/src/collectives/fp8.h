// `unpack` and `pack`, with the instructions that sm_90 has for the OCP formats of fp8. They are
// not in the public ones, since the primitives' kernels would then outgrow inlining and slow down.
#pragma once

#include <wccl/number.h>

namespace wccl {

template <class T, int Words>
WCCL_DEVICE void unpack_natively(const Number<T>& number, const u32 (&words)[Words],
                                 typename Number<T>::Wide* values) {
  unpack(number, words, values);
}

template <class T, int Words>
WCCL_DEVICE void pack_natively(const Number<T>& number, const typename Number<T>::Wide* values,
                               u32 (&words)[Words]) {
  pack(number, values, words);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900

template <int Words>
WCCL_DEVICE void unpack_natively(const Number<Fp8>& number, const u32 (&words)[Words],
                                 float* values) {
  if (number.format.unsigned_zero) return unpack(number, words, values);
  WCCL_UNROLL
  for (int at = 0; at < 4 * Words; at += 2) {
    const u16 bits = u16(words[at / 4] >> at % 4 * 8);
    u32 halves;
    if (number.format.mantissa == 2)
      asm("cvt.rn.f16x2.e5m2x2 %0, %1;" : "=r"(halves) : "h"(bits));
    else
      asm("cvt.rn.f16x2.e4m3x2 %0, %1;" : "=r"(halves) : "h"(bits));
    detail::widen_halves(halves, values[at], values[at + 1]);
  }
}

template <int Words>
WCCL_DEVICE void pack_natively(const Number<Fp8>& number, const float* values,
                               u32 (&words)[Words]) {
  if (number.format.unsigned_zero) return pack(number, values, words);
  WCCL_UNROLL
  for (int at = 0; at < 4 * Words; at += 2) {
    const float low = values[at], high = values[at + 1];
    u16 bits;
    if (number.format.mantissa == 2)
      asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
    else
      asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %2;" : "=h"(bits) : "f"(high), "f"(low));
    words[at / 4] = at % 4 == 0 ? bits : words[at / 4] | u32(bits) << 16;
  }
}

#endif

} // namespace wccl
