// The small kernel: the quick attempt if there is one, then the plan in three phases.
#pragma once

#include "poison.h"
#include "quick_sum.h"
#include "small_plan.h"

namespace wccl {

/// For plans in which the rank has fewer than `Ports` peers.
template <class Math, u32 Ports> WCCL_DEVICE void run_small_plan(const Work& work) {
  // Rows for every wave of a block would take more shared memory than the general kernel does.
  constexpr u32 kSeats = QUICK_SUM_THREADS / kWave;
  WCCL_SHARED union {
    PortRows rows;
    PeerEnds ends[MAX_BLOCK_THREADS / QUICK_SUM_THREADS];
  } seats[kSeats];
  const Team team(false);
  if (team.worker >= work.executor.workers) return;
  Watch watch(work.executor, team.worker);
  const u32 job = team.worker;
  if constexpr (Math::kIsPlainSum)
    if (__builtin_expect(in_words(work.executor).quick, 1) &&
        __builtin_expect(try_quick_sum<Math, Ports>(work, job, watch, seats[team.seat].rows), 1))
      return;
  const WaveLog log{work.executor.trace};
  if (__builtin_expect(log.handle != 0, 0)) {
    // The ring may still be the previous kernel's.
    grid_dependency_wait();
    log.trace("start", job, 0);
  }
  SmallPlan<Math> plan(work, job, watch, seats[team.seat % kSeats].ends[team.seat / kSeats]);
  const bool succeeded = plan.template run<Ports - 1, SMALL_PORTS / Ports>();
  if (__builtin_expect(log.handle != 0 && succeeded, 0)) log.trace("moved", job, 0);
  if (__builtin_expect(succeeded, 1)) return;
  watch.fail();
  poison({0, 1}, work.executor.workers, watch.shares(), work.task.output, work.output_bytes);
}

} // namespace wccl
