// Copies one piece of some rows, between the rank's buffers and its peers' slots.
#pragma once

#include "../collectives/caching.h"
#include "../collectives/team.h"
#include <wccl/device/warp.h>

namespace wccl {

/// A job's part of a row on the wire.
struct Piece {
  u32 start, bytes;
};

/// Each lane's are for one rank. The picked rows of `from` become consecutive ones of `to`. An end
/// without a slot is in the rank's buffers, from that row on.
struct Rows {
  u64 from_slot, to_slot;
  u32 from_row, to_row, picks;
};

WCCL_DEVICE u32 first_rows(u32 rows) { return u32((u64(1) << rows) - 1); }

/// Lanes below `count` each name one copy of `bytes`. The whole wave makes several at a time.
template <class Unit> WCCL_DEVICE void copy_listed(u64 from, u64 to, u32 count, u32 bytes) {
  constexpr u32 kCopies = sizeof(Unit) == 1 ? 2 : 8, kRow = sizeof(Unit) * kWave,
                kRows = sizeof(Unit) == 16 ? 64 / kWave : 1;
  WCCL_ROLLED
  for (u32 first = 0; first < count; first += kCopies) {
    WCCL_ROLLED
    for (u32 start = 0; start < bytes; start += kRows * kRow) {
      const u32 at = start + sizeof(Unit) * lane_id();
      const auto has = [&](u32 copy, u32 row)
                           WCCL_INLINED { return first + copy < count && at + row * kRow < bytes; };
      Unit held[kCopies][kRows];
      WCCL_UNROLL
      for (u32 copy = 0; copy < kCopies; copy++) {
        const u64 address = broadcast(from, first + copy) + at;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++) {
          if constexpr (sizeof(Unit) == 1)
            held[copy][row] = has(copy, row) ? load<Unit>(address) : 0;
          else
            held[copy][row] = load_if<Unit>(has(copy, row), address + row * kRow);
        }
      }
      await_loads();
      WCCL_UNROLL
      for (u32 copy = 0; copy < kCopies; copy++) {
        const u64 address = broadcast(to, first + copy) + at;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++)
          if (has(copy, row)) store(address + row * kRow, held[copy][row]);
      }
      wave_sync();
    }
  }
}

WCCL_DEVICE void copy_rows(const Routed& work, Piece piece, Rows rows) {
  const u32 own_count = __builtin_popcount(rows.picks), end = warp_inclusive_scan(own_count);
  const u32 count = broadcast(end, MAX_ROUTED_RANKS - 1);
  WCCL_ROLLED
  for (u32 done = 0; done < count; done += kWave) {
    // Each lane looks for the rank of one row, and then for that row among its picks.
    const u32 index = lesser(done + lane_id(), count - 1);
    u32 rank = 0;
    WCCL_UNROLL
    for (u32 half = MAX_ROUTED_RANKS / 2; half > 0; half /= 2)
      rank += shuffle(end, rank + half - 1) <= index ? half : 0;
    const Rows theirs = shuffle(rows, rank);
    const u32 place = index - shuffle(end - own_count, rank);
    u32 picked = 0;
    WCCL_UNROLL
    for (u32 half = MAX_CELL / 2; half > 0; half /= 2)
      picked +=
          u32(__builtin_popcount(theirs.picks & ((1u << (picked + half)) - 1))) <= place ? half : 0;

    WCCL_ROLLED
    for (const Field& field : work.fields) {
      const u32 start = field.start < piece.start ? piece.start : field.start;
      const u32 stop = lesser(field.start + field.bytes, piece.start + piece.bytes);
      if (start >= stop) continue;
      const auto at = [&](u64 slot, u64 buffer, u32 first, u32 row) WCCL_INLINED {
        return slot != 0 ? slot + (row * piece.bytes + start - piece.start)
                         : buffer + u64(first + row) * field.bytes + (start - field.start);
      };
      const u64 from = at(theirs.from_slot, field.input, theirs.from_row, picked),
                to = at(theirs.to_slot, field.output, theirs.to_row, place);
      const u32 places = u32(field.input | field.output) | field.bytes;
      const u32 listed = lesser(count - done, kWave);
      if (places % 16 == 0)
        copy_listed<Pair>(from, to, listed, stop - start);
      else if (places % 4 == 0)
        copy_listed<u32>(from, to, listed, stop - start);
      else
        copy_listed<u8>(from, to, listed, stop - start);
    }
  }
}

} // namespace wccl
