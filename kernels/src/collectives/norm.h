// The norm that ends a fused all-reduce. `runtime/src/cpu/norm.rs` gives the same bits.
//
// A row's squares are added in pairs of neighbours, then in neighbouring pairs of those, and so on.
// Lanes, waves and crews each take a whole branch of that tree, so their sizes change no bit.
#pragma once

#include "crew.h"
#include "math.h"
#include "ragged.h"
#include "roll.h"

namespace wccl {

enum class Rows {
  /// A quick attempt's: a vector for each lane at most, which is not quantised.
  Lean,
  /// Made of aligned vectors.
  Aligned,
  Any,
};

/// One wave's part. It takes a span of a row in batches of `Held` vectors for each lane.
template <class T, u32 Held, Rows Kind> class RowNorm {
  static constexpr bool kIsLean = Kind == Rows::Lean, kIsRagged = Kind == Rows::Any;
  static constexpr u32 kCount = 16 / sizeof(T), kBatch = Held * kVectorRow;
  using Batch = Pair[Held];

  struct Values {
    float at[kCount];

    WCCL_DEVICE explicit Values(Pair vector) {
      u32 words[4];
      platform::copy_bytes<16>(words, &vector);
      unpack(Number<T>{}, words, at);
    }
    WCCL_DEVICE Pair rounded() const {
      u32 words[4];
      pack(Number<T>{}, at, words);
      return bit_cast<Pair>(words);
    }
  };

  /// It passes over NaN.
  struct Larger {
    WCCL_DEVICE float operator()(float a, float b) const { return a < b ? b : a; }
  };

  const Work& work;
  const Norm& norm = work.norm;
  Crew crew;
  const u32 row_bytes = norm.width * sizeof(T), start, end;
  /// Where the row starts in a buffer, and the batch at hand in the row.
  u64 row = 0;
  u32 at = start;
  Batch values, terms, weights;

  WCCL_DEVICE bool is_last() const { return kIsLean || at + kBatch >= end; }
  WCCL_DEVICE u32 offset(u32 index) const { return at + index * kVectorRow + 16 * lane_id(); }
  WCCL_DEVICE u32 bytes(u32 index) const {
    const u32 left = end - lesser(offset(index), end);
    return kIsRagged ? lesser(left, 16u) : left != 0 ? 16 : 0;
  }

  /// Calls `body` for the vectors that any lane has.
  template <class Body> WCCL_DEVICE void each_vector(Body body) const {
    WCCL_UNROLL
    for (u32 index = 0; index < Held; index++) {
      if (index > 0 && at + index * kVectorRow >= end) break;
      body(index);
    }
  }

  /// What lies past the span reads as zeros.
  WCCL_DEVICE void fetch(Batch& batch, u64 from) const {
    WCCL_UNROLL
    for (u32 index = 0; index < Held; index++)
      batch[index] = load_vector<kIsRagged>(from + offset(index), bytes(index));
  }

  WCCL_DEVICE void put(u64 to, const Batch& batch) const {
    WCCL_UNROLL
    for (u32 index = 0; index < Held; index++)
      store_vector<kIsRagged>(to + offset(index), batch[index], bytes(index));
  }

  WCCL_DEVICE void add(Batch& sums, const Batch& added) const {
    each_vector([&](u32 index)
                    WCCL_INLINED { sums[index] = PlainSum<T>::of(sums[index], added[index]); });
  }

  template <u32 Count> WCCL_DEVICE static float tree(const float* leaves) {
    if constexpr (Count == 1)
      return leaves[0];
    else
      return tree<Count / 2>(leaves) + tree<Count / 2>(leaves + Count / 2);
  }

  WCCL_DEVICE float squares_of(const Batch& batch) const {
    float sums[Held] = {};
    each_vector([&](u32 index) WCCL_INLINED {
      Values squares(batch[index]);
      WCCL_UNROLL
      for (float& value : squares.at) value = Prod{}(value, value);
      sums[index] = tree<kCount>(squares.at);
    });
    WCCL_UNROLL
    for (float& sum : sums) sum = warp_reduce(sum);
    return tree<Held>(sums);
  }

  WCCL_DEVICE void fetch_operands(u64 weights_at) {
    WCCL_UNROLL
    for (Pair& term : terms) term = {};
    if (norm.residual != 0) fetch(terms, norm.residual + row);
    if (kIsLean || weights_at != 0) return fetch(weights, weights_at);
    // Or the last row's would be kept alive.
    WCCL_UNROLL
    for (Pair& weight : weights) weight = {};
  }

  /// Where the values wait that are not held.
  WCCL_DEVICE u64 kept() const { return norm.residual != 0 ? norm.residual : work.task.output; }

  /// Adds the residual to the span, and returns its sum of squares. It ends with the last batch.
  WCCL_DEVICE float add_residual(u64 peer) {
    // Lane `n` has the sum of the last whole run of two to the `n` batches.
    float runs = 0;
    at = start;
    WCCL_ROLLED
    for (u32 done = 0;; done++, at += kBatch) {
      if constexpr (!kIsLean) {
        fetch(values, (peer != 0 ? work.task.input : work.task.output) + row);
        // Until the weights are due, the peer's values take their registers.
        fetch_operands(peer != 0 ? peer + row : 0);
      }
      await_loads();
      if (peer != 0) add(values, weights);
      if (norm.residual != 0) add(values, terms);
      if (!kIsLean && is_last()) fetch(weights, norm.weight);
      if (norm.residual != 0 || (peer != 0 && !is_last())) put(kept() + row, values);
      float sum = squares_of(values);
      WCCL_ROLLED
      for (u32 levels = is_last() ? done : done & ~(done + 1); levels != 0; levels &= levels - 1)
        sum = shuffle(runs, __builtin_ctz(levels)) + sum;
      if (is_last()) return sum;
      if (lane_id() == u32(__builtin_ctz(~done))) runs = sum;
    }
  }

  /// Writes the span to the task's output, from its last batch to its first.
  WCCL_DEVICE void scale(float inverse) {
    const float weight_offset = bit_cast<float>(norm.weight_offset);
    WCCL_ROLLED
    for (;;) {
      each_vector([&](u32 index) WCCL_INLINED {
        Values normed(values[index]), weight(weights[index]);
        WCCL_UNROLL
        for (u32 i = 0; i < kCount; i++)
          normed.at[i] = Prod{}(Prod{}(normed.at[i], inverse), weight_offset + weight.at[i]);
        values[index] = normed.rounded();
      });
      put(work.task.output + row, values);
      if (kIsLean || at == start) return;
      at -= kBatch;
      fetch(values, kept() + row);
      fetch(weights, norm.weight);
    }
  }

  /// Goes through the span in the task's output twice: for the largest value, and to write fp8.
  /// One vector's code is long, so a batch passes through its first place.
  WCCL_DEVICE bool quantise(u64 index) {
    const Number<Fp8> fp8(false, norm.is_fnuz);
    const float most = norm.is_fnuz ? 224 : 448,
                least = norm.is_fnuz ? 1.f / 224 / 512 : 1.f / 448 / 512;
    float largest = 0, scale = 0;
    WCCL_ROLLED
    for (bool writes = false;; writes = true) {
      WCCL_ROLLED
      for (at = start; at < end;) {
        Batch batch;
        fetch(batch, work.task.output + row);
        WCCL_ROLLED
        for (u32 left = Held; left > 0 && at < end; left--, at += kVectorRow) {
          Values normed(batch[0]);
          WCCL_UNROLL
          for (u32 i = 1; i < Held; i++) batch[i - 1] = batch[i];
          WCCL_UNROLL
          for (float value : normed.at) largest = Larger{}(largest, __builtin_fabsf(value));
          if (!writes) continue;
          WCCL_UNROLL
          for (float& value : normed.at) value /= scale;
          u32 words[kCount / 4];
          pack_natively(fp8, normed.at, words);
          store_vector<kIsRagged, detail::Bits<kCount>>(
              norm.quantised + (row + offset(0)) / sizeof(T),
              {bit_cast<detail::Bits<kCount>>(words), 0}, bytes(0) / sizeof(T));
        }
      }
      if (writes) return true;
      largest = warp_reduce(largest, Larger{});
      if (!crew.fold(largest, 1, Larger{})) return false;
      scale = Larger{}(least, largest / most);
      if (crew.member == 0 && lane_id() == 0) store(norm.scales + 4 * index, scale);
    }
  }

  WCCL_DEVICE bool norm_row(float squares) {
    if (!crew.fold(squares, 0, Sum{})) return false;
    const float mean = squares / float(norm.width) + bit_cast<float>(norm.epsilon);
    scale(1 / detail::rounded_root(mean));
    return true;
  }

public:
  WCCL_DEVICE RowNorm(const Work& work, u32 wave, Crews crews, Watch watch)
      : work(work), crew(work, wave, crews.size, watch), start(crew.member * crews.span),
        end(lesser(start + crews.span, row_bytes)) {}

  /// A lean one starts its loads while its sums are on their way.
  WCCL_DEVICE void prepare() {
    row = crew.number * u64(row_bytes);
    fetch_operands(norm.weight);
  }

  /// Leaves its sums in the task's output, to be normed from there.
  WCCL_DEVICE void leave(Pair sums) const {
    store_vector<kIsRagged>(work.task.output + row + offset(0), sums, bytes(0));
    wave_sync();
  }

  /// False after a failure.
  WCCL_DEVICE bool finish(Pair sums) {
    values[0] = bytes(0) != 0 ? sums : Pair{};
    return norm_row(add_residual(0));
  }

  /// For one of the launch's `waves`. The sums are in the task's output, or else they are those of
  /// its input and the `peer`'s, and `has_read` comes after the last of that. False after a
  /// failure.
  template <class HasRead> WCCL_DEVICE bool run(u32 waves, u64 peer, HasRead has_read) {
    WCCL_ROLLED
    for (u64 index = crew.number; index < norm.rows; index += waves) {
      row = index * row_bytes;
      const float squares = add_residual(peer);
      if (peer != 0 && index + waves >= norm.rows) has_read();
      if (!norm_row(squares) || (norm.scales != 0 && !quantise(index))) return false;
    }
    return true;
  }
  WCCL_DEVICE bool run(u32 waves) {
    return run(waves, 0, [] {});
  }
};

/// With longer batches, the longer code costs more than the further loads in flight gain.
template <class T> using AlignedNorm = RowNorm<T, 128 / kWave, Rows::Aligned>;

/// The norm of a general kernel. One that has all arithmetic takes any rows of any type.
template <class Math, class HasRead>
WCCL_DEVICE bool norm_rows(const Work& work, Split split, Crews crews, const Watch& watch, u64 peer,
                           HasRead has_read) {
  if constexpr (Math::kIsPlainSum) {
    return AlignedNorm<typename Math::Element>(work, split.wave, crews, watch)
        .run(split.waves, peer, has_read);
  }
  bool normed = true;
  with_hot_number(type_of(work.task), [&](auto number) WCCL_INLINED {
    using T = typename decltype(number)::Element;
    normed = RowNorm<T, 2, Rows::Any>(work, split.wave, crews, watch).run(split.waves);
  });
  return normed;
}

} // namespace wccl
