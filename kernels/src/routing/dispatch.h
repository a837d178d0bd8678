// Takes each token to the ranks that have any of its experts.
#pragma once

#include "lines.h"

namespace wccl {

/// Writes the counts, each source's cells, and the job's share of the -1 for rows that stay empty.
WCCL_DEVICE void report(const RoutedJob& job, Docket docket, u32 rows) {
  const Routed& work = job.work;
  if (job.number == 0 && job.is_rank) {
    store(work.counts + 4 * lane_id(), docket.total);
    store(work.handle + 4 * lane_id(), docket.cells);
    if (job.is_own) store(work.counts + 4 * work.ranks, rows);
  }
  const u32 end = work.ranks * work.capacity * work.top_k;
  WCCL_ROLLED
  for (u32 at = rows * work.top_k + job.number * kWave + lane_id(); at < end;
       at += work.groups * work.pieces * kWave)
    store(work.fields[IDS_FIELD].output + 4 * at, ~0u);
  wave_sync();
}

template <bool Lines> WCCL_DEVICE bool dispatch(RoutedJob& job) {
  const Routed& work = job.work;
  const u32 own_cells = job.cells_of(work.tokens);
  // For the lane's rank: what it is told of our tokens, its cells, and where its rows start.
  Docket ours{0, 0, own_cells, 0};
  u32 cells = 0, start = 0;
  WCCL_ROLLED
  for (u32 counted = 0; job.is_first() || any(job.cell < cells); job.cell += work.groups) {
    [[maybe_unused]] Words own;
    if constexpr (Lines)
      own = Spots(work, job.piece, &Field::input).load_row(job.cell < work.tokens, job.cell);
    Census census;
    if (!job.count(counted, job.is_first() ? work.tokens : job.first_token() + work.cell, census))
      return false;
    counted = job.first_token();
    ours = {census.total, ours.first + census.before, own_cells,
            u32(__builtin_popcount(census.picks))};
    const u32 sent = job.is_peer ? census.picks : 0;
    const auto fill = [&]() WCCL_INLINED {
      if constexpr (!Lines) return job.put_bulk(counted, sent);
      WCCL_ROLLED
      for (LaneMask left = ballot(sent != 0); left != 0; left &= left - 1)
        put_lines(job, lowest_lane(left), own);
    };
    if (!job.send(job.is_peer && job.has_cell(own_cells), ours, fill)) return false;

    Docket docket = job.is_own ? ours : Docket{};
    if (!job.receive<Lines>(job.is_peer && job.has_cell(cells), docket)) return false;
    if (job.is_first()) {
      const u32 end = warp_inclusive_scan(docket.total);
      cells = docket.cells, start = end - docket.total;
      report(job, docket, broadcast(end, MAX_ROUTED_RANKS - 1));
    }
    const u32 first = start + docket.first;
    if (job.piece.start == 0 && job.cell < cells)
      store(job.handle_entry(), first << HANDLE_ROW_BITS | docket.rows);
    if constexpr (Lines) {
      const Spots outputs(work, job.piece, &Field::output);
      const auto keep = [&](u32 lane, const Words& words)
                            WCCL_INLINED { outputs.store_row(broadcast(first, lane), words); };
      if (!take_lines(job, ballot(docket.rows != 0), own, keep)) return false;
    } else {
      copy_rows(work, job.piece,
                {job.is_own ? 0 : job.incoming_slot(), 0, counted, first,
                 job.is_own ? census.picks : first_rows(docket.rows)});
    }
    job.free_slots<Lines>();
  }
  return true;
}

} // namespace wccl
