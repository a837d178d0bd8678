// Folds words of 8 bytes, given as their halves. `add` takes the sources in order, and `finish`
// rounds.
#pragma once

#include "fp8.h"
#include "move.h"

namespace wccl {

/// For the kernels that only copy.
struct NoMath {
  static constexpr bool kFolds = false, kIsPlainSum = false, kScales = false;
  template <class Args> WCCL_DEVICE explicit NoMath(const Args&) {}
};

template <class T> class PlainSum {
  static constexpr int kCount = 8 / sizeof(T);
  /// From -0, which changes no value.
  float sums[kCount];

public:
  static constexpr bool kFolds = true, kIsPlainSum = true, kScales = false;
  WCCL_DEVICE PlainSum() {
    WCCL_UNROLL
    for (float& sum : sums) sum = -0.0f;
  }
  WCCL_DEVICE explicit PlainSum(const Work&) : PlainSum() {}

  WCCL_DEVICE void add(const u32 (&halves)[2], bool first, bool = false, u64 = 0) {
    float values[kCount];
    unpack(Number<T>{}, halves, values);
    WCCL_UNROLL
    for (int i = 0; i < kCount; i++) sums[i] = first ? values[i] : sums[i] + values[i];
  }
  WCCL_DEVICE void add(u64 word, bool first) { add({u32(word), u32(word >> 32)}, first); }

  WCCL_DEVICE void finish(u32 (&halves)[2], bool = false) const { pack(Number<T>{}, sums, halves); }
  WCCL_DEVICE u64 finish() const {
    u32 halves[2];
    finish(halves);
    return join(halves[0], halves[1]);
  }
};

/// One type, and every operator behind a wave-uniform switch.
template <class T, u32 Halves> struct TypedMath {
  using Wide = typename Number<T>::Wide;
  static constexpr bool kScales = true;
  static constexpr int kCount = 4 * Halves / sizeof(T);

  const Task& task;
  const Number<T> number;
  Wide folded[kCount] = {};

  WCCL_DEVICE void add(const u32 (&halves)[Halves], bool first, bool scaled, u64 scalar) {
    Wide values[kCount];
    unpack_natively(number, halves, values);
    if (scaled) {
      const Wide factor = number.widen(bit_cast<T>(detail::Bits<sizeof(T)>(scalar)));
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) values[i] = Prod{}(values[i], factor);
    }
    if (first) {
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) folded[i] = values[i];
      return;
    }
    with_operator(operator_of(task), [&](auto combine) WCCL_INLINED {
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) folded[i] = combine(folded[i], values[i]);
    });
  }

  WCCL_DEVICE void finish(u32 (&halves)[Halves], bool divides) {
    if (divides && detail::kIsFloat<Wide> && __builtin_popcount(task.ranks) == 1) {
      // The same bits as the quotient, far sooner.
      const Wide inverse = Wide(detail::as_float((127 - __builtin_ctz(task.ranks)) << 23));
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) folded[i] = Prod{}(folded[i], inverse);
    } else if (divides) {
      WCCL_UNROLL
      for (int i = 0; i < kCount; i++) folded[i] = divide(folded[i], task.ranks);
    }
    pack_natively(number, folded, halves);
  }
};

/// One word of every type, behind another switch.
class AnyMath {
  const Task& task;
  /// The bits of a `TypedMath::folded`.
  u32 state[8] = {};

  template <class Body> WCCL_DEVICE void with_math(Body body) {
    with_number(type_of(task), [&](auto number) WCCL_INLINED {
      TypedMath<typename decltype(number)::Element, 2> math{task, number};
      platform::copy_bytes<sizeof(math.folded)>(math.folded, state);
      body(math);
      platform::copy_bytes<sizeof(math.folded)>(state, math.folded);
    });
  }

public:
  static constexpr bool kFolds = true, kIsPlainSum = false, kScales = true;

  WCCL_DEVICE explicit AnyMath(const Work& work) : task(work.task) {}

  WCCL_DEVICE void add(const u32 (&halves)[2], bool first, bool scaled, u64 scalar) {
    with_math([&](auto& math) WCCL_INLINED { math.add(halves, first, scaled, scalar); });
  }

  WCCL_DEVICE void finish(u32 (&halves)[2], bool divides) {
    with_math([&](auto& math) WCCL_INLINED { math.finish(halves, divides); });
  }
};

/// Takes one source's words, and after the last source hands the results to `put`, with the number
/// of each destination. The bias goes round the same loop, so that the code for all types is there
/// only once.
template <class Math, u32 Halves, class LoadBias, class Put>
WCCL_DEVICE void fold_source(Math& math, const Move& move, MoveHead head, u32 source,
                             u32 (&halves)[Halves], LoadBias load_bias, Put put) {
  const u32 rounded = head.sources, biased = rounded + 1;
  WCCL_ROLLED
  for (u32 input = source;; input++) {
    const bool scaled = Math::kScales && (head.scaled >> input & 1);
    math.add(halves, input == 0 || input == rounded, scaled, scaled ? move.scalars[input] : 0);
    if (input + 1 < rounded) return;
    if (input == rounded) {
      load_bias();
      continue;
    }
    const bool divides = input != biased && (head.mode & kDivide);
    // A lone source keeps its bits.
    if (input > 0 || scaled || divides) math.finish(halves, divides);
    const u32 late = move.bias != 0 ? head.output : MAX_PORTS;
    WCCL_ROLLED
    for (u32 dest = 0; dest < head.dests; dest++)
      if ((dest == late) == (input == biased)) put(dest);
    if (input == biased || move.bias == 0) return;
  }
}

} // namespace wccl
