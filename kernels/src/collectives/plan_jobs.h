// A collective, as one job for each of its channels.
#pragma once

#include "in_place.h"
#include "poison.h"
#include "step.h"
#include "worker.h"

namespace wccl {

template <bool Scales> class PlanJobs {
  const Work& work;
  Stepper<Scales> stepper;
  u32 job = 0, channel;
  Track track{};

  WCCL_DEVICE Fifo fifo() const { return {work.bank, channel}; }
  WCCL_DEVICE Signature call() const { return {track.calls, work.task.what, work.task.count}; }
  WCCL_DEVICE u64 tile() const { return job + u64(track.round) * work.channels.count; }
  WCCL_DEVICE bool is_last_tile() const {
    return (tile() + work.channels.count) * work.task.tile_bytes >= work.task.chunk_bytes;
  }

  WCCL_DEVICE Step current_step() const {
    Step step = in_words(work.steps[track.position % POSITION_REPEAT]);
    const u32 repeats = track.position / POSITION_REPEAT;
    step.chunk += (step.chunk < repeats ? work.task.ranks : 0) - repeats;
    return step;
  }

public:
  static constexpr bool kIsPlan = true;

  WCCL_DEVICE PlanJobs(const Work& work, u32 worker) : work(work), channel(worker) {}
  WCCL_DEVICE u32 count() const { return work.channels.count; }
  WCCL_DEVICE bool is_done() const { return track.position == POSITION_DONE; }
  WCCL_DEVICE u32 traced_channel() const { return channel; }
  /// The plan's steps, counted on from one tile to the next.
  WCCL_DEVICE u32 traced_step() const {
    return track.round * step_count(work) + track.position % POSITION_REPEAT;
  }

  WCCL_DEVICE InPlace<Scales> in_place(u32 worker, Watch& watch, Move& move) const {
    return {work, worker, watch, move};
  }

  WCCL_DEVICE void open(u32 next_job, bool starts, const Watch& watch) {
    job = next_job;
    channel = channel_of(work.channels, job);
    const bool takes_part = has_lane(ports_read(work) | work.writes | 1u << work.own);
    track = broadcast(stepper.port.open(work, fifo(), takes_part), work.own);
    if (!starts) return;
    if (job == 0) watch.journal(call());
    track.position = 0;
    track.round = 0;
  }

  WCCL_DEVICE void save() const {
    if (!has_lane(ports_read(work) | work.writes | 1u << work.own)) return;
    const u64 at = work.links[lane_id()].tracks + fifo().track();
    if (lane_id() == work.own) store(at, track);
    if (has_lane(work.writes)) store<u32>(at, stepper.port.sent);
    if (has_lane(ports_read(work))) store<u32>(at + sizeof(Track), stepper.port.received);
  }

  WCCL_DEVICE Attempt attempt(Watch& watch, Move& move) {
    const Step step = current_step();
    const Obstacle obstacle = stepper.poll(fifo(), step, work.own, call(), move);
    if (any(obstacle.state != 0)) {
      const auto rank = [&] { return u32(work.links[lane_id()].rank); };
      return watch.spin(obstacle, call(), rank) ? Attempt::Blocked : Attempt::Failed;
    }
    const bool heard_all =
        work.task.ranks <= MAX_PORTS &&
        __builtin_popcount(step.sources | 1u << work.own) == int(work.task.ranks);
    if (heard_all) admit_next_kernel(work);
    stepper.describe(fifo(), work.task, step, work.own, tile(), move);
    return Attempt::Described;
  }

  WCCL_DEVICE void complete() {
    stepper.post(fifo(), call(), stepper.scalar_of(work.task));
    const u32 index = track.position % POSITION_REPEAT;
    if (track.position / POSITION_REPEAT + 1 < work.steps[index].repeat) {
      track.position += POSITION_REPEAT;
    } else if (index + 1 < step_count(work)) {
      track.position = index + 1;
    } else if (is_last_tile()) {
      track.calls++;
      track.position = POSITION_DONE;
    } else {
      track.position = 0;
      track.round++;
    }
  }

  WCCL_DEVICE void poison_outputs(const Team& team, Shares shares) const {
    poison({team.wave, team.waves}, work.executor.workers, shares, work.task.output,
           work.output_bytes);
  }
};

} // namespace wccl
