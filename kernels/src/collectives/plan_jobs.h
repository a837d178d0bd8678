// A collective, as one job for each of its channels. `wccl_core::executor` does the same on the
// CPU.
#pragma once

#include "exchange.h"
#include "fences.h"
#include "in_place.h"
#include "packing.h"
#include "poison.h"
#include <wccl/number.h>

namespace wccl {

/// For the leading wave, whose lane p tends port p. `Scales` is for the kernel that has all
/// arithmetic.
template <bool Scales> class PlanJobs {
  const Work& work;
  Watch& watch;
  Exchange<Waiting::Yielding, Scales> exchange;
  LaneLink link;
  /// With what the step under way sends to this lane's peer.
  u32 job = 0, sent_bytes = 0;
  Track track{};
  /// The ports that stand for the peers' own buffers.
  u32 visited = 0;

  WCCL_DEVICE u32 peers() const { return ports_read(work) | work.writes; }
  WCCL_DEVICE Signature call() const { return {track.calls, work.task.kind, work.task.count}; }

  /// The rounds that a step with these flags has had. Before its first, that wraps around.
  WCCL_DEVICE u32 turn(u32 flags) const {
    return track.round - (flags & STEP_LATE ? work.course.lag : 0);
  }
  WCCL_DEVICE bool has_laps() const { return __builtin_expect(work.course.laps > 1, 0); }
  WCCL_DEVICE u32 whole_turns(u32 flags) const {
    return has_laps() ? turn(flags) / work.course.laps : turn(flags);
  }
  WCCL_DEVICE u64 tile(u32 flags) const {
    return job + u64(whole_turns(flags)) * work.channels.count;
  }

  /// Goes on to the next step that has a tile in its round.
  WCCL_DEVICE void seek(u32 index) {
    WCCL_ROLLED
    for (;; index++) {
      if (index == step_count(work)) {
        index = 0;
        if (++track.round >= work.course.lag && tile(STEP_LATE) >= work.tiles) break;
      }
      track.position = index;
      if (is_visiting() && in_words(work.steps[index]).flags & STEP_EACH) continue;
      if (work.course.lag == 0 || tile(in_words(work.steps[index]).flags) < work.tiles) return;
    }
    // Parting counts a visit.
    track.calls += 1 - work.continues - is_visiting();
    track.position = POSITION_DONE;
  }

  WCCL_DEVICE Step current_step() const {
    Step step = in_words(work.steps[track.position % POSITION_REPEAT]);
    const u32 repeats = track.position / POSITION_REPEAT;
    step.chunk += (step.chunk < repeats ? work.task.ranks : 0) - repeats;
    return step;
  }

  WCCL_DEVICE u64 own_scalar() const {
    const Task& task = work.task;
    if (!Scales || task.scalar_address == 0) return Scales ? task.scalar : 0;
    u64 bits = 0;
    WCCL_ROLLED
    for (u32 i = 0; i < 1u << task.element_shift; i++)
      bits |= u64(load<u8>(task.scalar_address + i)) << 8 * i;
    return bits;
  }

  WCCL_DEVICE void describe(Step step, bool reads, bool writes, Move& move) {
    const Task& task = work.task;
    const u32 own = 1u << work.own;
    const bool reads_input =
        step.flags & STEP_EACH ? has_lane(step.dests | own) : step.sources & own;
    u32 moved = 0;
    if (has_laps()) {
      moved = turn(step.flags) % work.course.laps * work.course.lap_chunks;
      if (step.chunk + moved != work.course.kept_chunk) step.dests &= ~own;
    }
    Tile at = tile_of(task, chunk_for(step, link.chunk) + moved, reads_input, tile(step.flags));
    if (has_laps() && step.flags & STEP_EACH && reads &&
        link.chunk + moved != work.course.kept_chunk)
      at.bytes = 0;
    const bool lines = task.kind & KIND_LINES;
    End from{at.input, 0, at.bytes}, to{at.output, 0, at.bytes};
    if (reads) from = exchange.incoming(at.bytes, lines);
    if (writes) to = exchange.outgoing(at.bytes, lines);
    if (is_visiting() && has_lane(visited)) {
      from.address += move.offers[lane_id()].input - task.input;
      to.address += move.offers[lane_id()].output - task.output;
    }
    if (step.flags & STEP_KEEP) exchange.keep_slot();
    sent_bytes = at.bytes << (Scales && step.outgoing == Wire::Sums ? 2 - task.element_shift : 0);
    if (Scales && is_packed(step.outgoing))
      sent_bytes = Packing(step.outgoing).bytes(at.bytes >> task.element_shift);
    if (Scales && premultiplies(task) && has_lane(step.sources))
      move.scalars[place_in(step.sources)] = reads ? exchange.their_scalar : own_scalar();
    const u32 mode = lines ? 0 : bulk_mode(step.sources & ~own, step.dests & ~own);
    write_down<Scales>(task, step, work.own, from, to, at.most_bytes, mode, move);
  }

public:
  static constexpr bool kIsPlan = true, kVisits = Scales;

  WCCL_DEVICE PlanJobs(const Work& work, u32 worker, Watch& watch)
      : work(work), watch(watch), exchange({&work.bank, worker}, {watch}),
        link(work.links[lane_id() % MAX_PORTS]) {}
  WCCL_DEVICE u32 count() const { return work.channels.count; }
  WCCL_DEVICE bool is_done() const { return track.position == POSITION_DONE; }
  WCCL_DEVICE u32 traced_channel() const { return exchange.fifo.channel; }
  /// The plan's steps, counted on from one tile to the next.
  WCCL_DEVICE u32 traced_step() const {
    return track.round * step_count(work) + track.position % POSITION_REPEAT;
  }

  WCCL_DEVICE InPlace<Scales> in_place(u32 worker, Move& move) const {
    return {work, worker, watch, move};
  }

  WCCL_DEVICE void visit() { visited = work.partners; }
  WCCL_DEVICE bool is_visiting() const { return kVisits && visited != 0; }

  WCCL_DEVICE void open(u32 next_job, bool starts) {
    job = next_job;
    exchange.fifo.channel = channel_of(work.channels, job);
    Track opened{};
    if (has_lane(peers() | 1u << work.own)) opened = exchange.open(link, lane_id() != work.own);
    track = broadcast(opened, work.own);
    if (!starts) return;
    // The first step scatters.
    track.position = is_visiting();
    track.round = 0;
  }

  WCCL_DEVICE void journal() const { watch.journal(call()); }

  WCCL_DEVICE void save() const {
    if (has_lane(peers())) exchange.save(link);
    if (lane_id() == work.own) store(own_track(work, exchange.fifo), track);
  }

  /// Describes the next move if it is ready.
  WCCL_DEVICE Waited attempt(Move& move) {
    const Step step = current_step();
    const u32 own = 1u << work.own;
    const u32 fifos = ~(own | visited);
    const bool reads = has_lane(step.sources & fifos), writes = has_lane(step.dests & fifos);
    const Waited waited = exchange.begin(call(), reads, writes);
    if (waited != Waited::Ready) return waited;
    if (__builtin_popcount(step.sources | own) == int(work.task.ranks)) admit_next_kernel(work);
    describe(step, reads, writes, move);
    return Waited::Ready;
  }

  /// False if the call has failed.
  WCCL_DEVICE bool complete() {
    // Another node would succeed with what was read of a partner that has quit.
    if (is_visiting() &&
        !Meeting<Waiting::Patient>(work, {watch, 0, link.rank}, link, has_lane(visited),
                                   exchange.fifo, join(track.steps, track.calls))
             .still_stands())
      return false;
    exchange.end(call(), sent_bytes, own_scalar());
    const u32 index = track.position % POSITION_REPEAT;
    if (track.position / POSITION_REPEAT + 1 < work.steps[index].repeat)
      track.position += POSITION_REPEAT;
    else
      seek(index + 1);
    return true;
  }

  WCCL_DEVICE void poison_outputs(const Team& team, Shares shares) const {
    poison_results(work, {team.wave, team.waves}, shares);
  }
};

} // namespace wccl
