// Folds words of 8 bytes, given as their halves. `add` takes the sources in order, and `finish`
// rounds.
#pragma once

#include "epilogue.h"
#include "fp8.h"
#include "move.h"

namespace wccl {

/// As `with_number`, for a type that is f16, bf16 or f32.
template <class Body> WCCL_DEVICE void with_hot_number(u32 code, Body body) {
  with_number(code, [&](auto number) WCCL_INLINED {
    using T = typename decltype(number)::Element;
    if constexpr (sizeof(T) == 2 || __is_same(T, float)) body(number);
  });
}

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
  using Element = T;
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

  /// An f32 has over twice the digits of these types, so two of them may also be added as they are.
  WCCL_DEVICE static u64 of(u64 one, u64 other) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
    if constexpr (sizeof(T) == 2) {
      const auto add = [](u32 a, u32 b) WCCL_INLINED {
        if (__is_same(T, Bf16)) asm("add.rn.bf16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
        if (__is_same(T, F16)) asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
        return a;
      };
      return join(add(u32(one), u32(other)), add(u32(one >> 32), u32(other >> 32)));
    }
#endif
    PlainSum sum;
    sum.add(one, true);
    sum.add(other, false);
    return sum.finish();
  }
  WCCL_DEVICE static Pair of(Pair one, Pair other) {
    return {of(one.first, other.first), of(one.second, other.second)};
  }
};

/// One type, and every operator behind a wave-uniform switch.
template <class T, u32 Halves> struct TypedMath {
  using Wide = typename Number<T>::Wide;
  static constexpr bool kIsPlainSum = false, kScales = true;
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

  /// Calls `body` with each four sums of the vectors at `offset` in a tile, and their place in a
  /// slot of `Wire::Sums`.
  template <class Body> WCCL_DEVICE void each_four_sums(u32 offset, u32 tile_bytes, Body body) {
    if constexpr (sizeof(Wide) > sizeof(T)) {
      WCCL_UNROLL
      for (u32 at = 0; at < 4 * Halves; at += 4 * sizeof(T)) {
        const u32 vector = offset + at / 16 * kVectorRow;
        if (vector + 16 <= tile_bytes)
          body(folded + at / sizeof(T), (vector + at % 16) * u32(4 / sizeof(T)));
      }
    }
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

  /// As for `TypedMath`, of one word.
  template <class Body> WCCL_DEVICE void each_four_sums(u32 offset, u32 tile_bytes, Body body) {
    const u32 at = offset << (2 - task.element_shift);
    if (offset < tile_bytes) body(state, at);
    if (offset < tile_bytes && task.element_shift == 0) body(state + 4, at + 16);
  }
};

/// Takes one source's words, which lie at `offset` in the tile. After the last source it hands the
/// results to `put`, with the number of each destination.
template <class Math, u32 Halves, class FetchBias, class Put>
WCCL_DEVICE void fold_source(Math& math, const Move& move, MoveHead head, u32 source, u32 offset,
                             u32 (&halves)[Halves], FetchBias fetch_bias, Put put) {
  const bool scaled = Math::kScales && (head.scaled >> source & 1);
  const bool resumes = !Math::kIsPlainSum && source == 0 && head.mode & kFromSums;
  if (!resumes)
    math.add(halves, source == 0, scaled, scaled ? move.scalars[source] : 0);
  else if constexpr (!Math::kIsPlainSum)
    math.each_four_sums(offset, head.bytes, [&](auto* sums, u32 at) WCCL_INLINED {
      const Pair four = load<Pair>(move.from[0].address + at);
      platform::copy_bytes<16>(sums, &four);
    });
  if (source + 1 < head.sources) return;
  const bool divides = head.mode & kDivide, biased = move.bias != 0;
  // A lone source keeps its bits.
  if (source > 0 || scaled || divides || resumes) math.finish(halves, divides);
  // The epilogue changes the words, so its destination comes last.
  const u32 last = biased ? head.output : head.dests - 1;
  WCCL_ROLLED
  for (u32 left = head.dests, dest = last; left > 0; left--) {
    dest = dest + 1 < head.dests ? dest + 1 : 0;
    if (biased && left == 1) run_epilogue(math, halves, fetch_bias);
    if (Math::kIsPlainSum || !(head.mode & kToSums) || dest == head.output)
      put(dest);
    else if constexpr (!Math::kIsPlainSum)
      math.each_four_sums(offset, head.bytes, [&](const auto* sums, u32 at) WCCL_INLINED {
        Pair four;
        platform::copy_bytes<16>(&four, sums);
        store(move.to[dest].address + at, four);
      });
  }
}

} // namespace wccl
