// Floats narrower than `float`, converted with integer arithmetic.
#pragma once

#include "../platform.h"

namespace wccl::detail {

/// The unsigned integer of this many bytes.
template <unsigned Size> using Bits = typename platform::Bits<Size>::Type;

template <class T> WCCL_DEVICE Bits<sizeof(T)> to_bits(T value) {
  return bit_cast<Bits<sizeof(T)>>(value);
}

WCCL_DEVICE float as_float(u32 bits) { return bit_cast<float>(bits); }

WCCL_DEVICE u32 shift_to_nearest_even(u32 bits, u32 shift) {
  return (bits + ((1u << (shift - 1)) - 1) + (bits >> shift & 1)) >> shift;
}

/// A format whose subnormals are all normal in `float`. A *code* is a value's bits without the
/// sign.
struct FloatFormat {
  u32 width, mantissa, bias;
  /// The code of the largest finite value.
  u32 largest;
  /// The code of infinity, or `kNone`. Other codes above `largest` are NaN.
  u32 infinity;
  /// Whether the bits of -0 stand for NaN instead.
  bool unsigned_zero;

  static constexpr u32 kNone = ~0u;

  WCCL_DEVICE static FloatFormat half() { return {16, 10, 15, 0x7bff, 0x7c00, false}; }

  WCCL_DEVICE static FloatFormat fp8(bool e5m2, bool fnuz) {
    const u32 largest = fnuz ? 0x7f : e5m2 ? 0x7b : 0x7e;
    return {8, 3u - e5m2, (e5m2 ? 15u : 7u) + fnuz, largest, e5m2 && !fnuz ? 0x7c : kNone, fnuz};
  }

  /// The bits in `float` of the normal value with this code.
  WCCL_DEVICE u32 normal(u32 code) const {
    return (code << (23 - mantissa)) + ((127 - bias) << 23);
  }

  /// The bits of the `float` whose last place is worth the smallest subnormal: adding it rounds to
  /// subnormals and leaves the code in the low bits.
  WCCL_DEVICE u32 anchor() const { return (127 + 24 - bias - mantissa) << 23; }

  WCCL_DEVICE float widen(u32 bits) const {
    const u32 sign = 1u << (width - 1), code = bits & (sign - 1);
    const u32 subnormal = to_bits(as_float(anchor() + code) - as_float(anchor()));
    u32 magnitude = code >> mantissa ? normal(code) : subnormal;
    if ((code > largest) | (bits == (unsigned_zero ? sign : kNone))) magnitude = 0x7fc00000;
    if (code == infinity) magnitude = 0x7f800000;
    return as_float(magnitude | (bits & sign) << (32 - width));
  }

  WCCL_DEVICE u32 narrow(float value) const {
    const u32 sign = 1u << (width - 1), limit = normal(width == 8 ? largest : infinity);
    const u32 unclamped = to_bits(value) & 0x7fffffff;
    const u32 magnitude = unclamped < limit ? unclamped : limit;
    const u32 subnormal = to_bits(as_float(magnitude) + as_float(anchor())) - anchor();
    const u32 rounded = shift_to_nearest_even(magnitude - normal(0), 23 - mantissa);
    const u32 code = magnitude < normal(1u << mantissa) ? subnormal : rounded;
    const u32 negative = unsigned_zero && code == 0 ? 0 : to_bits(value) >> (32 - width) & sign;
    return value != value ? sign - !unsigned_zero : code | negative;
  }
};

WCCL_DEVICE u32 narrow_brain_in_software(float value) {
  return value != value ? 0x7fff : shift_to_nearest_even(to_bits(value), 16);
}

} // namespace wccl::detail
