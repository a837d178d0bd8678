// Copies between lines and memory that is aligned to 4 bytes, in few instructions.
#pragma once

#include "move_words.h"

namespace wccl {

/// A few rows of a tile, in a wave's registers.
class LineRun {
  static constexpr u32 kRows = RUN_BYTES / kWordRow;
  u32 halves[kRows][2] = {};
  Pair lines[kRows];
  /// Of this lane's first word in the tile.
  const u32 at, bytes;

  template <class Body> WCCL_DEVICE void each_row(Body body) const {
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++)
      if (int(row * kWordRow) < int(bytes - at)) body(row, row * kWordRow);
  }

  template <class Body> WCCL_DEVICE void each_half(Body body) const {
    WCCL_UNROLL
    for (u32 index = 0; index < 2 * kRows; index++) {
      const u32 row = index / 2, half = index % 2, offset = row * kWordRow + 4 * half;
      if (int(offset) < int(bytes - at)) body(row, half, offset);
    }
  }

public:
  WCCL_DEVICE LineRun(u32 start, u32 tile_bytes) : at(start + 8 * lane_id()), bytes(tile_bytes) {}

  WCCL_DEVICE void read(u64 tile) {
    each_half([&](u32 row, u32 half, u32 offset)
                  WCCL_INLINED { halves[row][half] = load<u32>(tile + at + offset); });
    await_loads();
  }

  WCCL_DEVICE void write(u64 tile) const {
    each_half([&](u32 row, u32 half, u32 offset)
                  WCCL_INLINED { store_through(tile + at + offset, halves[row][half]); });
  }

  WCCL_DEVICE void send(u64 slot, u32 flag) const {
    each_row([&](u32 row, u32 offset) WCCL_INLINED {
      store_line(slot + 2 * at + 2 * offset, flag, halves[row][0], halves[row][1]);
    });
  }

  /// Starts the loads of the lines.
  WCCL_DEVICE void fetch(u64 slot, u32 flag) {
    WCCL_UNROLL
    for (Pair& line : lines) line = {join(0, flag), join(0, flag)};
    each_row([&](u32 row, u32 offset)
                 WCCL_INLINED { lines[row] = load_shared<Pair>(slot + 2 * at + 2 * offset); });
  }

  /// Takes their words. Returns 0 if all of this lane's have come.
  WCCL_DEVICE u32 take(u32 flag) {
    await_loads();
    u32 missing = 0;
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++) {
      missing |= flag_errors(lines[row], flag);
      halves[row][0] = u32(lines[row].first);
      halves[row][1] = u32(lines[row].second);
    }
    return missing;
  }
};

/// A short send or receive. False if the wait for lines was given up.
WCCL_DEVICE bool copy_line_runs(Split split, End from, End to, Watch watch) {
  WCCL_ROLLED
  for (u32 start = split.wave * RUN_BYTES; start < from.bytes; start += split.waves * RUN_BYTES) {
    LineRun run(start, from.bytes);
    if (from.flag == 0) {
      run.read(from.address);
      run.send(to.address, to.flag);
      continue;
    }
    WCCL_ROLLED
    for (;;) {
      run.fetch(from.address, from.flag);
      if (!any(run.take(from.flag) != 0)) break;
      if (!watch.spin()) return false;
    }
    run.write(to.address);
  }
  return true;
}

} // namespace wccl
