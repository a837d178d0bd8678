// A worker's life: take the next step that can run from any of its jobs, and move its data.
#pragma once

#include "move_vectors.h"
#include "move_words.h"

namespace wccl {

enum class Attempt { Described, Advanced, Blocked, Failed };

/// Goes round a worker's jobs without ever blocking on one, so ranks need not have equal grids.
template <class Jobs> class Rota {
  u32 worker, workers, count, job, unfinished;
  bool first_lap = true, opened = false;

public:
  WCCL_DEVICE Rota(u32 worker, u32 workers, u32 count)
      : worker(worker), workers(workers), count(count), job(worker),
        unfinished(worker >= count    ? 0
                   : count <= workers ? 1
                                      : (count - worker - 1) / workers + 1) {}

  /// Describes the next move, or returns `kStop` or `kFail`.
  WCCL_DEVICE u32 next(Jobs& jobs, Watch& watch, Move& move, bool failed) {
    WCCL_ROLLED
    while (unfinished > 0) {
      if (!opened) jobs.open(job, first_lap, watch);
      if (any(failed)) return kFail;
      const bool was_done = !opened && !first_lap && jobs.is_done();
      opened = true;
      if (!jobs.is_done()) {
        const Attempt attempt = jobs.attempt(watch, move);
        if (attempt == Attempt::Failed) return kFail;
        if (attempt != Attempt::Blocked) watch.moved();
        if (attempt == Attempt::Described) return 0;
        if (attempt == Attempt::Advanced || count <= workers) continue;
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

template <class Math, class Jobs, class Args> WCCL_DEVICE void run_worker(const Args& args) {
  WCCL_SHARED Move moves[MAX_BLOCK_THREADS / kWave];
  const Executor& executor = args.executor;
  const Team team(executor.wide);
  if (team.worker >= executor.workers) return;
  Move& move = moves[team.seat];
  Watch watch(executor, team.worker);
  Jobs jobs(args);
  Rota<Jobs> rota(team.worker, executor.workers, jobs.count());
  const WaveLog log{executor.trace};
  grid_dependency_wait();

  bool failed = false;
  if (team.leads()) {
    log.trace("start", team.worker, 0);
    watch.begin();
    failed = watch.has_failed();
    if (lane_id() == 0) move.abandoned = 0;
  }
  WCCL_ROLLED
  for (;;) {
    if (team.leads()) {
      const u32 ending = rota.next(jobs, watch, move, failed);
      if (ending == 0) log.trace("move", jobs.traced_channel(), jobs.traced_step());
      if (ending == kStop) watch.end();
      const Shares shares = ending == kFail ? watch.fail() : Shares{};
      if (ending != 0 && lane_id() == 0) {
        move.head.mode = ending;
        move.shares = shares;
      }
    }
    team.sync();
    const MoveHead head = move.head;
    if (head.mode & (kStop | kFail)) break;
    if (head.mode & kAcquire) acquire();
    if (head.mode & kVectors) {
      const Caching caching;
      if (!Math::kVectors || !(head.mode & kFold))
        copy_vectors(team, move, head, executor.unroll, caching);
      else if constexpr (Math::kVectors)
        fold_vectors<Math>(team, move, head, executor.unroll, caching);
    }
    if (Jobs::kLineRuns && head.mode & kLineRun &&
        !copy_line_run(team, move.from[0], move.to[0], watch))
      move.abandoned = 1;
    if (head.mode & kWords && !move_words(team, move, head, Math(args), watch)) move.abandoned = 1;
    if (head.mode & kRelease) release();
    team.sync();
    failed = move.abandoned;
    if (team.leads()) log.trace("moved", jobs.traced_channel(), jobs.traced_step());
    if (team.leads() && !failed) jobs.complete();
  }
  if (move.head.mode & kFail) jobs.poison_outputs(team, move.shares);
}

} // namespace wccl
