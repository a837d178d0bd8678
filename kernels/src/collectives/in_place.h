// A collective on registered buffers: meet the peers, move the rank's whole chunk, meet again.
//
// An offer on any channel shows that its rank has started, and a call ends only once all its
// channels have. So a worker waits for offers on its first channel alone.
#pragma once

#include "crew.h"
#include "describe.h"
#include "meeting.h"
#include "pieces.h"
#include "poison.h"

namespace wccl {

/// How far a worker has come in place. The quick attempt's only piece is number 0.
enum InPlaceProgress : u32 {
  kNothingMoved,
  kAllMoved,
  kAfterwards = 1u << 31,
  kMet = ~3u,
  kOffered = ~2u,
  kLeft = ~1u,
  kNotInPlace = ~0u,
};

/// Whether a call in place reads the peer's input in its norm, and makes no moves. Both ranks of a
/// pair do so, unless the offers show that one writes over its input.
WCCL_DEVICE bool norms_as_it_pulls(const Work& work, const Move& move) {
  if (!norms(work) || work.ports != 2) return false;
  wave_sync();
  const Offer theirs = move.offers[work.own ^ 1];
  return work.task.input != work.task.output && uniform(u32(theirs.input != theirs.output));
}

/// For the leading wave. What lasts from one move to the next is kept in the `Move`.
template <bool Scales> class InPlace {
  const Work& work;
  const u32 worker;
  Watch& watch;
  Move& move;
  const bool is_peer;
  LaneLink link;
  const Pieces pieces{work, worker};

  WCCL_DEVICE Meeting<Waiting::Patient> meeting(u32 job, bool has_met) const {
    const Fifo fifo{&work.bank, channel_of(work.channels, job)};
    const u64 counts = has_met && job == worker ? move.counts : load<u64>(own_track(work, fifo));
    return {work, {watch, 0, link.rank}, link, is_peer, fifo, counts};
  }

  /// Calls `body` for each of the worker's jobs, ending with the first.
  template <class Body> WCCL_DEVICE void each_job(Body body) const {
    const u32 workers = work.executor.workers, count = work.channels.count;
    u32 job = worker;
    WCCL_ROLLED
    while (__builtin_expect(job + workers < count, 0)) job += workers;
    WCCL_ROLLED
    for (;; job -= workers) {
      body(job);
      if (job == worker) return;
    }
  }

  /// For after the offers are made.
  template <class Body> WCCL_DEVICE void each_meeting(Body body) const {
    each_job([&](u32 job) WCCL_INLINED { body(meeting(job, true)); });
  }

  WCCL_DEVICE void withdraw() const {
    each_meeting([](auto meeting) WCCL_INLINED { meeting.withdraw(); });
  }

  /// Ends a call that has made its offers, so that no result lands among the ones in any output.
  /// `wccl_core::executor` does the same on the CPU.
  WCCL_DEVICE void quit(bool has_moved) const {
    watch.raise();
    // The ports whose outputs this worker has written, and that did not wait for it to end.
    u32 left = 0;
    if (has_moved)
      left = u32(ballot(meeting(worker, true).has_peer_left())) & in_words(work.in_place).dests;
    release();
    each_meeting([&](auto meeting) WCCL_INLINED { meeting.quit(has_moved); });
    // A peer that has just seen these offers did not wait for its own to land.
    watch.settle();
    // Half a second, and the time that the call would take at 1 GB/s.
    const u64 kibibytes = work.task.total << work.task.element_shift >> 10;
    const u64 deadline =
        clock_ticks() + kMostTicksPerSecond / 2 + kibibytes * (kMostTicksPerSecond >> 20);
    each_meeting([&](auto meeting) WCCL_INLINED { meeting.await_guests(deadline); });
    if (left != 0) undo(left);
  }

  /// Overwrites the rank's chunk in these ports' outputs with ones.
  WCCL_DEVICE void undo(u32 ports) const {
    const Task& task = work.task;
    const u64 start = lesser(work.in_place.chunk * task.chunk, task.total);
    const u64 bytes = lesser(task.total - start, task.chunk) << task.element_shift;
    watch.fail(ports);
    WCCL_ROLLED
    for (; ports != 0; ports &= ports - 1)
      poison({0, 1}, work.executor.workers, watch.shares(ports & -ports),
             move.offers[__builtin_ctz(ports)].output + (start << task.element_shift), bytes);
  }

  /// Returns 0 once every peer has offered, and `kDeclined` once any has sent data.
  WCCL_DEVICE u32 meet(bool failed) const {
    const Offer offer = work.offers[lane_id() % MAX_PORTS];
    u32 declining_step = 0;
    release_buffers();
    each_job([&](u32 job) WCCL_INLINED {
      const auto opened = meeting(job, false);
      declining_step = opened.declining_step();
      if (!failed) opened.offer(offer);
      if (lane_id() == 0) move.counts = opened.counts;
    });
    wave_sync();
    const auto first = meeting(worker, true);
    if (any(failed)) return kFail;
    if (worker == 0) watch.journal(first.call());
    const Answer answer = first.await_offers(declining_step, move.offers[lane_id() % MAX_PORTS],
                                             [&]() WCCL_INLINED { withdraw(); });
    return answer == Answer::Offered ? 0 : answer == Answer::Declined ? kDeclined : kFail;
  }

  WCCL_DEVICE void describe(u32 piece, bool is_afterwards) const {
    const Task& task = work.task;
    const Step step = in_words(is_afterwards ? work.afterwards : work.in_place);
    const u64 offset = pieces.offset(piece);
    // A peer's input is read at the rank's own chunk.
    const Tile read = even_tile(task, step.chunk, offset, pieces.length()),
               written = even_tile(task, chunk_for(step, link.chunk), offset, pieces.length());
    const Offer& theirs = move.offers[lane_id() % MAX_PORTS];
    End from{read.input, 0, written.bytes}, to{written.output, 0, written.bytes};
    if (is_peer && has_lane(step.sources)) from.address += theirs.input - task.input;
    if (is_peer && has_lane(step.dests)) to.address += theirs.output - task.output;
    if (is_afterwards) from.address = to.address;
    const u32 mode = (pieces.are_tiles() ? 0 : kSpread) | (piece == pieces.first() ? kAcquire : 0) |
                     (pieces.is_last(piece) ? kRelease : 0);
    write_down<Scales>(task, step, work.own, from, to, written.most_bytes, mode, move);
  }

  /// Tells the peers that this worker is done with their buffers, and waits until theirs are.
  WCCL_DEVICE u32 leave() const {
    post_done();
    bool parted = true;
    each_meeting([&](auto meeting) WCCL_INLINED { parted = parted && meeting.part(); });
    acquire();
    return parted ? kStop : kFail;
  }

public:
  WCCL_DEVICE InPlace(const Work& work, u32 worker, Watch& watch, Move& move)
      : work(work), worker(worker), watch(watch), move(move), is_peer(has_lane(work.partners)),
        link(work.links[lane_id() % MAX_PORTS]) {}

  WCCL_DEVICE void post_done() const {
    each_meeting([](auto meeting) WCCL_INLINED { meeting.post_done(); });
  }

  /// Ends a visit whose work has come to `kStop` or `kFail`.
  WCCL_DEVICE u32 end_visit(u32 ending) const {
    if (ending == kStop) ending = leave();
    if (ending == kFail) quit(true);
    return ending;
  }

  /// Describes the next move, or returns `kStop`, `kFail`, `kDeclined` or `kVisit`. `progress`
  /// starts as `kNothingMoved`, and is then one more than the last piece.
  WCCL_DEVICE u32 next(u32& progress, bool failed) const {
    const bool begins = progress == kNothingMoved, was_afterwards = progress & kAfterwards;
    const u32 last = (progress & ~kAfterwards) - 1;
    const bool ends = !begins && pieces.is_last(last);
    if (ends && was_afterwards) return kStop;
    const u32 ending = begins ? meet(failed) : ends ? leave() : 0;
    if (ending == kStop && work.afterwards.repeat == 0) return kStop;
    if (__builtin_expect(ending & (kFail | kDeclined), 0)) {
      if (ending == kDeclined)
        withdraw();
      else if (!begins || !any(failed))
        quit(!begins);
      return ending;
    }
    if (Scales ? work.form == Form::Steps : begins && norms_as_it_pulls(work, move)) return kVisit;
    admit_next_kernel(work);
    const u32 piece = begins || ends ? pieces.first() : pieces.after(last);
    describe(piece, ends || was_afterwards);
    progress = (piece + 1) | (ends || was_afterwards ? kAfterwards : 0);
    return 0;
  }
};

} // namespace wccl
