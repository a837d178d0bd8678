// Reduce and cumsum of a dense, row-major tile in shared memory, by a block of `Threads` threads.
//
// Every thread must make the call. It begins and ends with a barrier, so the tile may be written
// just before and read just after. A *line* is a row or a column, whichever is folded.
#pragma once

#include "block.h"

namespace wccl {

/// The index that runs. As in NumPy, axis 0 goes down each column and axis 1 along each row.
enum class TileAxis { Rows = 0, Columns = 1 };

enum class Direction { Forward, Reverse };

namespace detail {

template <u32 Threads, u32 Rows, u32 Columns, TileAxis Along> struct Lines : WholeWaves<Threads> {
  static_assert(Rows > 0 && Columns > 0, "wccl: the tile is empty");
  static constexpr u32 kCount = Along == TileAxis::Rows ? Columns : Rows;
  static constexpr u32 kLength = Along == TileAxis::Rows ? Rows : Columns;
  /// Neighbouring columns lie in different banks, so a thread each is best if they fill a wave.
  static constexpr bool kThreadEach = Along == TileAxis::Rows && Columns >= kWave;

  WCCL_DEVICE static u32 index(u32 line, u32 position, Direction direction = Direction::Forward) {
    if (direction == Direction::Reverse) position = kLength - 1 - position;
    return Along == TileAxis::Rows ? position * Columns + line : line * Columns + position;
  }
};

} // namespace detail

/// Writes the fold of each line to `results`, which must not overlap the tile. `op` must be
/// commutative and have an `identity<T>()`.
template <u32 Threads, u32 Rows, u32 Columns, TileAxis Along, class T, class Op = Sum>
WCCL_DEVICE void tile_reduce(const T* tile, T* results, Op op = {}) {
  using Lines = detail::Lines<Threads, Rows, Columns, Along>;
  const auto fold = [&](u32 line, u32 first, u32 stride) {
    T value = Op::template identity<T>();
    for (u32 at = first; at < Lines::kLength; at += stride)
      value = op(value, tile[Lines::index(line, at)]);
    return value;
  };
  block_sync();
  if constexpr (Lines::kCount == 1) {
    const T value = BlockReduce<T, Threads>::reduce(fold(0, thread_id(), Threads), op);
    if (thread_id() == 0) results[0] = value;
  } else if constexpr (Lines::kThreadEach) {
    for (u32 line = thread_id(); line < Columns; line += Threads) results[line] = fold(line, 0, 1);
  } else {
    for (u32 line = thread_id() / kWave; line < Lines::kCount; line += Lines::kWaves) {
      const T value = warp_reduce(fold(line, lane_id(), kWave), op);
      if (lane_id() == 0) results[line] = value;
    }
  }
  block_sync();
}

/// Replaces each line by its inclusive running sum.
template <u32 Threads, u32 Rows, u32 Columns, TileAxis Along, class T>
WCCL_DEVICE void tile_cumsum(T* tile, Direction direction = Direction::Forward) {
  using Lines = detail::Lines<Threads, Rows, Columns, Along>;
  constexpr u32 length = Lines::kLength;
  const Sum add;
  const T zero = Sum::identity<T>();
  const auto item = [&](u32 line, u32 at) -> T& { return tile[Lines::index(line, at, direction)]; };
  block_sync();
  if constexpr (Lines::kCount == 1) {
    // With an odd share, neighbouring threads start in different banks.
    constexpr u32 share = (length + Threads - 1) / Threads | 1;
    const u32 first = thread_id() * share, end = first + share < length ? first + share : length;
    T sum = zero;
    for (u32 at = first; at < end; ++at) sum = add(sum, item(0, at));
    sum = BlockScan<T, Threads>::exclusive(sum);
    for (u32 at = first; at < end; ++at) item(0, at) = sum = add(sum, item(0, at));
  } else if constexpr (Lines::kThreadEach) {
    for (u32 line = thread_id(); line < Columns; line += Threads) {
      T sum = zero;
      for (u32 at = 0; at < length; ++at) item(line, at) = sum = add(sum, item(line, at));
    }
  } else {
    for (u32 line = thread_id() / kWave; line < Lines::kCount; line += Lines::kWaves) {
      T carry = zero;
      for (u32 first = 0; first < length; first += kWave) {
        const u32 at = first + lane_id();
        const T sum = add(carry, warp_inclusive_scan(at < length ? item(line, at) : zero));
        if (at < length) item(line, at) = sum;
        carry = shuffle(sum, kWave - 1);
      }
    }
  }
  block_sync();
}

/// Replaces `Length` values by their inclusive running sum.
template <u32 Threads, u32 Length, class T>
WCCL_DEVICE void tile_cumsum(T* tile, Direction direction = Direction::Forward) {
  tile_cumsum<Threads, 1, Length, TileAxis::Columns>(tile, direction);
}

} // namespace wccl
