// A worker's life: take the next step that can run from any of its jobs, and move its data.
#pragma once

#include "fences.h"
#include "fold_any.h"
#include "line_run.h"
#include "quick_in_place.h"

namespace wccl {

/// Goes round a worker's jobs without ever blocking on one, so ranks need not have equal grids.
template <class Jobs> class JobCycle {
  u32 worker, workers, count, job, unfinished;
  bool first_lap = true, opened = false;

public:
  WCCL_DEVICE JobCycle(u32 worker, u32 workers, u32 count)
      : worker(worker), workers(workers), count(count), job(worker),
        unfinished(worker >= count    ? 0
                   : count <= workers ? 1
                                      : (count - worker - 1) / workers + 1) {}

  /// Describes the next move, or returns `kStop` or `kFail`.
  WCCL_DEVICE u32 next(Jobs& jobs, Move& move, bool failed) {
    WCCL_ROLLED
    while (unfinished > 0) {
      if (!opened) jobs.open(job, first_lap);
      if (any(failed)) return kFail;
      const bool was_done = !opened && !first_lap && jobs.is_done();
      opened = true;
      if (!jobs.is_done()) {
        const Waited waited = jobs.attempt(move);
        if (waited != Waited::Blocked) return waited == Waited::Failed ? kFail : 0;
        if (count <= workers) continue;
      }
      if (!was_done) {
        jobs.save();
        unfinished -= jobs.is_done();
      }
      opened = false;
      job += workers;
      if (job >= count) {
        job = worker;
        first_lap = false;
      }
    }
    return kStop;
  }
};

/// False if a wait for lines was given up.
template <class Math, bool LineRuns, class Args>
WCCL_DEVICE bool run_move(const Args& args, const Team& team, const Move& move, MoveHead head,
                          const Watch& watch) {
  const Executor& executor = args.executor;
  const bool spread = !LineRuns && head.mode & kSpread;
  const Split split{team.wave + (spread ? team.worker * team.waves : 0),
                    team.waves * (spread ? executor.workers : 1)};
  // Or the compiler waits inside the loops below, for loads that the leading wave may have made.
  await_loads();
  if (head.mode & kAcquire) acquire_together(team);
  if (head.mode & kVectors) {
    const Caching caching;
    if (!Math::kFolds || !(head.mode & kFold))
      copy_vectors(split, move, head, in_words(executor).unroll, caching);
    else if constexpr (Math::kIsPlainSum)
      fold_vectors<Math>(split, move, head, in_words(executor).unroll, caching);
    else if constexpr (Math::kFolds)
      fold_any_vectors(args.task, split, move, head, caching);
  }
  if (LineRuns && head.mode & kLineRun)
    return copy_line_runs(split, move.from[0], move.to[0], watch);
  if (head.mode & kWords && !move_words(split, move, head, Math(args), watch)) return false;
  if (!kCostlyFences && releases(head)) release();
  return true;
}

template <class Math, class Jobs, class Args> WCCL_DEVICE void run_worker(const Args& args) {
  WCCL_SHARED Move moves[MAX_BLOCK_THREADS / kWave];
  const Executor& executor = args.executor;
  const Team team(executor.wide);
  if (team.worker >= executor.workers) return;
  Move& move = moves[team.seat];
  Watch watch(executor, team.worker);
  constexpr u32 kNotInPlace = ~0u;
  u32 progress = kNotInPlace;
  if constexpr (Jobs::kIsPlan)
    progress = args.in_place.repeat != 0 ? u32(kNothingMoved) : kNotInPlace;
  if constexpr (Math::kIsPlainSum) {
    if (in_words(executor).quick)
      progress = try_quick_in_place<Math>(args, team.worker, watch, move);
    if (progress == kLeft) return;
  }
  Jobs jobs(args, team.worker, watch);
  JobCycle<Jobs> cycle(team.worker, executor.workers, jobs.count());
  const WaveLog log{executor.trace};
  grid_dependency_wait();

  bool failed = false;
  if (team.leads()) {
    log.trace("start", team.worker, 0);
    // Peers may have taken up the quick attempt's offer, so that has to run its course.
    failed = watch.begin() && progress != kOffered;
    if (lane_id() == 0) move.abandoned = 0;
  }
  if (progress == kOffered) progress = kNothingMoved;
  WCCL_ROLLED
  for (;;) {
    if (team.leads()) {
      u32 ending = kDeclined;
      if constexpr (Jobs::kIsPlan)
        if (progress != kNotInPlace)
          ending = jobs.in_place(team.worker, move).next(progress, failed);
      if (ending == kDeclined) {
        progress = kNotInPlace;
        ending = cycle.next(jobs, move, failed);
      }
      if (ending == 0) log.trace("move", jobs.traced_channel(), jobs.traced_step());
      // Results that are still in a cache could land on the ones of a worker that fails.
      if (kCostlyFences && ending == kStop && progress == kNotInPlace) release<Scope::Device>();
      if (ending == kStop) watch.end();
      if (ending == kFail) watch.fail();
      const Shares shares = ending == kFail ? watch.shares() : Shares{};
      if (ending != 0 && lane_id() == 0) {
        move.head.mode = ending;
        move.shares = shares;
      }
    }
    MoveHead head;
    WCCL_ROLLED
    do {
      team.sync();
      head = move.head;
      if (head.mode & (kStop | kFail)) {
        if (head.mode & kFail) jobs.poison_outputs(team, move.shares);
        return;
      }
      if (!run_move<Math, !Jobs::kIsPlan>(args, team, move, head, watch)) move.abandoned = 1;
      finish_accesses(team);
      team.sync();
      if (kCostlyFences && releases(head) && team.leads()) release();
      if (Math::kFolds && head.mode & kMoreParts && team.leads() && lane_id() == 0)
        move.take_part();
    } while (Math::kFolds && head.mode & kMoreParts);
    failed = move.abandoned;
    if (team.leads()) log.trace("moved", jobs.traced_channel(), jobs.traced_step());
    if (team.leads() && !failed && progress == kNotInPlace) jobs.complete();
  }
}

} // namespace wccl
