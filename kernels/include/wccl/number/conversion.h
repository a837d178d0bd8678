// The float operations that each platform has instructions for. All round to nearest even and keep
// subnormals.
#pragma once

#include "format.h"

namespace wccl::detail {

#if defined(__CUDA_ARCH__)

// ptxas fuses a product into a sum unless it names its rounding.
WCCL_DEVICE float rounded_product(float a, float b) {
  asm("mul.rn.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

WCCL_DEVICE double rounded_product(double a, double b) {
  asm("mul.rn.f64 %0, %0, %1;" : "+d"(a) : "d"(b));
  return a;
}

WCCL_DEVICE float widen_half(u16 bits) {
  float value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

WCCL_DEVICE u16 narrow_half(float value) {
  u16 bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
  return bits;
}

#elif defined(__AMDGCN__)

/// Hides where a value came from, so that its rounding is not fused with the next operation's.
template <class T> WCCL_DEVICE T rounded(T value) {
  asm("" : "+v"(value));
  return value;
}

template <class T> WCCL_DEVICE T rounded_product(T a, T b) { return rounded(a * b); }
WCCL_DEVICE float widen_half(u16 bits) { return bit_cast<_Float16>(bits); }
WCCL_DEVICE u16 narrow_half(float value) { return to_bits(_Float16(rounded(value))); }

#else

template <class T> WCCL_DEVICE T rounded_product(T a, T b) {
  const volatile T product = a * b;
  return product;
}

WCCL_DEVICE float widen_half(u16 bits) { return FloatFormat::half().widen(bits); }
WCCL_DEVICE u16 narrow_half(float value) { return u16(FloatFormat::half().narrow(value)); }

#endif

WCCL_DEVICE float rounded_root(float value) {
#if defined(__CUDA_ARCH__)
  asm("sqrt.rn.f32 %0, %0;" : "+f"(value));
  return value;
#else
  return __builtin_sqrtf(value);
#endif
}

WCCL_DEVICE void widen_halves(u32 word, float& low, float& high) {
#if defined(__CUDA_ARCH__)
  // Split outside, each half of a loaded word would take a register of its own.
  asm("{.reg .b16 low, high; mov.b32 {low, high}, %2; cvt.f32.f16 %0, low; cvt.f32.f16 %1, high;}"
      : "=f"(low), "=f"(high)
      : "r"(word));
#else
  low = widen_half(u16(word));
  high = widen_half(u16(word >> 16));
#endif
}

WCCL_DEVICE u32 narrow_halves(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  u32 word;
  asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#else
  return narrow_half(low) | u32(narrow_half(high)) << 16;
#endif
}

WCCL_DEVICE u32 narrow_brains(float low, float high) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  u32 word;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
  return word;
#elif defined(__AMDGCN__) && __clang_major__ >= 19
  // One instruction where the target has it.
  using Floats = float __attribute__((ext_vector_type(2)));
  using Brains = __bf16 __attribute__((ext_vector_type(2)));
  return bit_cast<u32>(__builtin_convertvector((Floats{low, high}), Brains));
#else
  return narrow_brain_in_software(low) | narrow_brain_in_software(high) << 16;
#endif
}

} // namespace wccl::detail
