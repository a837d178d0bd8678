// `unpack` and `pack`, with the instructions that a GPU has for two of the formats of fp8. They are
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

#elif defined(WCCL_FP8_IS_FNUZ)

// AMD calls e4m3 fp8, and e5m2 bf8. The same instructions mean FNUZ on some chips, OCP on others.
template <int Words>
WCCL_DEVICE void unpack_natively(const Number<Fp8>& number, const u32 (&words)[Words],
                                 float* values) {
  if (number.format.unsigned_zero != WCCL_FP8_IS_FNUZ) return unpack(number, words, values);
#define WCCL_WIDEN(convert)                                                                        \
  WCCL_UNROLL                                                                                      \
  for (int word = 0; word < Words; word++, values += 4) {                                          \
    const auto low = convert(words[word], false), high = convert(words[word], true);               \
    values[0] = low[0], values[1] = low[1], values[2] = high[0], values[3] = high[1];              \
  }
  if (number.format.mantissa == 2) {
    WCCL_WIDEN(__builtin_amdgcn_cvt_pk_f32_bf8)
  } else {
    WCCL_WIDEN(__builtin_amdgcn_cvt_pk_f32_fp8)
  }
#undef WCCL_WIDEN
}

/// The instructions round to nearest even and keep subnormals, but do not clamp. They are given
/// only finite values in range, so no mode and no choice of NaN can change a bit.
template <int Words>
WCCL_DEVICE void pack_natively(const Number<Fp8>& number, const float* values,
                               u32 (&words)[Words]) {
  bool in_software = number.format.unsigned_zero != WCCL_FP8_IS_FNUZ;
  WCCL_UNROLL
  for (int at = 0; at < 4 * Words; at += 2)
    in_software |= __builtin_isunordered(values[at], values[at + 1]);
  if (in_software) return pack(number, values, words);
  const float most = detail::as_float(number.format.normal(number.format.largest));
  const auto clamped = [&](int at) { return __builtin_amdgcn_fmed3f(values[at], most, -most); };
#define WCCL_NARROW(convert)                                                                       \
  WCCL_UNROLL                                                                                      \
  for (int at = 0; at < 4 * Words; at += 4) {                                                      \
    const u32 low = convert(clamped(at), clamped(at + 1), 0, false);                               \
    words[at / 4] = convert(clamped(at + 2), clamped(at + 3), low, true);                          \
  }
  if (number.format.mantissa == 2) {
    WCCL_NARROW(__builtin_amdgcn_cvt_pk_bf8_f32)
  } else {
    WCCL_NARROW(__builtin_amdgcn_cvt_pk_fp8_f32)
  }
#undef WCCL_NARROW
}

#endif

} // namespace wccl
