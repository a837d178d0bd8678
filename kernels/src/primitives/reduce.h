// One pass of a reduction. A block folds every `chunks`-th tile of a line. With one chunk it writes
// the results; with more it writes accumulators, as a smaller matrix for the next pass.
#pragma once

#include "tile.h"

namespace wccl::primitives {

struct AnyOperator {
  u32 code;
  template <class T> WCCL_DEVICE T operator()(T a, T b) const { return combine(code, a, b); }
};

/// What one block works on.
struct Reduction {
  const ReduceLaunch& launch;
  u64 line;
  u32 chunk;

  WCCL_DEVICE explicit Reduction(const ReduceLaunch& launch)
      : launch(launch), line(launch.first_line + block_id() % launch.lines),
        chunk(block_id() / launch.lines) {}

  WCCL_DEVICE void read(Tile& tile, u64 step) const {
    const Window window(launch.tiling, line, step);
    tile.read(Area(window, launch.tiling.input, launch.tiling.pitch), launch.padding);
  }

  template <class T> WCCL_DEVICE auto identity(const Number<T>& number) const {
    return number.widen(from_word<T>(launch.padding));
  }

  /// Combines a thread's fold of one tile into the bits of its fold of the tiles before.
  template <class Wide> WCCL_DEVICE void accumulate(u64& word, u64 step, Wide value) const {
    if (step != chunk) value = combine(launch.op, from_word<Wide>(word), value);
    word = detail::to_bits(value);
  }

  /// Rounds an accumulator's bits to the output's type.
  WCCL_DEVICE void write(u64 index, u64 word) const {
    with_number(launch.output_type, [&](auto number) {
      const auto value = number.narrow(from_word<typename decltype(number)::Wide>(word));
      store(launch.output + index * sizeof(value), value);
    });
  }
};

WCCL_DEVICE void reduce_rows(const ReduceLaunch& launch) {
  WCCL_SHARED Tile tile;
  const Reduction reduction(launch);
  const RowShares shares(launch.tiling.row_shift);
  const auto offset = [](u32 index) { return (thread_id() * kShare + index) * 16; };
  u64 folded = 0;
  for (u64 step = reduction.chunk; step < launch.steps; step += launch.chunks) {
    reduction.read(tile, step);
    with_number(launch.tiling.data_type, [&](auto number) {
      auto sum = reduction.identity(number);
#pragma unroll 1
      for (u32 index = 0; index < kShare; ++index) {
        decltype(sum) values[16 / sizeof(number.narrow(sum))];
        unpack(number, Vector(tile.at<Vector>(offset(index))).words, values);
        with_operator(launch.op, [&](auto op) {
          WCCL_UNROLL
          for (const auto value : values) sum = op(sum, value);
        });
        // A row that ends within a share leaves its result in place of its last vector.
        if (shares.ends_row(index) && index < kShare - 1) {
          tile.at<u64>(offset(index)) = detail::to_bits(sum);
          sum = reduction.identity(number);
        }
      }
      reduction.accumulate(folded, step, sum);
    });
    block_sync();
  }
  with_number(launch.tiling.data_type, [&](auto number) {
    using Wide = typename decltype(number)::Wide;
    const Wide own = from_word<Wide>(folded);
    const AnyOperator op{launch.op};
    folded = detail::to_bits(BlockReduce<Wide, kThreads>::reduce(own, op, shares.team));
  });
  if (thread_id() & (shares.team - 1)) return;
  const u64 first_row = Window(launch.tiling, reduction.line, 0).first_row;
#pragma unroll 1
  for (u32 index = shares.run - 1; index < kShare; index += shares.run) {
    const u64 row = first_row + (offset(index) >> launch.tiling.row_shift);
    const u64 result = index < kShare - 1 ? tile.at<u64>(offset(index)) : folded;
    if (row < launch.tiling.rows) reduction.write(row * launch.chunks + reduction.chunk, result);
  }
}

WCCL_DEVICE void reduce_columns(const ReduceLaunch& launch) {
  WCCL_SHARED Tile tile;
  WCCL_SHARED u64 folded[kThreads];
  const Reduction reduction(launch);
  for (u64 step = reduction.chunk; step < launch.steps; step += launch.chunks) {
    reduction.read(tile, step);
    with_number(launch.tiling.data_type, [&](auto number) {
      using Element = typename decltype(number)::Element;
      const ColumnShare<Element> share(launch.tiling.row_shift);
      auto sum = reduction.identity(number);
      with_operator(launch.op, [&](auto op) {
#pragma unroll 1
        for (u32 row = 0; row < share.kRows; ++row)
          sum = op(sum, number.widen(tile.at<Element>(share.offset(row))));
      });
      reduction.accumulate(folded[thread_id()], step, sum);
    });
    block_sync();
  }
  u64 column = 0, columns = 0, result = 0;
  with_number(launch.tiling.data_type, [&](auto number) {
    using Element = typename decltype(number)::Element;
    using Wide = typename decltype(number)::Wide;
    const ColumnShare<Element> share(launch.tiling.row_shift);
    if (share.part > 0) return;
    Wide value = from_word<Wide>(folded[share.column]);
#pragma unroll 1
    for (u32 at = share.column + share.columns; at < kThreads; at += share.columns)
      value = combine(launch.op, value, from_word<Wide>(folded[at]));
    column = reduction.line * share.columns + share.column;
    columns = launch.tiling.row_bytes / sizeof(Element);
    result = detail::to_bits(value);
  });
  if (column < columns) reduction.write(reduction.chunk * columns + column, result);
}

} // namespace wccl::primitives
