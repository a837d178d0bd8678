// What a dispatch and a combine share. `wccl_core::executor` does the same on the CPU.
#pragma once

#include "../collectives/fences.h"
#include "../collectives/poison.h"
#include "census.h"
#include "loans.h"

namespace wccl {

/// What a step's header says.
struct Docket {
  u32 total, first, cells, rows;

  WCCL_DEVICE u64 word() const {
    return ((u64(rows) << DOCKET_BITS | cells) << DOCKET_BITS | first) << DOCKET_BITS | total;
  }
  WCCL_DEVICE static Docket of(u64 word) {
    const auto part = [&](u32 at) WCCL_INLINED {
      return u32(word >> at * DOCKET_BITS) % (1 << DOCKET_BITS);
    };
    return {part(0), part(1), part(2), part(3) % (2 * MAX_CELL)};
  }
};

/// Only a simple call has the registers to keep its link in.
template <bool Simple> struct JobLink {
  using Type = const Link&;
};
template <> struct JobLink<true> {
  using Type = const Link;
};

/// One warp's job, in which each rank has lanes that tend it. Every method is for the whole wave.
template <class Way> struct RoutedJob {
  const Routed& work;
  Watch& watch;
  const u32 number, channel, group = number / work.pieces;
  Exchange<Way::kWaiting, true> exchange{{&work.bank, channel}, {watch, lane_id() % Way::kGroup}};
  const bool is_rank = Way::tended() < work.ranks, is_own = Way::tended() == work.own,
             is_peer = is_rank && !is_own;
  JobLink<Way::kSimple>::Type link = work.links[is_rank ? Way::tended() : work.own];
  const u32 piece_start = (number - group * work.pieces) * work.piece_bytes;
  const Piece piece{piece_start, lesser(work.piece_bytes, work.row_bytes - piece_start)};
  Signature call{0, work.kind, work.count};
  u32 cell = group;
  Loans loans{};
  /// As the lane has loaded them in `open`.
  u32 calls = 0;
  bool follows_failure = false;

  /// Every pair of ranks meets in a job's first round, whatever tokens they have.
  WCCL_DEVICE bool is_first() const { return cell == group; }
  WCCL_DEVICE bool has_cell(u32 cells) const { return is_first() || cell < cells; }
  /// Goes on to the next round, if the rank of any lane has a cell in it.
  WCCL_DEVICE bool next_round(u32 cells) {
    return !Way::kSimple && (cell += work.groups, any(cell < cells));
  }
  WCCL_DEVICE u32 cell_tokens() const { return Way::kLines ? 1 : work.cell; }
  WCCL_DEVICE u32 cells_of(u32 tokens) const {
    return (tokens + cell_tokens() - 1) >> __builtin_ctz(cell_tokens());
  }
  WCCL_DEVICE u32 first_token() const { return cell * cell_tokens(); }
  WCCL_DEVICE u64 handle_entry() const {
    return work.handle + 4 * (work.ranks + Way::tended() * work.capacity + cell);
  }

  /// Comes before any access to memory.
  WCCL_DEVICE void open() {
    // Or else ptxas puts all that could be worked out meanwhile after the wait.
    wave_sync();
    grid_dependency_wait();
    follows_failure = watch.begin();
    calls = exchange.open(link, is_peer).calls;
  }

  /// Comes after the job's first loads, which so share a trip to memory with those of `open`. False
  /// after a failure.
  WCCL_DEVICE bool start() {
    if (!is_first()) return true;
    call.sequence = broadcast(calls, Way::speaker(work.own));
    if (number == 0 && !follows_failure) watch.journal(call);
    return __builtin_expect(!any(follows_failure), 1);
  }

  /// Tells the watchdog why this rank cannot go on, in the word of the lowest of these lanes.
  WCCL_DEVICE void refuse(u32 field, LaneMask lanes, u64 word) const {
    if (Way::kIsQuick) return;
    if (lane_id() == lowest_lane(lanes)) store_shared<u64>(work.executor.status + field, word);
    release();
    wave_sync();
  }

  /// Of the tokens from `start` to `end`.
  WCCL_DEVICE Census count(u32 start, u32 end) const {
    return take_census<Way>(work, start, end, first_token());
  }

  WCCL_DEVICE bool accepts(const Census& census) const {
    const LaneMask spoiled = ballot(census.bad_id != 0);
    if (__builtin_expect(spoiled == 0, 1)) return true;
    refuse(__builtin_offsetof(Status, bad_id), spoiled,
           join(census.bad_id, census.bad_token | work.experts << 16));
    return false;
  }

  /// A step to the peer of each lane that `writes`. `fill` fills its slot, and returns whether it
  /// lent instead. False after a failure.
  template <class Fill> WCCL_DEVICE bool send(bool writes, Docket docket, Fill fill) {
    if (exchange.begin(call, false, writes) != Waited::Ready) return false;
    if (Way::kIsQuick && any(exchange.is_stuck())) return false;
    const bool is_lent = fill();
    wave_sync();
    exchange.end(call, docket.rows * piece.bytes, docket.word() | (is_lent ? DOCKET_LENT : 0));
    return true;
  }

  /// A `fill` with the picked rows from `first` on.
  template <bool HasExtras> WCCL_DEVICE bool put_bulk(u32 first, u32 picks) {
    const Field& values = work.fields[0];
    const bool lends = work.lends && piece.start < values.bytes;
    if (!lends || piece.start + piece.bytes > work.fields[IDS_FIELD].start) {
      if (!kCostlyFences) acquire();
      const Rows rows{0, exchange.outgoing(0, false).address, first, 0, picks};
      if (!work.lends) copy_values<Way>(work, piece, rows);
      if constexpr (HasExtras) copy_extras<Way>(work, piece, rows);
      if (any(picks != 0)) release();
    }
    if (lends && is_first()) release_buffers();
    const u64 start = work.lent[lane_id() % MAX_PORTS] + u64(first) * values.bytes + piece.start;
    if (lends) loans.lend(exchange, {start, picks});
    return lends && picks != 0;
  }

  /// Waits for the bulk step of each lane that `reads`, and any loan in it. False after a failure.
  WCCL_DEVICE bool await_bulk(bool reads, Loan& loan) {
    exchange.begin(call, reads, false);
    if (!loans.receive(exchange, call, reads && work.may_lend, loan)) return false;
    admit_next_kernel(work);
    acquire();
    return true;
  }

  /// Of the step that has come. It is all zeros in a lane that does not read, or does not speak.
  WCCL_DEVICE Docket their_docket() const {
    return Docket::of(Way::speaks() ? exchange.their_scalar : 0);
  }
  WCCL_DEVICE u64 incoming_slot() const { return exchange.incoming(0, false).address; }

  /// What was read has come back, since the stores of it have waited for that.
  WCCL_DEVICE void free_slots() {
    wave_sync();
    exchange.end(call, 0);
  }

  /// For after the last round. False if that has failed, or this does.
  WCCL_DEVICE bool close(bool has_run) {
    if constexpr (!Way::kLines) {
      const bool have_come = has_run || !is_first();
      has_run = has_run && loans.settle(exchange, call);
      if (!has_run && work.may_lend && !any(follows_failure))
        loans.recall(exchange, call, watch, is_peer, have_come);
    }
    if (!has_run) return false;
    if (is_peer) exchange.save(link);
    if (is_own && (Way::kSimple || number + work.channels >= work.groups * work.pieces))
      store(link.tracks + exchange.fifo.track() + __builtin_offsetof(Track, calls),
            call.sequence + 1);
    wave_sync();
    return true;
  }
};

WCCL_DEVICE void poison_rows(const Routed& work, Shares shares) {
  const u32 rows = work.counts != 0 ? work.ranks * work.capacity : work.tokens;
  WCCL_ROLLED
  for (u32 index = 0; index < (work.counts != 0 ? 6 : 1); index++) {
    const Field& field = work.fields[index % 4];
    const u64 start = index == 4 ? work.counts : index == 5 ? work.handle : field.output;
    const u64 bytes = index == 4   ? 4 * (work.ranks + 1)
                      : index == 5 ? 4 * (work.ranks + rows)
                                   : u64(rows) * field.bytes;
    poison({0, 1}, work.executor.workers, shares, start, bytes);
  }
}

/// Takes a worker through its jobs. False after a failure, or if a quick attempt gives up.
template <template <class> class Operation, class Way>
WCCL_DEVICE bool run_jobs(const Routed& work, u32 worker, Watch& watch) {
  WCCL_ROLLED
  for (u32 first = 0, channel = worker; first + channel < work.groups * work.pieces;) {
    RoutedJob<Way> job{work, watch, first + channel, channel};
    if (!job.close(Operation<Way>(job).run())) return false;
    if (Way::kSimple) break;
    channel += work.executor.workers;
    if (channel >= work.channels) channel = worker, first += work.channels;
  }
  return true;
}

/// If the call allows, the worker first makes an attempt in the `Quick` way.
template <template <class> class Operation, class Way, class Quick = Way>
WCCL_DEVICE void run_worker(const Routed& work) {
  const u32 worker = Team(false).worker;
  if (worker >= work.executor.workers) return;
  Watch watch(work.executor, worker);
  bool was_quick = false;
  if constexpr (Quick::kIsQuick)
    was_quick = in_words(work.executor).quick && run_jobs<Operation, Quick>(work, worker, watch);
  if (__builtin_expect(was_quick, 1)) {
    // Results that are still in a cache could land on the ones of a worker that fails.
    if (kCostlyFences) release<Scope::Device>();
    return watch.end_quick();
  }
  const bool succeeded = run_jobs<Operation, Way>(work, worker, watch);
  if (kCostlyFences) release<Scope::Device>();
  if (__builtin_expect(succeeded, 1)) return watch.end();
  watch.fail();
  poison_rows(work, watch.shares());
}

} // namespace wccl
