// The small kernel: the quick attempt if there is one, then the plan in three phases, then the
// norm.
#pragma once

#include "fences.h"
#include "norm.h"
#include "poison.h"
#include "quick_sum.h"
#include "small_plan.h"

namespace wccl {

constexpr u32 kQuickRows = QUICK_SUM_BYTES / kWordRow;

/// Follows a small plan's sums. False after a failure.
template <class T>
WCCL_DEVICE bool norm_small(const Work& work, u32 worker, const Watch& watch, Roll& roll) {
  wave_sync();
  const Turnout turnout = roll.await(watch);
  if (turnout == Turnout::Left || turnout == Turnout::Failed) return turnout == Turnout::Left;
  acquire<Scope::Device>();
  const bool is_last = turnout == Turnout::Last;
  return AlignedNorm<T>(work, is_last ? 0 : worker, crews_of(work, is_last), watch)
      .run(is_last ? 1 : work.executor.workers);
}

/// How far a quick attempt has come.
enum class Attempt { GaveUp, Summed, Normed, Failed };

template <class Sum, u32 Ports>
WCCL_DEVICE Attempt norm_quickly(const Work& work, u32 job, Watch& watch, PortRows& rows,
                                 Roll& roll) {
  RowNorm<typename Sum::Element, 1, Rows::Lean> norm(work, job, work.crews, watch);
  u32 seen;
  const auto arrive = [&]() WCCL_INLINED { roll.arrive(); };
  const auto prepare = [&]() WCCL_INLINED { norm.prepare(), seen = roll.look(); };
  if (!try_quick_sum<Sum, Ports, kQuickRows, true>(work, job, watch, rows, arrive, prepare))
    return Attempt::GaveUp;
  const Pair sums = reinterpret_cast<const Pair*>(rows.words)[lane_id()];
  WCCL_ROLLED
  for (u32 polls = Waiter<Waiting::Brief>::kBriefPolls; __builtin_expect(!roll.is_full(seen), 0);
       seen = roll.look())
    if (--polls == 0) return norm.leave(sums), Attempt::Summed;
  return norm.finish(sums) ? Attempt::Normed : Attempt::Failed;
}

/// False if it gave up, or none was to be made.
template <class Math, u32 Ports>
WCCL_DEVICE bool sum_quickly(const Work& work, u32 job, Watch& watch, PortRows& rows) {
  // That would take more than the 128 registers that gfx9 has for a full block.
  if constexpr (!Math::kIsPlainSum && Ports > 2 && kWave == 64) return false;
  // One instance is fastest for a pair, and with more than four ports two rows are too slow.
  constexpr u32 kMost = Math::kIsPlainSum && Ports <= 4 ? kQuickRows : 1;
  constexpr u32 kUsual = Ports == 2 ? kMost : 1;
  const u32 needed = in_words(work.executor).quick;
  if (__builtin_expect(needed - 1 < kUsual, 1))
    return try_quick_sum<Math, Ports, kUsual, false>(work, job, watch, rows, [] {}, [] {});
  if constexpr (kMost > kUsual)
    if (needed == kMost)
      return try_quick_sum<Math, Ports, kMost, false>(work, job, watch, rows, [] {}, [] {});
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
  PortRows& rows = seats[team.seat % kSeats].rows;
  const bool has_norm = Math::kIsPlainSum && norms(work);
  // A norm may have more workers.
  const bool has_job = !Math::kIsPlainSum || job < u32(work.tiles);
  bool succeeded = false, has_failed = false;
  Roll roll(work, job);
  if (__builtin_expect(!Math::kIsPlainSum || in_words(work.executor).quick != QUICK_NORM, 1)) {
    if constexpr (Math::kFolds)
      succeeded = __builtin_expect(has_job, 1) && sum_quickly<Math, Ports>(work, job, watch, rows);
    if (__builtin_expect(succeeded && !has_norm, 1)) return watch.end_quick();
  } else if constexpr (Math::kIsPlainSum) {
    const Attempt attempt = norm_quickly<Math, Ports>(work, job, watch, rows, roll);
    // Results that are still in a cache could land on the ones of a worker that fails.
    if (kCostlyFences && attempt != Attempt::GaveUp) release<Scope::Device>();
    if (__builtin_expect(attempt == Attempt::Normed, 1)) return watch.end_quick();
    succeeded = attempt == Attempt::Summed;
    has_failed = attempt == Attempt::Failed;
  }

  if (!has_job) {
    grid_dependency_wait();
    succeeded = !any(watch.begin());
  } else if (!succeeded && !has_failed) {
    const WaveLog log{work.executor.trace};
    if (__builtin_expect(log.handle != 0, 0)) {
      // The ring may still be the previous kernel's.
      grid_dependency_wait();
      log.trace("start", job, 0);
    }
    if (has_norm && work.crews.own_tiles) grid_dependency_wait(), roll.arrive();
    SmallPlan<Math> plan(work, job, watch, seats[team.seat % kSeats].ends[team.seat / kSeats]);
    succeeded = plan.template run<Ports - 1, SMALL_PORTS / Ports>();
    if (__builtin_expect(log.handle != 0 && succeeded, 0)) log.trace("moved", job, 0);
  }
  if constexpr (Math::kIsPlainSum)
    if (has_norm && succeeded) {
      succeeded = norm_small<typename Math::Element>(work, job, watch, roll);
      if (kCostlyFences) release<Scope::Device>();
    }
  if (__builtin_expect(succeeded, 1)) return watch.end();
  watch.fail();
  poison_results(work, {0, 1}, watch.shares());
}

} // namespace wccl
