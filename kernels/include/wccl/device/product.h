// `c += a * b` on a lane's registers, with the target's matrix instructions if it has any.
#pragma once

#include "../number.h"
#include "lane_map.h"

namespace wccl::detail {

template <class T, class U> constexpr bool kIsSame = false;
template <class T> constexpr bool kIsSame<T, T> = true;

/// Two items to a word.
using Factors = u32[kItems<Operand::A> / 2];
using Sums = u32[kItems<Operand::C>];

/// Elements `k` and `k + 1` of the row of A, or column of B, that is `line` for this lane and
/// `first_line` for lane 0. All lanes want the same word, each of another lane.
template <class T>
WCCL_DEVICE Float2 pair_of(const Factors& words, u32 line, u32 first_line, u32 k) {
  if constexpr (kLaneMap == LaneMap::Mfma)
    return Number<T>::widen2(shuffle(words[k / 2 % 2], line + k / 4 * 16));
  else
    return Number<T>::widen2(shuffle(words[first_line / 8 + k / 8 * 2], line % 8 * 4 + k / 2 % 4));
}

template <class T> WCCL_DEVICE void product_by_lanes(Sums& c, const Factors& a, const Factors& b) {
  WCCL_UNROLL
  for (u32 item = 0; item < kItems<Operand::C>; ++item) {
    const Cell own = cell<Operand::C>(lane_id(), item), first = cell<Operand::C>(0, item);
    float sum = as_float(c[item]);
    WCCL_UNROLL
    for (u32 k = 0; k < 16; k += 2) {
      const Float2 left = pair_of<T>(a, own.row, first.row, k);
      const Float2 right = pair_of<T>(b, own.column, first.column, k);
      sum = sum + left.low * right.low + left.high * right.high;
    }
    c[item] = to_bits(sum);
  }
}

#if defined(__GFX11__)
#define WCCL_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32
#define WCCL_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32
#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)
#define WCCL_F16 __builtin_amdgcn_wmma_f32_16x16x16_f16_w32_gfx12
#define WCCL_BF16 __builtin_amdgcn_wmma_f32_16x16x16_bf16_w32_gfx12
#elif defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)
#define WCCL_F16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define WCCL_BF16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16bf16_1k(a, b, c, 0, 0, 0)
#elif defined(__gfx908__)
// Its bf16 instruction takes 8 terms. Any 8 will do, as long as both factors give the same ones.
#define WCCL_HALF(a, b, c) __builtin_amdgcn_mfma_f32_16x16x8bf16(a, b, c, 0, 0, 0)
#define WCCL_F16(a, b, c) __builtin_amdgcn_mfma_f32_16x16x16f16(a, b, c, 0, 0, 0)
#define WCCL_BF16(a, b, c) WCCL_HALF(a.hi, b.hi, WCCL_HALF(a.lo, b.lo, c))
#endif

#if defined(WCCL_F16)

template <class T> WCCL_DEVICE void product(Sums& c, const Factors& a, const Factors& b) {
  using Halves = _Float16 __attribute__((ext_vector_type(kItems<Operand::A>)));
  using Brains = short __attribute__((ext_vector_type(kItems<Operand::A>)));
  using Floats = float __attribute__((ext_vector_type(kItems<Operand::C>)));
  Floats sums = bit_cast<Floats>(c);
  if constexpr (kIsSame<T, F16>)
    sums = WCCL_F16(bit_cast<Halves>(a), bit_cast<Halves>(b), sums);
  else
    sums = WCCL_BF16(bit_cast<Brains>(a), bit_cast<Brains>(b), sums);
  platform::copy_bytes<sizeof sums>(c, &sums);
}

#elif defined(__CUDA_ARCH__)

#define WCCL_MMA(shape, type, factors, ...)                                                        \
  asm volatile("mma.sync.aligned." shape ".row.col.f32." type "." type ".f32 "                     \
               "{%0, %1, %2, %3}, " factors ", {%0, %1, %2, %3};"                                  \
               : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3])                                    \
               : __VA_ARGS__)
#define WCCL_16_TERMS(type)                                                                        \
  WCCL_MMA("m16n8k16", type, "{%4, %5, %6, %7}, {%8, %9}", "r"(a[0]), "r"(a[1]), "r"(a[2]),        \
           "r"(a[3]), "r"(b[half]), "r"(b[half + 2]))
#define WCCL_8_TERMS(first)                                                                        \
  WCCL_MMA("m16n8k8", "f16", "{%4, %5}, {%6}", "r"(a[first]), "r"(a[first + 1]),                   \
           "r"(b[half + first]))

template <class T> WCCL_DEVICE void product(Sums& c, const Factors& a, const Factors& b) {
  if constexpr (__CUDA_ARCH__ < 800 && kIsSame<T, Bf16>) {
    product_by_lanes<T>(c, a, b);
  } else {
    WCCL_UNROLL
    for (u32 half = 0; half < 2; ++half) {
      float d[4];
      platform::copy_bytes<sizeof d>(d, c + 4 * half);
      if constexpr (__CUDA_ARCH__ < 800) {
        WCCL_8_TERMS(0);
        WCCL_8_TERMS(2);
      } else if constexpr (kIsSame<T, F16>) {
        WCCL_16_TERMS("f16");
      } else {
        WCCL_16_TERMS("bf16");
      }
      platform::copy_bytes<sizeof d>(c + 4 * half, d);
    }
  }
}

#else

template <class T> WCCL_DEVICE void product(Sums& c, const Factors& a, const Factors& b) {
  product_by_lanes<T>(c, a, b);
}

#endif

} // namespace wccl::detail

#undef WCCL_F16
#undef WCCL_BF16
#undef WCCL_HALF
#undef WCCL_MMA
#undef WCCL_16_TERMS
#undef WCCL_8_TERMS
