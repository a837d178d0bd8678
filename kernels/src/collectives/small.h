// The small kernel: the quick attempt if there is one, then the plan in three phases, then the norm.
#pragma once

#include "fences.h"
#include "norm.h"
#include "poison.h"
#include "quick_sum.h"
#include "small_plan.h"

namespace wccl {

/// Follows a small plan's sums. False after a failure.
template <class T> WCCL_DEVICE bool norm_small(const Work& work, u32 worker, const Watch& watch) {
  const u32 workers = work.executor.workers;
  bool normed;
  wave_sync();
  if (__builtin_expect(work.crews.are_lean, 1)) {
    normed = RowNorm<T, 1, Rows::Lean>(work, worker, watch).run(workers);
  } else {
    if (!work.crews.own_tiles && !await_workers(work, worker, watch)) return false;
    acquire<Scope::Device>();
    normed = RowNorm<T, 128 / kWave, Rows::Aligned>(work, worker, watch).run(workers);
  }
  // Results that are still in a cache could land on the ones of a worker that fails.
  if (kCostlyFences) release<Scope::Device>();
  return normed;
}

/// False if it gave up, or none was to be made.
template <class Math, u32 Ports>
WCCL_DEVICE bool sum_quickly(const Work& work, u32 job, Watch& watch, PortRows& rows) {
  constexpr u32 kMostRows = QUICK_SUM_BYTES / kWordRow;
  const u32 quick = in_words(work.executor).quick;
  if (__builtin_expect(quick == 1, 1)) return try_quick_sum<Math, Ports, 1>(work, job, watch, rows);
  if constexpr (Math::kIsPlainSum && kMostRows > 1)
    if (quick != 0) return try_quick_sum<Math, Ports, kMostRows>(work, job, watch, rows);
  return false;
}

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
  // A norm may have more workers.
  const bool has_job = job < u32(work.tiles), has_norm = Math::kIsPlainSum && norms(work);
  const bool was_quick = __builtin_expect(has_job, 1) &&
                         sum_quickly<Math, Ports>(work, job, watch, seats[team.seat % kSeats].rows);
  if (__builtin_expect(was_quick && !has_norm, 1)) return watch.end_quick();

  bool succeeded = was_quick;
  if (!has_job) {
    grid_dependency_wait();
    succeeded = !any(watch.begin());
  } else if (!was_quick) {
    const WaveLog log{work.executor.trace};
    if (__builtin_expect(log.handle != 0, 0)) {
      // The ring may still be the previous kernel's.
      grid_dependency_wait();
      log.trace("start", job, 0);
    }
    SmallPlan<Math> plan(work, job, watch, seats[team.seat % kSeats].ends[team.seat / kSeats]);
    succeeded = plan.template run<Ports - 1, SMALL_PORTS / Ports>();
    if (__builtin_expect(log.handle != 0 && succeeded, 0)) log.trace("moved", job, 0);
  }
  if constexpr (Math::kIsPlainSum)
    if (has_norm && succeeded) succeeded = norm_small<typename Math::Element>(work, job, watch);
  if (__builtin_expect(succeeded, 1)) return was_quick ? watch.end_quick() : watch.end();
  watch.fail();
  poison_results(work, {0, 1}, watch.shares());
}

} // namespace wccl
