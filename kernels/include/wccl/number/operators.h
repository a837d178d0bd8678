// The four ways to combine two values.
#pragma once

#include "conversion.h"

namespace wccl {
namespace detail {

template <class T> constexpr bool kIsFloat = T(0.5) != T(0);
template <class T> constexpr bool kIsSigned = T(-1) < T(1);

/// The unsigned type that `T`'s arithmetic wraps in.
template <class T> using Wrapping = Bits<(sizeof(T) < 4 ? 4 : sizeof(T))>;

template <class T> WCCL_DEVICE T quiet_nan() { return T(as_float(0x7fc00000)); }

template <class T> WCCL_DEVICE T largest_integer() {
  return T(~u64(0) >> (64 - 8 * sizeof(T) + kIsSigned<T>));
}

} // namespace detail

// The operators. Each has `identity<T>()`, which changes no value, and takes the earlier value
// first.

/// Integers wrap.
struct Sum {
  /// For floats this is -0, since +0 would turn -0 into +0.
  template <class T> WCCL_DEVICE static T identity() { return T(-T(0)); }
  template <class T> WCCL_DEVICE T operator()(T a, T b) const {
    if constexpr (detail::kIsFloat<T>)
      return a + b;
    else
      return T(detail::Wrapping<T>(a) + detail::Wrapping<T>(b));
  }
};

/// Integers wrap. A float product is rounded, never fused with a later sum.
struct Prod {
  template <class T> WCCL_DEVICE static T identity() { return T(1); }
  template <class T> WCCL_DEVICE T operator()(T a, T b) const {
    if constexpr (detail::kIsFloat<T>)
      return detail::rounded_product(a, b);
    else
      return T(detail::Wrapping<T>(a) * detail::Wrapping<T>(b));
  }
};

/// -0 is below +0, and the result is NaN only if both values are.
struct Min {
  template <class T> WCCL_DEVICE static T identity() {
    if constexpr (detail::kIsFloat<T>)
      return detail::quiet_nan<T>();
    else
      return detail::largest_integer<T>();
  }
  template <class T> WCCL_DEVICE T operator()(T a, T b) const {
    if constexpr (detail::kIsFloat<T>) {
      const T either_sign = bit_cast<T>(detail::to_bits(a) | detail::to_bits(b));
      return a == b ? either_sign : a < b || b != b ? a : b;
    } else {
      return a < b ? a : b;
    }
  }
};

/// +0 is above -0, and the result is NaN only if both values are.
struct Max {
  template <class T> WCCL_DEVICE static T identity() {
    if constexpr (detail::kIsFloat<T>)
      return detail::quiet_nan<T>();
    else
      return T(~detail::largest_integer<T>());
  }
  template <class T> WCCL_DEVICE T operator()(T a, T b) const {
    if constexpr (detail::kIsFloat<T>) {
      const T both_signs = bit_cast<T>(detail::to_bits(a) & detail::to_bits(b));
      return a == b ? both_signs : a > b || b != b ? a : b;
    } else {
      return a > b ? a : b;
    }
  }
};

} // namespace wccl
