// Folds 8 bytes at a time. `add` takes the sources in order, and `finish` rounds.
#pragma once

#include "team.h"
#include <wccl/number.h>

namespace wccl {

/// For the kernels that only copy.
struct NoMath {
  static constexpr bool kFolds = false, kVectors = false, kScales = false;
  template <class Args> WCCL_DEVICE explicit NoMath(const Args&) {}
};

template <class T> class PlainSum {
  static constexpr int kCount = 8 / sizeof(T);
  /// From -0, which changes no value.
  float sums[kCount];

public:
  static constexpr bool kFolds = true, kVectors = true, kScales = false;
  WCCL_DEVICE PlainSum() {
    WCCL_UNROLL
    for (float& sum : sums) sum = -0.0f;
  }
  WCCL_DEVICE explicit PlainSum(const Work&) : PlainSum() {}

  WCCL_DEVICE void add(u64 word, bool first, bool = false, u64 = 0) {
    const u32 words[2] = {u32(word), u32(word >> 32)};
    float values[kCount];
    unpack(Number<T>{}, words, values);
    WCCL_UNROLL
    for (int i = 0; i < kCount; i++) sums[i] = first ? values[i] : sums[i] + values[i];
  }

  WCCL_DEVICE u64 finish(bool = false) const {
    u32 words[2];
    pack(Number<T>{}, sums, words);
    return join(words[0], words[1]);
  }
};

/// Every type and operator, behind wave-uniform switches.
class AnyMath {
  u32 type, op, ranks;
  /// The accumulators' bits: one word each, or two for the one of a 64-bit type.
  u32 state[8] = {};

  template <class Wide> WCCL_DEVICE Wide get(int i) const {
    if constexpr (sizeof(Wide) == 8)
      return bit_cast<Wide>(join(state[0], state[1]));
    else
      return bit_cast<Wide>(detail::Bits<sizeof(Wide)>(state[i]));
  }

  template <class Wide> WCCL_DEVICE void set(int i, Wide value) {
    const u64 bits = detail::to_bits(value);
    state[i] = u32(bits);
    if constexpr (sizeof(Wide) == 8) state[1] = u32(bits >> 32);
  }

  template <class T>
  WCCL_DEVICE void add(const Number<T>& number, u64 word, bool first, bool scaled, u64 scalar) {
    using Wide = typename Number<T>::Wide;
    constexpr int kCount = 8 / sizeof(T);
    const u32 words[2] = {u32(word), u32(word >> 32)};
    Wide values[kCount];
    unpack(number, words, values);
    if (scaled) {
      const Wide factor = number.widen(bit_cast<T>(detail::Bits<sizeof(T)>(scalar)));
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) values[i] = Prod{}(values[i], factor);
    }
    if (!first) {
      with_operator(op, [&](auto combine) __attribute__((always_inline)) {
        WCCL_UNROLL
        for (int i = 0; i < kCount; i++) values[i] = combine(get<Wide>(i), values[i]);
      });
    }
    WCCL_UNROLL
    for (int i = 0; i < kCount; i++) set(i, values[i]);
  }

  template <class T> WCCL_DEVICE u64 finish(const Number<T>& number, bool divides) const {
    using Wide = typename Number<T>::Wide;
    constexpr int kCount = 8 / sizeof(T);
    Wide values[kCount];
    WCCL_UNROLL
    for (int i = 0; i < kCount; i++) values[i] = get<Wide>(i);
    if (divides) {
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) values[i] = divide(values[i], ranks);
    }
    u32 words[2];
    pack(number, values, words);
    return join(words[0], words[1]);
  }

public:
  static constexpr bool kFolds = true, kVectors = false, kScales = true;

  WCCL_DEVICE explicit AnyMath(const Work& work)
      : type(work.task.what >> WHAT_TYPE_SHIFT & 15), op(work.task.what >> WHAT_OPERATOR_SHIFT & 7),
        ranks(work.task.ranks) {}

  WCCL_DEVICE void add(u64 word, bool first, bool scaled, u64 scalar) {
    with_number(type, [&](auto number) __attribute__((always_inline)) {
      add(number, word, first, scaled, scalar);
    });
  }

  WCCL_DEVICE u64 finish(bool divides) const {
    u64 word;
    with_number(type, [&](auto number)
                          __attribute__((always_inline)) { word = finish(number, divides); });
    return word;
  }
};

} // namespace wccl
