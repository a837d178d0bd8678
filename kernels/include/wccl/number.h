// The rules for numbers: what each type accumulates in, how it rounds, and how values combine.
// `wccl_core::number` states the same rules for the host.
#pragma once

#include "common.h"
#include "number/conversion.h"
#include "number/operators.h"
#include "platform.h"

namespace wccl {

/// Any of the four fp8 formats; its `Number` says which.
struct Fp8 {
  u8 bits;
};

/// Two accumulators that came from, or go to, the halves of one word.
struct Float2 {
  float low, high;
};

/// How an `Element` becomes the `Wide` value that it is folded as, and back. `narrow` rounds to
/// nearest even.
template <class T> struct Number {
  using Element = T;
  using Wide = T;
  WCCL_DEVICE static T widen(T value) { return value; }
  WCCL_DEVICE static T narrow(T value) { return value; }
};

template <> struct Number<F16> {
  using Element = F16;
  using Wide = float;
  WCCL_DEVICE static float widen(F16 value) { return detail::widen_half(value.bits); }
  WCCL_DEVICE static F16 narrow(float value) { return {detail::narrow_half(value)}; }
  WCCL_DEVICE static Float2 widen2(u32 word) {
    Float2 two;
    detail::widen_halves(word, two.low, two.high);
    return two;
  }
  WCCL_DEVICE static u32 narrow2(float low, float high) { return detail::narrow_halves(low, high); }
};

template <> struct Number<Bf16> {
  using Element = Bf16;
  using Wide = float;
  WCCL_DEVICE static float widen(Bf16 value) { return detail::as_float(u32(value.bits) << 16); }
  WCCL_DEVICE static Bf16 narrow(float value) { return {u16(narrow2(value, 0))}; }
  WCCL_DEVICE static Float2 widen2(u32 word) {
    return {detail::as_float(word << 16), detail::as_float(word & 0xffff0000)};
  }
  WCCL_DEVICE static u32 narrow2(float low, float high) { return detail::narrow_brains(low, high); }
};

/// The format is a run-time value, so that one copy of a loop serves all four. `narrow` keeps NaN
/// and clamps everything else to the largest finite value.
template <> struct Number<Fp8> {
  using Element = Fp8;
  using Wide = float;
  detail::FloatFormat format;

  WCCL_DEVICE Number(bool e5m2, bool fnuz) : format(detail::FloatFormat::fp8(e5m2, fnuz)) {}
  WCCL_DEVICE float widen(Fp8 value) const { return format.widen(value.bits); }
  WCCL_DEVICE Fp8 narrow(float value) const { return {u8(format.narrow(value))}; }
};

/// Widens the elements packed in `words`, lowest address first.
template <class T, int Words>
WCCL_DEVICE void unpack(const Number<T>& number, const u32 (&words)[Words],
                        typename Number<T>::Wide* values) {
  WCCL_UNROLL
  for (int word = 0; word < Words; word += (sizeof(T) + 3) / 4) {
    if constexpr (sizeof(T) == 8) {
      values[word / 2] = bit_cast<T>(words[word] | u64(words[word + 1]) << 32);
    } else if constexpr (sizeof(T) == 4) {
      values[word] = bit_cast<T>(words[word]);
    } else if constexpr (sizeof(T) == 2) {
      const Float2 two = number.widen2(words[word]);
      values[2 * word] = two.low;
      values[2 * word + 1] = two.high;
    } else {
      WCCL_UNROLL
      for (int byte = 0; byte < 4; ++byte)
        values[4 * word + byte] = number.widen(bit_cast<T>(u8(words[word] >> 8 * byte)));
    }
  }
}

/// Narrows as many values as fill `words`.
template <class T, int Words>
WCCL_DEVICE void pack(const Number<T>& number, const typename Number<T>::Wide* values,
                      u32 (&words)[Words]) {
  WCCL_UNROLL
  for (int word = 0; word < Words; ++word) {
    if constexpr (sizeof(T) == 8) {
      words[word] = u32(bit_cast<u64>(values[word / 2]) >> word % 2 * 32);
    } else if constexpr (sizeof(T) == 4) {
      words[word] = bit_cast<u32>(values[word]);
    } else if constexpr (sizeof(T) == 2) {
      words[word] = number.narrow2(values[2 * word], values[2 * word + 1]);
    } else {
      words[word] = 0;
      WCCL_UNROLL
      for (int byte = 0; byte < 4; ++byte)
        words[word] |= u32(bit_cast<u8>(number.narrow(values[4 * word + byte]))) << 8 * byte;
    }
  }
}

/// The quotient by a positive count. Integers truncate.
template <class T> WCCL_DEVICE T divide(T value, u32 count) {
  if constexpr (sizeof(T) >= 4)
    return value / T(count);
  else
    return T(int(value) / int(count));
}

/// Calls `body` with the operator that has this `wccl_core::Operator` code. Avg and premultiplied
/// sum combine as `Sum`.
template <class Body> WCCL_DEVICE void with_operator(u32 code, Body&& body) {
  switch (code) {
  case 1: return body(Prod{});
  case 2: return body(Max{});
  case 3: return body(Min{});
  default: return body(Sum{});
  }
}

/// Combines two values by the operator with this code.
template <class T> WCCL_DEVICE T combine(u32 code, T a, T b) {
  return code == 1 ? Prod{}(a, b) : code == 2 ? Max{}(a, b) : code == 3 ? Min{}(a, b) : Sum{}(a, b);
}

/// Calls `body` with the `Number` of the type that has this `wccl_core::DataType` code.
template <class Body> WCCL_DEVICE void with_number(u32 code, Body&& body) {
  switch (code) {
  case 0: return body(Number<i8>{});
  case 1: return body(Number<u8>{});
  case 2: return body(Number<i32>{});
  case 3: return body(Number<u32>{});
  case 4: return body(Number<i64>{});
  case 5: return body(Number<u64>{});
  case 6: return body(Number<F16>{});
  case 7: return body(Number<float>{});
  case 8: return body(Number<double>{});
  case 9: return body(Number<Bf16>{});
  default: return body(Number<Fp8>(code % 2 == 1, code >= 12));
  }
}

} // namespace wccl
