// Sends each row back to its token's rank, which sums them.
#pragma once

#include "lines.h"
#include "sum_rows.h"

namespace wccl {

/// What a job knows of the lane's rank.
template <class Way> class Combine {
  RoutedJob<Way>& job;
  const Routed& work = job.work;
  const u32 own_cells = job.cells_of(work.tokens);
  /// From the handle: its cells, and this cell's rows in the input.
  u32 cells = 0, first = 0, rows = 0;

  /// Whatever the handle holds, the rows that it names lie within the input. False after a failure.
  WCCL_DEVICE bool read_handle() {
    const u32 all_rows = work.ranks * work.capacity;
    cells = load_if<u32>(job.is_rank, work.handle + 4 * Way::tended());
    u32 entry = load_if<u32>(job.is_rank && job.cell < work.capacity, job.handle_entry());
    cells = lesser(cells, job.cells_of(work.capacity));
    if (job.cell >= cells) entry = 0;
    first = lesser(entry >> HANDLE_ROW_BITS, all_rows);
    rows = lesser(lesser(entry % (1 << HANDLE_ROW_BITS), job.cell_tokens()), all_rows - first);
    return job.start();
  }

  /// A round past the rank's own cells takes nothing. With a branch around it, ptxas would check at
  /// each vote whether the lanes have parted.
  WCCL_DEVICE bool reads() const { return job.is_peer && job.has_cell(own_cells); }

  template <class Fill> WCCL_DEVICE bool send(Fill fill) {
    return job.send(job.is_peer && job.has_cell(cells), {0, 0, cells, rows}, fill);
  }

  /// Whether the steps that have come hold the rows of the tokens that the ids sent there.
  WCCL_DEVICE bool fits(u32 picks) const {
    const Docket docket = job.is_own ? Docket{0, 0, cells, rows} : job.their_docket();
    const LaneMask others =
        ballot(job.is_rank && Way::speaks() &&
               (docket.cells != own_cells || docket.rows != u32(__builtin_popcount(picks))));
    if (__builtin_expect(others == 0 || !job.has_cell(own_cells), 1)) return true;
    job.refuse(__builtin_offsetof(Status, other_rows), others,
               join(job.first_token(), lane_id() + 1));
    return false;
  }

  WCCL_DEVICE void sum_cell(u32 picks, u64 lent) const {
    const Field& field = work.fields[0];
    const Piece piece = job.piece;
    if (job.is_own) lent = field.input + u64(first) * field.bytes + piece.start;
    const Column from =
        lent != 0 ? Column{lent, field.bytes} : Column{job.incoming_slot(), piece.bytes};
    const Column to{field.output + u64(job.first_token()) * field.bytes + piece.start, field.bytes};
    const u32 bytes = lesser(piece.bytes, field.bytes - piece.start);
    const u32 tokens = lesser(work.cell, work.tokens - lesser(job.first_token(), work.tokens));
    const bool is_ragged = !Way::kSimple && (u32(field.input | field.output) | field.bytes) % 16;
    with_hot_number(type_of(work), [&](auto number) WCCL_INLINED {
      using T = typename decltype(number)::Element;
      is_ragged ? sum_rows<T, true>(tokens, picks, from, to, bytes)
                : sum_rows<T, false>(tokens, picks, from, to, bytes);
    });
  }

  WCCL_DEVICE bool round()
    requires(!Way::kLines)
  {
    const auto fill = [&]() WCCL_INLINED {
      return job.template put_bulk<false>(first, job.is_peer ? first_rows(rows) : 0);
    };
    if (job.is_first()) job.open();
    if (!read_handle() || !send(fill)) return false;
    const Census census = job.count(job.first_token(), job.first_token() + work.cell);
    Loan loan{};
    if (!job.accepts(census) || !job.await_bulk(reads(), loan) || !fits(census.picks)) return false;
    sum_cell(census.picks, loan.address);
    job.free_slots();
    return true;
  }

  /// Sums in rank order the strip of each rank that `picks` the cell's token. False after a
  /// failure.
  WCCL_DEVICE bool sum_strip(const Strip<Way, 1>& strip, u32 picks, const Words<Way>& own) const {
    const u32 senders = ballot(picks != 0), peers = ballot(job.is_peer && picks != 0);
    // Of whichever type, from one few ranks to the next.
    PlainSum<F16> kept[Way::kWords];
    Words<Way> total{};
    const auto add = [&](u32 base) WCCL_INLINED {
      Words<Way> taken[Way::kPorts];
      if (!strip.take(job, peers, base, own, taken)) return false;
      with_hot_number(type_of(work), [&](auto number) WCCL_INLINED {
        WCCL_UNROLL
        for (u32 word = 0; word < Way::kWords; word++) {
          PlainSum<typename decltype(number)::Element> sum;
          platform::copy_bytes<sizeof sum>(&sum, &kept[word]);
          WCCL_UNROLL
          for (u32 port = 0; port < Way::kPorts; port++)
            if (Way::has(senders, base + port)) sum.add(taken[port].of[word], false);
          platform::copy_bytes<sizeof sum>(&kept[word], &sum);
          total.of[word] = senders != 0 ? sum.finish() : 0;
        }
      });
      return true;
    };
    if (!Way::each_few(work.ranks, add) || !fits(picks)) return false;
    strip.store_row(job.cell < work.tokens, job.cell, total);
    return true;
  }

  WCCL_DEVICE bool round()
    requires(Way::kLines)
  {
    Strip<Way, 1> strip(work, job.piece);
    if (job.is_first()) job.open();
    const Token token(work, job.cell);
    if (!read_handle()) return false;
    const u32 ranks = ballot(rows != 0), peers = ballot(job.is_peer && rows != 0);
    const auto load_row = [&](u32 lanes, u32 rank) WCCL_INLINED {
      return strip.load_row(Way::has(lanes, rank), broadcast(first, Way::speaker(rank)));
    };
    const auto put = [&](u32 base) WCCL_INLINED {
      Words<Way> held[Way::kPorts];
      WCCL_UNROLL
      for (u32 port = 0; port < Way::kPorts; port++) held[port] = load_row(peers, base + port);
      await_loads();
      WCCL_UNROLL
      for (u32 port = 0; port < Way::kPorts; port++)
        strip.put(Way::has(peers, base + port), job.exchange.outgoing(0), base + port, held[port]);
      return true;
    };
    Words<Way> own;
    const auto fill = [&]() WCCL_INLINED {
      WCCL_ROLLED
      do own = load_row(ranks, work.own), Way::each_few(work.ranks, put);
      while (strip.next(work));
      return false;
    };
    if (!send(fill)) return false;
    const Census census = token.census<Way>(work);
    if (!job.accepts(census)) return false;

    job.exchange.begin(job.call, reads(), false);
    WCCL_ROLLED
    for (; sum_strip(strip, census.picks, own); own = load_row(ranks, work.own))
      if (!strip.previous(work)) return job.free_slots(), true;
    return false;
  }

public:
  WCCL_DEVICE explicit Combine(RoutedJob<Way>& job) : job(job) {}

  /// False after a failure.
  WCCL_DEVICE bool run() {
    WCCL_ROLLED
    do
      if (!round()) return false;
    while (job.next_round(cells));
    return true;
  }
};

} // namespace wccl
