// Sends each row back to its token's rank, which sums them.
#pragma once

#include "../collectives/math.h"
#include "lines.h"

namespace wccl {

/// Sums in rank order the rows that these lanes have, at their `from`.
template <class T, bool Ragged>
WCCL_DEVICE void sum_rows(LaneMask lanes, u64 from, u64 to, u32 bytes) {
  constexpr u32 kSources = Ragged ? 1 : 8, kRows = Ragged ? 1 : 64 / kWave;
  WCCL_ROLLED
  for (u32 start = 0; start < bytes; start += kRows * kVectorRow) {
    const u32 at = start + 16 * lane_id();
    const auto length = [&](u32 row) WCCL_INLINED {
      const u32 left = bytes - lesser(at + row * kVectorRow, bytes);
      return Ragged ? lesser(left, 16u) : left != 0 ? 16 : 0;
    };
    PlainSum<T> sums[kRows][2];
    WCCL_ROLLED
    for (LaneMask left = lanes; left != 0;) {
      const u32 sources = __builtin_popcountll(left);
      Pair held[kSources][kRows];
      WCCL_UNROLL
      for (u32 source = 0; source < kSources; source++, left &= left - 1) {
        const u64 address = broadcast(from, left != 0 ? lowest_lane(left) : 0) + at;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++)
          held[source][row] =
              load_vector<Ragged>(address + row * kVectorRow, left != 0 ? length(row) : 0);
      }
      await_loads();
      WCCL_UNROLL
      for (u32 source = 0; source < kSources; source++) {
        if (source >= sources) break;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++) {
          sums[row][0].add(held[source][row].first, false);
          sums[row][1].add(held[source][row].second, false);
        }
      }
    }
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++) {
      const Pair sum{lanes != 0 ? sums[row][0].finish() : 0,
                     lanes != 0 ? sums[row][1].finish() : 0};
      store_vector<Ragged>(to + at + row * kVectorRow, sum, length(row));
    }
    wave_sync();
  }
}

/// Each lane's rank has rows for the `picks` of the cell's tokens, at `from` and a `stride` apart.
WCCL_DEVICE void sum_cell(const RoutedJob& job, u32 picks, u64 from, u32 stride) {
  const Routed& work = job.work;
  const Field& field = work.fields[0];
  const u32 bytes = lesser(job.piece.bytes, field.bytes - job.piece.start);
  const u32 tokens = lesser(work.cell, work.tokens - lesser(job.first_token(), work.tokens));
  const bool is_ragged = (u32(field.input | field.output) | field.bytes) % 16 != 0;
  u64 to = field.output + u64(job.first_token()) * field.bytes + job.piece.start;
  WCCL_ROLLED
  for (u32 token = 0; token < tokens; token++, to += field.bytes) {
    const bool has_row = picks >> token & 1;
    const LaneMask lanes = ballot(has_row);
    with_hot_number(type_of(work), [&](auto number) WCCL_INLINED {
      using T = typename decltype(number)::Element;
      is_ragged ? sum_rows<T, true>(lanes, from, to, bytes)
                : sum_rows<T, false>(lanes, from, to, bytes);
    });
    from += has_row ? stride : 0;
  }
}

/// Sends each of these lanes' peers its `row`, and returns this rank's own.
WCCL_DEVICE Words return_lines(const RoutedJob& job, LaneMask lanes, u32 row) {
  constexpr u32 kRows = 4;
  const Spots inputs(job.work, job.piece, &Field::input);
  Words own{};
  WCCL_ROLLED
  while (lanes != 0) {
    const u32 count = inputs.is_ragged() ? 1 : kRows;
    Words held[kRows];
    LaneMask left = lanes;
    WCCL_UNROLL
    for (u32 index = 0; index < kRows; index++, left &= left - 1) {
      const u32 theirs = broadcast(row, left != 0 ? lowest_lane(left) : 0);
      held[index] = index == 0 ? inputs.load_row(true, theirs)
                               : inputs.load_whole(index < count && left != 0, theirs);
    }
    await_loads();
    WCCL_UNROLL
    for (u32 index = 0; index < kRows; index++) {
      if (index == count || lanes == 0) break;
      if (lowest_lane(lanes) == job.work.own)
        own = held[index];
      else
        put_lines(job, lowest_lane(lanes), held[index]);
      lanes &= lanes - 1;
    }
  }
  return own;
}

/// Sums in rank order the rows that these lanes have for the cell's token. False after a failure.
WCCL_DEVICE bool sum_lines(RoutedJob& job, LaneMask lanes, const Words& own) {
  Words total;
  bool has_all = false;
  with_hot_number(type_of(job.work), [&](auto number) WCCL_INLINED {
    PlainSum<typename decltype(number)::Element> sums[Words::kCount];
    has_all = take_lines(job, lanes, own, [&](u32, const Words& words) WCCL_INLINED {
      WCCL_UNROLL
      for (u32 word = 0; word < Words::kCount; word++) sums[word].add(words.of[word], false);
    });
    WCCL_UNROLL
    for (u32 word = 0; word < Words::kCount; word++)
      total.of[word] = lanes != 0 ? sums[word].finish() : 0;
  });
  if (has_all && job.cell < job.work.tokens)
    Spots(job.work, job.piece, &Field::output).store_row(job.cell, total);
  return has_all;
}

template <bool Lines> WCCL_DEVICE bool combine(RoutedJob& job) {
  const Routed& work = job.work;
  const u32 own_cells = job.cells_of(work.tokens), all_rows = work.ranks * work.capacity;
  // Whatever the handle holds, the rows that it names lie within the input.
  const u32 cells =
      lesser(load_if<u32>(job.is_rank, work.handle + 4 * lane_id()), job.cells_of(work.capacity));
  WCCL_ROLLED
  for (; job.is_first() || any(job.cell < cells); job.cell += work.groups) {
    u32 entry = load_if<u32>(job.is_rank && job.cell < work.capacity, job.handle_entry());
    if (job.cell >= cells) entry = 0;
    const u32 first = lesser(entry >> HANDLE_ROW_BITS, all_rows);
    const u32 rows = lesser(lesser(entry % (1 << HANDLE_ROW_BITS), work.cell), all_rows - first);
    Docket docket{0, 0, cells, rows};
    [[maybe_unused]] Words own;
    const auto fill = [&]() WCCL_INLINED {
      if constexpr (Lines)
        own = return_lines(job, ballot(rows != 0), first);
      else
        job.put_bulk(first, job.is_peer ? first_rows(rows) : 0);
    };
    if (!job.send(job.is_peer && job.has_cell(cells), docket, fill)) return false;
    if (!job.has_cell(own_cells)) continue;

    Census census;
    if (!job.count(job.first_token(), job.first_token() + work.cell, census) ||
        !job.receive<Lines>(job.is_peer, docket))
      return false;
    const LaneMask others =
        ballot(job.is_rank &&
               (docket.cells != own_cells || docket.rows != u32(__builtin_popcount(census.picks))));
    if (__builtin_expect(others != 0, 0))
      return job.refuse(__builtin_offsetof(Status, other_rows), others,
                        join(job.first_token(), lane_id() + 1)),
             false;
    if constexpr (Lines) {
      if (!sum_lines(job, ballot(census.picks != 0), own)) return false;
    } else {
      const Field& field = work.fields[0];
      const u64 own_rows = field.input + u64(first) * field.bytes + job.piece.start;
      sum_cell(job, census.picks, job.is_own ? own_rows : job.incoming_slot(),
               job.is_own ? field.bytes : job.piece.bytes);
    }
    job.free_slots<Lines>();
  }
  return true;
}

} // namespace wccl
