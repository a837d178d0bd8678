// Arithmetic that the scalar and the vector unit share.
#pragma once

#include "instruction.h"

#include <bit>
#include <limits>

namespace amdgpu {

/// `width` bits from `offset` on, extended as `T` says.
template <class T> T bit_field(T value, unsigned offset, unsigned width) {
  constexpr unsigned kBits = 8 * sizeof(T);
  if (width == 0) return 0;
  const unsigned unused = width < kBits ? kBits - width : 0;
  return T(std::make_unsigned_t<T>(value >> offset) << unused) >> unused;
}

/// Both give -1 for 0.
template <class T> u32 trailing_zeros(T value) { return value ? std::countr_zero(value) : -1; }
template <class T> u32 leading_zeros(T value) { return value ? std::countl_zero(value) : -1; }

/// Rounds towards zero and saturates. NaN gives 0.
template <class Integer, class Float> Integer to_integer(Float value) {
  using Limits = std::numeric_limits<Integer>;
  if (value != value) return 0;
  if (value >= Float(Limits::max())) return Limits::max();
  return value <= Float(Limits::min()) ? Limits::min() : Integer(value);
}

inline f32 flushed(f32 x) {
  return __builtin_fabsf(x) < std::numeric_limits<f32>::min() ? __builtin_copysignf(0, x) : x;
}

/// The unit is good to one place, and this rounds correctly. It knows no denormals.
inline f32 reciprocal(f32 value) { return flushed(1 / flushed(value)); }

/// From the same unit. This one rounds down, so that code which needs the last place must mend it.
inline f32 square_root(f32 value) {
  const f32 root = __builtin_sqrtf(flushed(value));
  return f64(root) * root > value ? __builtin_nextafterf(root, 0) : root;
}

inline f32 power_of_two(f32 value) { return flushed(__builtin_exp2f(value)); }

/// Calls `both(name, the name of its opposite, holds)`.
template <class T, class Both> void for_each_float_comparison(Both both) {
  both("eq", "neq", [](T x, T y) { return x == y; });
  both("lt", "nlt", [](T x, T y) { return x < y; });
  both("le", "nle", [](T x, T y) { return x <= y; });
  both("gt", "ngt", [](T x, T y) { return x > y; });
  both("ge", "nge", [](T x, T y) { return x >= y; });
  both("lg", "nlg", [](T x, T y) { return x < y || x > y; });
  both("o", "u", [](T x, T y) { return x == x && y == y; });
}

} // namespace amdgpu
