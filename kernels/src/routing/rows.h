// Copies one piece of some rows, between the rank's buffers and its peers' slots.
#pragma once

#include "../collectives/caching.h"
#include "way.h"
#include <wccl/device/warp.h>

namespace wccl {

/// A job's part of a row on the wire.
struct Piece {
  u32 start, bytes;
};

/// Where one field's part of the first row lies, and how far apart the rows are.
struct Column {
  u64 address;
  u32 stride;
};

/// Each lane's are for one rank. The picked rows of `from` become consecutive ones of `to`. An end
/// without a slot is in the rank's buffers, from that row on.
struct Rows {
  u64 from_slot, to_slot;
  u32 from_row, to_row, picks;
};

/// Rows whose values lie in a peer's input, from this address on. It is 0 if there are none.
struct Loan {
  u64 address;
  u32 picks;
};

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

/// Each lane makes a copy of its own, so that short ones take few trips to memory.
template <class Way, class Unit> WCCL_DEVICE void copy_own(u64 from, u64 to, u32 bytes) {
  // Other calls have no registers for more.
  constexpr u32 kUnits = Way::kSimple ? 8 : 4;
  WCCL_ROLLED
  for (u32 at = 0; any(at < bytes); at += kUnits * sizeof(Unit)) {
    const auto place = [&](u32 unit) WCCL_INLINED { return at + unit * u32(sizeof(Unit)); };
    Unit held[kUnits];
    WCCL_UNROLL
    for (u32 unit = 0; unit < kUnits; unit++)
      held[unit] = load_if<Unit>(place(unit) < bytes, from + place(unit));
    await_loads();
    WCCL_UNROLL
    for (u32 unit = 0; unit < kUnits; unit++)
      if (place(unit) < bytes) store(to + place(unit), held[unit]);
  }
}

/// The part of some rows that one field has in a piece.
struct Copy {
  Column from, to;
  u32 picks, bytes;

  WCCL_DEVICE Copy(const Field& field, Piece piece, Rows rows) {
    const u32 start = field.start < piece.start ? piece.start : field.start;
    const u32 stop = lesser(field.start + field.bytes, piece.start + piece.bytes);
    const auto column = [&](u64 slot, u64 buffer, u32 row) WCCL_INLINED {
      return slot != 0
                 ? Column{slot + (start - piece.start), piece.bytes}
                 : Column{buffer + u64(row) * field.bytes + (start - field.start), field.bytes};
    };
    from = column(rows.from_slot, field.input, rows.from_row);
    to = column(rows.to_slot, field.output, rows.to_row);
    picks = start < stop ? rows.picks : 0, bytes = stop - start;
  }

  /// Of the copies of all lanes.
  WCCL_DEVICE bool are_aligned_to(u32 unit) const {
    const u32 places = u32(from.address | to.address) | from.stride | to.stride | bytes;
    return !any(picks != 0 && places % unit != 0);
  }

  /// Goes through the rows of the first `Lanes` lanes' copies, a lane for each. `body` gets its two
  /// addresses, its bytes, and how many lanes have a row.
  template <u32 Lanes, class Body> WCCL_DEVICE void each_row(Body body) const {
    const u32 own_count = __builtin_popcount(picks);
    const u32 end = warp_inclusive_scan(own_count, Sum{}, Lanes), count = broadcast(end, Lanes - 1);
    WCCL_ROLLED
    for (u32 done = 0; done < count; done += kWave) {
      // Each lane looks for the owner of one row, and then for that row among its picks.
      const u32 index = lesser(done + lane_id(), count - 1);
      u32 owner = 0;
      WCCL_UNROLL
      for (u32 half = Lanes / 2; half > 0; half /= 2)
        owner += shuffle(end, owner + half - 1) <= index ? half : 0;
      const u32 theirs = shuffle(picks, owner), place = index - shuffle(end - own_count, owner);
      u32 picked = 0;
      WCCL_UNROLL
      for (u32 half = MAX_CELL / 2; half > 0; half /= 2)
        picked +=
            u32(__builtin_popcount(theirs & ((1u << (picked + half)) - 1))) <= place ? half : 0;
      const auto at = [&](Column column, u32 row) WCCL_INLINED {
        return shuffle(column.address, owner) + row * shuffle(column.stride, owner);
      };
      body(at(from, picked), at(to, place), shuffle(bytes, owner), lesser(count - done, kWave));
    }
  }
};

/// The lanes that may have rows.
template <class Way> constexpr u32 kRankLanes = Way::kSimple ? Way::kPorts : MAX_ROUTED_RANKS;

template <class Way>
WCCL_DEVICE void copy_values(const Routed& work, Piece piece, Rows rows, Loan loan = {}) {
  Copy copy(work.fields[0], piece, rows);
  if (loan.address != 0) copy.from = {loan.address, work.fields[0].bytes}, copy.picks = loan.picks;
  const u32 unit = Way::kSimple || copy.are_aligned_to(16) ? 16 : copy.are_aligned_to(4) ? 4 : 1;
  copy.each_row<kRankLanes<Way>>([&](u64 from, u64 to, u32, u32 rows) WCCL_INLINED {
    if (unit == 16) copy_listed<Pair>(from, to, rows, copy.bytes);
    if (unit == 4) copy_listed<u32>(from, to, rows, copy.bytes);
    if (unit == 1) copy_listed<u8>(from, to, rows, copy.bytes);
  });
}

/// The ids, weights and scales. With lanes to spare, it takes them all at once.
template <class Way> WCCL_DEVICE void copy_extras(const Routed& work, Piece piece, Rows rows) {
  constexpr u32 kFields = sizeof work.fields / sizeof(Field), kRanks = kRankLanes<Way>;
  if (piece.start + piece.bytes <= work.fields[IDS_FIELD].start) return;
  if (Way::kSimple) rows = shuffle(rows, lane_id() % kRanks);
  WCCL_ROLLED
  for (u32 first = IDS_FIELD; first < kFields; first += MAX_ROUTED_RANKS / kRanks) {
    const u32 index = first + (Way::kSimple ? lane_id() / kRanks : 0);
    Copy copy(work.fields[lesser(index, kFields - 1)], piece, rows);
    if (index >= kFields) copy.picks = 0;
    const bool is_aligned = copy.are_aligned_to(16);
    copy.each_row<MAX_ROUTED_RANKS>([&](u64 from, u64 to, u32 bytes, u32 rows) WCCL_INLINED {
      if (lane_id() >= rows) bytes = 0;
      is_aligned ? copy_own<Way, Pair>(from, to, bytes) : copy_own<Way, u32>(from, to, bytes);
    });
  }
}

} // namespace wccl
