// A collective on registered buffers: meet the peers, move the rank's whole chunk, meet again.
//
// An offer on any channel shows that its rank has started, and a call ends only once all its
// channels have. So a worker waits for offers on its first channel alone.
#pragma once

#include "describe.h"
#include "pieces.h"
#include "poison.h"

namespace wccl {

/// How far a worker has come in place. The quick attempt's only piece is number 0.
enum InPlaceProgress : u32 {
  kNothingMoved,
  kAllMoved,
  kAfterwards = 1u << 31,
  kOffered = ~2u,
  kLeft = ~1u,
};

/// For the leading wave. What lasts from one move to the next is kept in the `Move`.
template <bool Scales> class InPlace {
  const Work& work;
  const u32 worker;
  Watch& watch;
  Move& move;
  const bool is_peer;
  LaneLink link;
  const Pieces pieces{work, worker};

  /// Calls `body` for each of the worker's channels, ending with the first.
  template <class Body> WCCL_DEVICE void each_channel(Body body) const {
    const u32 workers = work.executor.workers, count = work.channels.count;
    u32 job = worker;
    WCCL_ROLLED
    while (__builtin_expect(job + workers < count, 0)) job += workers;
    WCCL_ROLLED
    for (;; job -= workers) {
      body(Fifo{work.bank, channel_of(work.channels, job)}, job);
      if (job == worker) return;
    }
  }

  WCCL_DEVICE u64 own_track(Fifo fifo) const { return work.links[work.own].tracks + fifo.track(); }
  WCCL_DEVICE Signature call(u64 counts) const {
    return {u32(counts >> 32), work.task.what, work.task.count};
  }

  /// The channel's calls, above those of them that were in place.
  WCCL_DEVICE u64 counts(Fifo fifo, u32 job) const {
    return job == worker ? move.counts : load<u64>(own_track(fifo));
  }

  WCCL_DEVICE bool spin(Obstacle obstacle, Signature ours) const {
    return watch.spin(obstacle, ours, [&] { return u32(link.rank); });
  }

  WCCL_DEVICE void post_done(Fifo fifo, u32 done) const {
    if (is_peer) store_shared<u64>(link.outbox + fifo.control() + DONE_OFFSET, done);
  }

  /// Left there, an offer would come true again when the sequence number wraps.
  WCCL_DEVICE void withdraw(Fifo fifo) const {
    if (is_peer) store_shared<u64>(link.outbox + fifo.control() + OFFER_OFFSET, 0);
  }

  WCCL_DEVICE void post_quit(Fifo fifo, u32 word) const {
    if (is_peer) store_shared<u32>(link.outbox + fifo.control() + QUIT_OFFSET, word);
  }

  /// A word that this lane's peer has written in the channel's control block.
  WCCL_DEVICE u32 told(Fifo fifo, u32 offset) const {
    return is_peer ? load_shared<u32>(link.inbox + fifo.control() + offset) : 0;
  }

  /// The ports whose outputs this worker has written, and that did not wait for it to end.
  WCCL_DEVICE u32 ports_that_left() const {
    const Fifo fifo{work.bank, channel_of(work.channels, worker)};
    const bool left = told(fifo, QUIT_OFFSET) == QUIT_LEFT;
    acquire();
    // A peer that has finished this call has left a later one.
    const bool finished = told(fifo, DONE_OFFSET) == u32(move.counts) + 1;
    return u32(ballot(left && !finished)) & in_words(work.in_place).dests;
  }

  /// Waits for the peers that have offered on this channel and are not done. They may be dead or
  /// stopped, so it does not wait past the deadline.
  WCCL_DEVICE void await_guests(Fifo fifo, u64 counts, u64 deadline) const {
    bool done, offers;
    WCCL_ROLLED
    do {
      pause();
      offers = told(fifo, OFFER_OFFSET + 4) == flag_of(call(counts).sequence);
      done = told(fifo, DONE_OFFSET) == u32(counts) + 1;
    } while (any(offers && !done && i64(clock_ticks() - deadline) < 0));
    if (!done) post_quit(fifo, QUIT_LEFT);
  }

  /// Ends a call that has made its offers, so that no result lands among the ones in any output.
  /// `wccl_core::executor` does the same on the CPU.
  WCCL_DEVICE void quit(bool has_moved) const {
    watch.raise();
    const u32 left = has_moved ? ports_that_left() : 0;
    release();
    each_channel([&](Fifo fifo, u32 job) WCCL_INLINED {
      withdraw(fifo);
      // A slow peer may yet read the ones as input, and must not find that this rank is done.
      if (has_moved) post_done(fifo, u32(counts(fifo, job)));
      release();
      post_quit(fifo, QUIT_WAITING);
    });
    // A peer that has just seen these offers did not wait for its own to land.
    watch.settle();
    // Half a second, and the time that the call would take at 1 GB/s.
    const u64 patience =
        kMostTicksPerSecond / 2 + (work.task.total_bytes >> 10) * (kMostTicksPerSecond >> 20);
    const u64 deadline = clock_ticks() + patience;
    each_channel([&](Fifo fifo, u32 job)
                     WCCL_INLINED { await_guests(fifo, counts(fifo, job), deadline); });
    if (left != 0) undo(left);
  }

  /// Overwrites the rank's chunk in these ports' outputs with ones.
  WCCL_DEVICE void undo(u32 ports) const {
    const Task& task = work.task;
    const u64 start = work.in_place.chunk * task.chunk_bytes;
    const u64 bytes = lesser(task.total_bytes - lesser(start, task.total_bytes), task.chunk_bytes);
    watch.fail(ports);
    WCCL_ROLLED
    for (; ports != 0; ports &= ports - 1)
      poison({0, 1}, work.executor.workers, watch.shares(ports & -ports),
             move.offers[__builtin_ctz(ports)].output + start, bytes);
  }

  /// Returns 0 once every peer has offered, and `kDeclined` once any has sent data.
  WCCL_DEVICE u32 meet(bool failed) const {
    const Offer offer = work.offers[lane_id() % MAX_PORTS];
    u64 counts = 0;
    u32 channel = 0, step = 0;
    release_buffers();
    each_channel([&](Fifo fifo, u32) WCCL_INLINED {
      channel = fifo.channel;
      counts = load<u64>(own_track(fifo));
      if (!is_peer) return;
      step = FIRST_STEP + load<u32>(link.tracks + fifo.track() + sizeof(Track));
      const u64 at = link.outbox + fifo.control() + OFFER_OFFSET;
      const u32 flag = flag_of(call(counts).sequence);
      if (failed) return;
      call(counts).store(at, flag);
      store_line(at + 32, flag, offer.input);
      store_line(at + 48, flag, offer.output);
    });
    const Signature ours = call(counts);
    if (worker == 0) watch.journal(ours);
    if (any(failed)) return kFail;
    if (lane_id() == 0) move.counts = counts;

    const Fifo fifo{work.bank, channel};
    const u64 at = link.inbox + fifo.control() + OFFER_OFFSET;
    const u32 flag = flag_of(ours.sequence);
    WCCL_ROLLED
    for (;;) {
      Obstacle obstacle;
      bool declined = false;
      const bool has_quit = told(fifo, QUIT_OFFSET) != 0;
      if (is_peer) {
        const Pair input = load_shared<Pair>(at + 32), output = load_shared<Pair>(at + 48);
        const Pair header = load_shared<Pair>(link.inbox + fifo.header(step));
        obstacle.expect(Signed::load(at), flag, ours);
        if ((flag_errors(input, flag) | flag_errors(output, flag)) != 0)
          obstacle.state = REPORT_READING | REPORT_WAITING;
        declined = has_flag(header, flag_of(step));
        move.offers[lane_id()] = {data_of(input), data_of(output)};
      }
      if (__builtin_expect(any(has_quit), 0)) {
        // The call cannot end now. Let that peer go, and wait for it alone.
        each_channel([&](Fifo fifo, u32) WCCL_INLINED { withdraw(fifo); });
        if (!(obstacle.state & REPORT_MISMATCH))
          obstacle.state = has_quit ? REPORT_READING | REPORT_WAITING : 0;
      }
      if (!any(obstacle.state != 0)) return 0;
      if (any(declined)) return kDeclined;
      if (!spin(obstacle, ours)) return kFail;
    }
  }

  WCCL_DEVICE void describe(u32 piece, bool is_afterwards) const {
    const Task& task = work.task;
    const Step step = in_words(is_afterwards ? work.afterwards : work.in_place);
    const u32 lane = lane_id() % MAX_PORTS, chunk = chunk_for(step, lane);
    const u64 offset = pieces.offset(piece);
    const u32 bytes = tile_length(task, chunk, offset, pieces.bytes());
    const bool reads = is_peer && has_lane(step.sources), writes = is_peer && has_lane(step.dests);
    const u64 input = reads ? move.offers[lane].input : in_words(task).input;
    const u64 output = writes ? move.offers[lane].output : in_words(task).output;
    const End from{input + step.chunk * task.input_stride + offset, 0, bytes};
    const End to{output + chunk * task.output_stride + offset, 0, bytes};
    const u32 mode = (pieces.are_tiles() ? 0 : kSpread) | (piece == pieces.first() ? kAcquire : 0) |
                     (pieces.is_last(piece) ? kRelease : 0);
    write_down<Scales>(task, step, work.own, is_afterwards ? to : from, to, mode, move);
  }

  /// Tells the peers that this worker is done with their buffers, and waits until theirs are.
  WCCL_DEVICE u32 leave() const {
    each_channel([&](Fifo fifo, u32 job)
                     WCCL_INLINED { post_done(fifo, u32(counts(fifo, job)) + 1); });
    u32 ending = kStop;
    each_channel([&](Fifo fifo, u32 job) WCCL_INLINED {
      const Signature ours = call(counts(fifo, job));
      const u32 done = u32(counts(fifo, job)) + 1;
      WCCL_ROLLED
      while (ending != kFail) {
        Obstacle obstacle;
        if (is_peer && told(fifo, DONE_OFFSET) != done)
          obstacle.state = REPORT_READING | REPORT_WAITING;
        if (!any(obstacle.state != 0)) break;
        if (!spin(obstacle, ours)) ending = kFail;
      }
      if (ending == kFail) return;
      watch.moved();
      withdraw(fifo);
      if (lane_id() == 0) store(own_track(fifo), join(done, ours.sequence + 1));
    });
    acquire();
    return ending;
  }

public:
  WCCL_DEVICE InPlace(const Work& work, u32 worker, Watch& watch, Move& move)
      : work(work), worker(worker), watch(watch), move(move), is_peer(has_lane(work.writes)),
        link(work.links[lane_id() % MAX_PORTS]) {}

  /// Describes the next move, or returns `kStop`, `kFail` or `kDeclined`. `progress` starts as
  /// `kNothingMoved`, and is then one more than the last piece.
  WCCL_DEVICE u32 next(u32& progress, bool failed) const {
    const bool begins = progress == kNothingMoved, was_afterwards = progress & kAfterwards;
    const u32 last = (progress & ~kAfterwards) - 1;
    const bool ends = !begins && pieces.is_last(last);
    if (ends && was_afterwards) return kStop;
    const u32 ending = begins ? meet(failed) : ends ? leave() : 0;
    if (ending == kStop && work.afterwards.repeat == 0) return kStop;
    if (ending != kFail) watch.moved();
    if (__builtin_expect(ending & (kFail | kDeclined), 0)) {
      if (ending == kDeclined)
        each_channel([&](Fifo fifo, u32) WCCL_INLINED { withdraw(fifo); });
      else if (!begins || !any(failed))
        quit(!begins);
      return ending;
    }
    admit_next_kernel(work);
    const u32 piece = begins || ends ? pieces.first() : pieces.after(last);
    describe(piece, ends || was_afterwards);
    progress = (piece + 1) | (ends || was_afterwards ? kAfterwards : 0);
    return 0;
  }
};

} // namespace wccl
