// A collective, as one job for each of its channels.
#pragma once

#include "step.h"
#include "worker.h"

namespace wccl {

template <bool Scales> class PlanJobs {
  /// Between the two positions of a call in place. A job is never set aside there.
  static constexpr u32 kInPlace = POSITION_OFFERED - 1;

  const Work& work;
  Stepper<Scales> stepper;
  u32 job = 0, channel = 0;
  Track track{};

  WCCL_DEVICE Fifo fifo() const { return {work.bank, channel}; }
  WCCL_DEVICE Signature call() const { return {track.calls, work.task.what, work.task.count}; }
  WCCL_DEVICE u64 tile() const { return job + u64(track.round) * work.channels.count; }
  WCCL_DEVICE bool is_last_tile() const {
    const u32 tile_bytes = track.position == kInPlace ? work.in_place_tile : work.task.tile_bytes;
    return (tile() + work.channels.count) * tile_bytes >= work.task.chunk_bytes;
  }

  WCCL_DEVICE Step current_step() const {
    Step step = work.steps[track.position % POSITION_REPEAT];
    const u32 repeats = track.position / POSITION_REPEAT;
    step.chunk += (step.chunk < repeats ? work.task.ranks : 0) - repeats;
    if (step.flags & STEP_FOLLOW) step.sources = u16(1u << step.chunk);
    return step;
  }

  WCCL_DEVICE void offer() {
    // Peers may touch the buffers as soon as they see this. On NVIDIA the end of the kernel that
    // wrote them has released them already.
#if !WCCL_NVPTX
    release();
#endif
    if (!has_lane(work.writes)) return;
    const u64 at = stepper.port.outbox + fifo().control() + OFFER_OFFSET;
    const Offer offer = work.offers[lane_id()];
    const u32 flag = flag_of(track.calls);
    call().store(at, flag);
    store_line(at + 32, flag, u32(offer.input), u32(offer.input >> 32));
    store_line(at + 48, flag, u32(offer.output), u32(offer.output >> 32));
  }

  /// Goes in place once every peer has offered, and through the FIFOs once any has sent data.
  WCCL_DEVICE Obstacle settle_offers(Move& move) {
    Obstacle obstacle;
    bool declined = false;
    if (has_lane(work.reads)) {
      const Port& port = stepper.port;
      const u64 at = port.inbox + fifo().control() + OFFER_OFFSET;
      const u32 flag = flag_of(track.calls);
      const Pair input = load_shared<Pair>(at + 32), output = load_shared<Pair>(at + 48);
      const Pair header = load_shared<Pair>(port.inbox + fifo().header(port.receiving()));
      obstacle.expect(Signed::load(at), flag, call());
      if (!has_flag(input, flag) || !has_flag(output, flag))
        obstacle.state = REPORT_READING | REPORT_WAITING;
      declined = has_flag(header, flag_of(port.receiving()));
      move.offers[lane_id()] = {data_of(input), data_of(output)};
    }
    if (any(declined)) {
      track.position = 0;
      return {};
    }
    if (!any(obstacle.state != 0)) track.position = kInPlace;
    return obstacle;
  }

  WCCL_DEVICE Obstacle leave() {
    Obstacle obstacle;
    const u64 done = stepper.port.inbox + fifo().control() + DONE_OFFSET;
    if (has_lane(work.reads) && u32(load_shared<u64>(done)) != track.steps)
      obstacle.state = REPORT_READING | REPORT_WAITING;
    if (!any(obstacle.state != 0)) {
      acquire();
      finish();
    }
    return obstacle;
  }

  WCCL_DEVICE void finish() {
    // Left there, an offer would come true again when the sequence number wraps.
    if (work.in_place.repeat != 0 && has_lane(work.writes))
      store_shared<u64>(stepper.port.outbox + fifo().control() + OFFER_OFFSET, 0);
    track.calls++;
    track.position = POSITION_DONE;
  }

public:
  static constexpr bool kLineRuns = false;

  WCCL_DEVICE explicit PlanJobs(const Work& work) : work(work) {}
  WCCL_DEVICE u32 count() const { return work.channels.count; }
  WCCL_DEVICE bool is_done() const { return track.position == POSITION_DONE; }
  WCCL_DEVICE u32 traced_channel() const { return channel; }
  /// The plan's steps, counted on from one tile to the next.
  WCCL_DEVICE u32 traced_step() const {
    if (track.position == kInPlace) return track.round;
    return track.round * work.step_count + track.position % POSITION_REPEAT;
  }

  WCCL_DEVICE void open(u32 next_job, bool starts, const Watch& watch) {
    job = next_job;
    channel = channel_of(work.channels, job);
    const bool takes_part = has_lane(work.reads | work.writes | 1u << work.own);
    track = shuffle(stepper.port.open(work, fifo(), takes_part), work.own);
    if (!starts) return;
    if (job == 0) watch.journal(call());
    track.position = work.in_place.repeat != 0 ? POSITION_OFFERED : 0;
    track.round = 0;
    if (work.in_place.repeat != 0) offer();
  }

  WCCL_DEVICE void save() const {
    if (!has_lane(work.reads | work.writes | 1u << work.own)) return;
    const u64 at = work.links[lane_id()].tracks + fifo().track();
    if (lane_id() == work.own) store(at, track);
    if (has_lane(work.writes)) store<u32>(at, stepper.port.sent);
    if (has_lane(work.reads)) store<u32>(at + sizeof(Track), stepper.port.received);
  }

  WCCL_DEVICE Attempt attempt(Watch& watch, Move& move) {
    const u32 position = track.position;
    const bool in_place = position == kInPlace;
    const Step step = position >= kInPlace ? work.in_place : current_step();
    Obstacle obstacle;
    if (position == POSITION_OFFERED) obstacle = settle_offers(move);
    if (position == POSITION_LEAVING) obstacle = leave();
    if (position < kInPlace) obstacle = stepper.poll(fifo(), step, work.own, call(), move);
    if (any(obstacle.state != 0)) {
      const auto rank = [&] { return u32(work.links[lane_id()].rank); };
      return watch.spin(obstacle, call(), rank) ? Attempt::Blocked : Attempt::Failed;
    }
    if (position > kInPlace) return Attempt::Advanced;
    const u32 fences =
        !in_place ? 0 : (track.round == 0 ? kAcquire : 0) | (is_last_tile() ? kRelease : 0);
    stepper.describe(fifo(), work.task, step, work.own, tile(), in_place ? work.in_place_tile : 0,
                     fences, move);
    return Attempt::Described;
  }

  WCCL_DEVICE void complete() {
    if (track.position == kInPlace) {
      if (is_last_tile()) {
        track.steps++;
        track.position = POSITION_LEAVING;
        if (has_lane(work.writes))
          store_shared<u64>(stepper.port.outbox + fifo().control() + DONE_OFFSET, track.steps);
      }
      track.round++;
      return;
    }
    stepper.post(fifo(), call(), stepper.scalar_of(work.task));
    const u32 index = track.position % POSITION_REPEAT;
    if (track.position / POSITION_REPEAT + 1 < work.steps[index].repeat) {
      track.position += POSITION_REPEAT;
    } else if (index + 1 < work.step_count) {
      track.position = index + 1;
    } else if (is_last_tile()) {
      finish();
    } else {
      track.position = 0;
      track.round++;
    }
  }

  WCCL_DEVICE void poison_outputs(const Team& team, Shares shares) const {
    poison(team, work.executor.workers, shares, work.task.output, work.output_bytes);
  }
};

} // namespace wccl
