// Takes each token to the ranks that have any of its experts.
#pragma once

#include "lines.h"

namespace wccl {

/// What a job knows of the lane's rank, from one round to the next.
template <class Way> class Dispatch {
  RoutedJob<Way>& job;
  const Routed& work = job.work;
  /// What it is told of our tokens.
  Docket ours{0, 0, job.cells_of(work.tokens), 0};
  /// Its cells, and where its rows start.
  u32 cells = 0, start = 0;
  /// The token that the next census starts from.
  u32 counted = 0;

  WCCL_DEVICE bool writes() const { return job.is_peer && job.has_cell(ours.cells); }
  WCCL_DEVICE bool reads() const { return job.is_peer && job.has_cell(cells); }

  /// Finds the cell's `picks` for the lane's rank. False after a failure.
  WCCL_DEVICE bool count(u32& picks) {
    const u32 end = job.is_first() ? work.tokens : job.first_token() + job.cell_tokens();
    Census census;
    if constexpr (Way::kSimple && !Way::kLines)
      census = take_census_together<Way>(work, job.first_token());
    else
      census = job.count(counted, end);
    picks = census.picks, counted = job.first_token();
    ours = {census.total, ours.first + census.before, ours.cells, u32(__builtin_popcount(picks))};
    return job.start() && job.accepts(census);
  }

  /// Writes the counts, each source's cells, and the job's share of the -1 for empty rows.
  WCCL_DEVICE void report(Docket docket, u32 rows) const {
    if (job.number == 0 && job.is_rank && Way::speaks()) {
      store(work.counts + 4 * Way::tended(), docket.total);
      store(work.handle + 4 * Way::tended(), docket.cells);
      if (job.is_own) store(work.counts + 4 * work.ranks, rows);
    }
    const u32 end = work.ranks * work.capacity * work.top_k;
    WCCL_ROLLED
    for (u32 at = rows * work.top_k + job.number * kWave + lane_id(); at < end;
         at += work.groups * work.pieces * kWave)
      store(work.fields[IDS_FIELD].output + 4 * at, ~0u);
    wave_sync();
  }

  /// The docket of the step that has come, with its first row among all that arrive.
  WCCL_DEVICE Docket place() {
    Docket docket = job.is_own && Way::speaks() ? ours : job.their_docket();
    if (job.is_first()) {
      constexpr u32 kTeam = Way::kSimple ? Way::kPorts * Way::kGroup : MAX_ROUTED_RANKS;
      const u32 end = warp_inclusive_scan(docket.total, Sum{}, kTeam);
      cells = docket.cells, start = end - docket.total;
      report(docket, broadcast(end, kTeam - 1));
    }
    docket.first += start;
    if (job.piece.start == 0 && job.cell < cells)
      store(job.handle_entry(), docket.first << HANDLE_ROW_BITS | docket.rows);
    return docket;
  }

  WCCL_DEVICE bool round()
    requires(!Way::kLines)
  {
    if (job.is_first()) job.open();
    u32 picks;
    Loan loan{};
    const auto fill = [&]() WCCL_INLINED {
      return job.template put_bulk<true>(counted, job.is_peer ? picks : 0);
    };
    if (!count(picks) || !job.send(writes(), ours, fill) || !job.await_bulk(reads(), loan))
      return false;
    const Docket docket = place();
    if (!job.is_own) picks = first_rows(docket.rows);
    const Rows rows{job.is_own ? 0 : job.incoming_slot(), 0, counted, docket.first, picks};
    if (job.piece.start < work.fields[0].bytes) copy_values<Way>(work, job.piece, rows, loan);
    copy_extras<Way>(work, job.piece, rows);
    return true;
  }

  WCCL_DEVICE bool round()
    requires(Way::kLines)
  {
    Strip<Way, 4> strip(work, job.piece);
    if (job.is_first()) job.open();
    const auto load_own = [&]() WCCL_INLINED {
      return strip.load_row(job.cell < work.tokens, job.cell);
    };
    Words<Way> own = load_own();
    u32 picks;
    const auto fill = [&]() WCCL_INLINED {
      const u32 peers = ballot(job.is_peer && picks != 0);
      WCCL_ROLLED
      for (;; own = load_own()) {
        Way::each_few(work.ranks, [&](u32 base) WCCL_INLINED {
          WCCL_UNROLL
          for (u32 rank = base; rank < base + Way::kPorts; rank++)
            strip.put(Way::has(peers, rank), job.exchange.outgoing(0), rank, own);
          return true;
        });
        if (!strip.next(work)) return false;
      }
    };
    if (!count(picks) || !job.send(writes(), ours, fill)) return false;

    job.exchange.begin(job.call, reads(), false);
    const u32 peers = ballot(reads());
    Docket docket;
    bool is_placed = false;
    const auto keep = [&](u32 base) WCCL_INLINED {
      Words<Way> rows[Way::kPorts];
      if (!strip.take(job, peers, base, own, rows)) return false;
      if (__builtin_expect(!is_placed, 1)) docket = place(), is_placed = true;
      const u32 senders = ballot(docket.rows != 0);
      WCCL_UNROLL
      for (u32 port = 0; port < Way::kPorts; port++)
        strip.store_row(Way::has(senders, base + port),
                        broadcast(docket.first, Way::speaker(base + port)), rows[port]);
      return true;
    };
    WCCL_ROLLED
    for (; Way::each_few(work.ranks, keep); own = load_own())
      if (!strip.previous(work)) return true;
    return false;
  }

public:
  WCCL_DEVICE explicit Dispatch(RoutedJob<Way>& job) : job(job) {}

  /// False after a failure.
  WCCL_DEVICE bool run() {
    WCCL_ROLLED
    do {
      if (!round()) return false;
      job.free_slots();
    } while (job.next_round(cells));
    return true;
  }
};

} // namespace wccl
