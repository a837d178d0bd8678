// A rectangle of a matrix, staged as bytes in shared memory.
//
// Moving it is the same code for every type, axis and alignment, and is always coalesced. The
// arithmetic then works on shared memory in short loops, which keeps the module small.
#pragma once

#include "../descriptor.h"
#include "memory.h"
#include <wccl/device/block.h>
#include <wccl/number.h>

namespace wccl::primitives {

constexpr u32 kThreads = TILE_THREADS;
constexpr u32 kTileBytes = TILE_BYTES_TIMES_WAVE / kWave;
/// Vectors in each thread's share.
constexpr u32 kShare = kTileBytes / 16 / kThreads;

/// Where a tile starts in its matrix, and how much of it the matrix covers.
struct Window {
  u64 first_row, first_byte;
  u32 rows, row_bytes;
  u32 row_shift;

  WCCL_DEVICE Window(const Tiling& tiling, u64 line, u64 step) : row_shift(tiling.row_shift) {
    const u32 width = 1u << row_shift, height = width < kTileBytes ? kTileBytes >> row_shift : 1;
    first_row = (tiling.along_rows ? line : step) * height;
    first_byte = (tiling.along_rows ? step : line) << row_shift;
    const u64 rows_left = tiling.rows - first_row, bytes_left = tiling.row_bytes - first_byte;
    rows = rows_left < height ? u32(rows_left) : height;
    row_bytes = bytes_left < width ? u32(bytes_left) : width;
  }
};

/// One window's bytes in global memory.
struct Area {
  const Window& window;
  u64 start, pitch;

  WCCL_DEVICE Area(const Window& window, u64 matrix, u64 pitch)
      : window(window), start(matrix + window.first_row * pitch + window.first_byte), pitch(pitch) {
  }

  WCCL_DEVICE u32 row(u32 offset) const { return offset >> window.row_shift; }
  WCCL_DEVICE u32 byte(u32 offset) const { return offset & ((1u << window.row_shift) - 1); }
  WCCL_DEVICE u64 address(u32 offset) const { return start + row(offset) * pitch + byte(offset); }
  WCCL_DEVICE bool covers(u32 offset) const {
    return row(offset) < window.rows && byte(offset) < window.row_bytes;
  }

  /// Calls `body` with a value of the widest type that every row is made of.
  template <class Body> WCCL_DEVICE void with_unit(Body body) const {
    const u32 bits = u32(start) | u32(pitch) | window.row_bytes;
    if (bits % 16 == 0) return body(Vector{});
    if (bits % 4 == 0) return body(u32{});
    if (bits % 2 == 0) return body(u16{});
    body(u8{});
  }
};

struct Tile {
  Vector vectors[kTileBytes / 16];

  /// Vectors are permuted so that neighbouring threads' shares start in different banks.
  template <class T> WCCL_DEVICE T& at(u32 offset) {
    return *reinterpret_cast<T*>(reinterpret_cast<u8*>(vectors) + (offset ^ (offset >> 3 & 0x70)));
  }

  /// Reads an area, and repeats `padding` over the rest of the tile.
  WCCL_DEVICE void read(const Area& area, u64 padding) {
    area.with_unit([&](auto unit) { read_as<decltype(unit)>(area, padding); });
    block_sync();
  }

  WCCL_DEVICE void write(const Area& area) {
    block_sync();
    area.with_unit([&](auto unit) {
      using Unit = decltype(unit);
#pragma unroll 2
      for (u32 round = 0; round < kTileBytes / sizeof(Unit) / kThreads; ++round) {
        const u32 offset = (round * kThreads + thread_id()) * sizeof(Unit);
        if (area.covers(offset)) store(area.address(offset), at<Unit>(offset));
      }
    });
  }

private:
  template <class Unit> WCCL_DEVICE static Unit repeated(u64 padding, u32 offset) {
    if constexpr (sizeof(Unit) == 16)
      return bit_cast<Unit>(Pair{padding, padding});
    else
      return Unit(padding >> offset % 8 * 8);
  }

  template <class Unit> WCCL_DEVICE void read_as(const Area& area, u64 padding) {
    constexpr u32 kRound = kThreads * sizeof(Unit);
    const u32 own = opaque(thread_id()) * sizeof(Unit);
    if constexpr (kCopiesAhead && sizeof(Unit) >= 4) {
#pragma unroll 2
      for (u32 round = 0; round < kTileBytes / kRound; ++round) {
        const u32 offset = round * kRound + own;
        if (area.covers(offset))
          start_copy(at<Unit>(offset), area.address(offset));
        else
          at<Unit>(offset) = repeated<Unit>(padding, own);
      }
      return finish_copies();
    }
    constexpr u32 kBatch = sizeof(Unit) == 16 ? kShare : 4;
#pragma unroll 1
    for (u32 batch = 0; batch < kTileBytes; batch += kBatch * kRound) {
      Unit units[kBatch];
      WCCL_UNROLL
      for (u32 round = 0; round < kBatch; ++round) {
        const u32 offset = batch + round * kRound + own;
        units[round] = repeated<Unit>(padding, own);
        if (area.covers(offset)) units[round] = load<Unit>(area.address(offset));
      }
      WCCL_UNROLL
      for (u32 round = 0; round < kBatch; ++round)
        at<Unit>(batch + round * kRound + own) = units[round];
    }
  }
};

/// How threads share a tile when its rows are folded: each has `kShare` vectors in a row of memory.
struct RowShares {
  /// Threads on one row.
  u32 team;
  /// Vectors that a thread has of one row.
  u32 run;

  WCCL_DEVICE explicit RowShares(u32 row_shift) {
    const u32 vectors = 1u << (row_shift - 4);
    team = vectors > kShare ? vectors / kShare : 1;
    run = vectors > kShare ? kShare : vectors;
  }

  WCCL_DEVICE bool ends_row(u32 vector) const { return ((vector + 1) & (run - 1)) == 0; }
};

/// How threads share a tile when its columns are folded: each has one part of one column.
template <class Element> struct ColumnShare {
  static constexpr u32 kRows = kTileBytes / sizeof(Element) / kThreads;
  u32 row_shift, columns, column, part, parts;

  WCCL_DEVICE explicit ColumnShare(u32 row_shift) : row_shift(row_shift) {
    const u32 column_shift = row_shift - __builtin_ctz(sizeof(Element));
    columns = 1u << column_shift;
    column = thread_id() & (columns - 1);
    part = thread_id() >> column_shift;
    parts = kThreads >> column_shift;
  }

  WCCL_DEVICE u32 offset(u32 row) const {
    return ((part * kRows + row) << row_shift) + column * sizeof(Element);
  }
};

/// One accumulator of any type, as bits.
template <class Wide> WCCL_DEVICE Wide from_word(u64 word) {
  return bit_cast<Wide>(detail::Bits<sizeof(Wide)>(word));
}

} // namespace wccl::primitives
