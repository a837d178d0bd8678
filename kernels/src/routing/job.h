// What a dispatch and a combine share. `wccl_core::executor` does the same on the CPU.
#pragma once

#include "../collectives/exchange.h"
#include "../collectives/fences.h"
#include "../collectives/poison.h"
#include "rows.h"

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
    return {part(0), part(1), part(2), part(3)};
  }
};

/// Of the tokens that go to a lane's rank.
struct Census {
  u32 total, before;
  /// A bit for each of the cell's.
  u32 picks;
};

/// One warp's job, in which lane r tends rank r. Every method is for the whole wave.
struct RoutedJob {
  const Routed& work;
  Watch& watch;
  Exchange<Waiting::Patient, true> exchange;
  const u32 number, group = number / work.pieces;
  const bool is_rank = lane_id() < work.ranks, is_own = lane_id() == work.own,
             is_peer = is_rank && !is_own;
  const u32 piece_start = (number - group * work.pieces) * work.piece_bytes;
  const Piece piece{piece_start, lesser(work.piece_bytes, work.row_bytes - piece_start)};
  Signature call{0, work.kind, work.count};
  u32 cell = group;

  /// Every pair of ranks meets in a job's first round, whatever tokens they have.
  WCCL_DEVICE bool is_first() const { return cell == group; }
  WCCL_DEVICE bool has_cell(u32 cells) const { return is_first() || cell < cells; }
  WCCL_DEVICE u32 cells_of(u32 tokens) const {
    return (tokens + work.cell - 1) >> __builtin_ctz(work.cell);
  }
  WCCL_DEVICE u32 first_token() const { return cell * work.cell; }
  WCCL_DEVICE u64 handle_entry() const {
    return work.handle + 4 * (work.ranks + lane_id() * work.capacity + cell);
  }

  /// Tells the watchdog why this rank cannot go on, in the word of the lowest of these lanes.
  WCCL_DEVICE void refuse(u32 field, LaneMask lanes, u64 word) const {
    if (lane_id() == lowest_lane(lanes)) store_shared<u64>(work.executor.status + field, word);
    release();
    wave_sync();
  }

  /// Goes through the ids of some tokens, a lane for each. False if one is out of range.
  WCCL_DEVICE bool count(u32 start, u32 end, Census& census) const {
    constexpr u32 kIds = 8;
    census = {};
    end = lesser(end, work.tokens);
    WCCL_ROLLED
    for (; start < end; start += kWave) {
      const u32 token = start + lane_id();
      u32 ranks = 0, bad = 0;
      WCCL_ROLLED
      for (u32 first = 0; first < work.top_k; first += kIds) {
        const u64 at = work.ids + 4 * (token * work.top_k + first);
        u32 ids[kIds];
        WCCL_UNROLL
        for (u32 i = 0; i < kIds; i++)
          ids[i] = load_if<u32>(token < end && first + i < work.top_k, at + 4 * i);
        WCCL_UNROLL
        for (u32 i = 0; i < kIds; i++) {
          const bool counts = token < end && first + i < work.top_k && ids[i] != ~0u;
          const u32 rank = u64(ids[i]) * work.expert_inverse >> 31;
          ranks |= u32(counts) << rank % MAX_ROUTED_RANKS;
          if (counts && ids[i] >= work.experts) bad = ids[i];
        }
      }
      const LaneMask spoiled = ballot(bad != 0);
      if (__builtin_expect(spoiled != 0, 0))
        return refuse(__builtin_offsetof(Status, bad_id), spoiled,
                      join(bad, token | work.experts << 16)),
               false;
      LaneMask ours = 0;
      WCCL_ROLLED
      for (u32 rank = 0; rank < work.ranks; rank++) {
        const LaneMask theirs = ballot(ranks >> rank & 1);
        ours = lane_id() == rank ? theirs : ours;
      }
      const u32 place = first_token() - start;
      census.total += __builtin_popcountll(ours);
      if (start > first_token()) continue;
      census.before +=
          __builtin_popcountll(place < kWave ? ours & ((LaneMask(1) << place) - 1) : ours);
      if (place < kWave) census.picks = u32(ours >> place) & first_rows(work.cell);
    }
    return true;
  }

  /// A step to the peer of each lane that `writes`, whose slot `fill` fills. False after a failure.
  template <class Fill> WCCL_DEVICE bool send(bool writes, Docket docket, Fill fill) {
    if (exchange.begin(call, false, writes) != Waited::Ready) return false;
    fill();
    wave_sync();
    exchange.end(call, docket.rows * piece.bytes, docket.word());
    return true;
  }

  /// Fills the lane's slot with the picked rows from `first` on.
  WCCL_DEVICE void put_bulk(u32 first, u32 picks) const {
    if (!kCostlyFences) acquire();
    copy_rows(work, piece, {0, exchange.outgoing(0, false).address, first, 0, picks});
    if (any(picks != 0)) release();
  }

  /// Each lane that `reads` gets its peer's docket. False after a failure.
  template <bool Lines> WCCL_DEVICE bool receive(bool reads, Docket& docket) {
    exchange.begin(call, reads, false);
    if (!exchange.receive(call, [] {}, [] { return 0; })) return false;
    if (reads) docket = Docket::of(exchange.their_scalar);
    admit_next_kernel(work);
    if (!Lines) acquire();
    return true;
  }

  WCCL_DEVICE u64 incoming_slot() const { return exchange.incoming(0, false).address; }

  template <bool Lines> WCCL_DEVICE void free_slots() {
    if (!Lines && !kCostlyFences) release();
    wave_sync();
    exchange.end(call, 0);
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

/// `run` takes a job through all its rounds, and returns false after a failure.
template <class Run> WCCL_DEVICE void run_jobs(const Routed& work, Run run) {
  const u32 worker = Team(false).worker, jobs = work.groups * work.pieces;
  if (worker >= work.executor.workers) return;
  Watch watch(work.executor, worker);
  const Link link = work.links[lane_id() < work.ranks ? lane_id() : work.own];
  grid_dependency_wait();
  bool failed = watch.begin();
  WCCL_ROLLED
  for (u32 first = 0, channel = worker; first + channel < jobs;) {
    const Fifo fifo{&work.bank, channel};
    RoutedJob job{work, watch, {fifo, {watch}}, first + channel};
    job.call.sequence = broadcast(job.exchange.open(link, job.is_peer).calls, work.own);
    if (job.number == 0) watch.journal(job.call);
    failed = any(failed) || !run(job);
    if (failed) break;
    if (job.is_peer) job.exchange.save(link);
    if (job.is_own && job.number + work.channels >= jobs)
      store(link.tracks + fifo.track() + __builtin_offsetof(Track, calls), job.call.sequence + 1);
    wave_sync();
    channel += work.executor.workers;
    if (channel >= work.channels) channel = worker, first += work.channels;
  }
  // Results that are still in a cache could land on the ones of a worker that fails.
  if (kCostlyFences) release<Scope::Device>();
  if (!failed) return watch.end();
  watch.fail();
  poison_rows(work, watch.shares());
}

} // namespace wccl
