// A worker's life: take the next step that can run from any of its jobs, and move its data.
#pragma once

#include "fences.h"
#include "fold_any.h"
#include "line_run.h"
#include "move_packed.h"
#include "norm.h"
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
      if (!opened && first_lap && job == 0) jobs.journal();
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
  if constexpr (Math::kScales)
    if (head.mode & (kInt8 | kInt4)) move_packed(args.task, split, move, head);
  if (LineRuns && head.mode & kLineRun)
    return copy_line_runs(split, move.from[0], move.to[0], watch);
  if (head.mode & kWords && !move_words(split, move, head, Math(args), watch)) return false;
  if (!kCostlyFences && releases(head)) release();
  return true;
}

/// Gives the whole team what its leading wave has.
WCCL_DEVICE u32 tell_team(const Team& team, Move& move, u32 ending) {
  team.sync();
  if (team.leads() && lane_id() == 0) move.head.mode = ending;
  team.sync();
  return move.head.mode;
}

/// Makes moves until it comes to `kStop`, `kFail` or, for a norm, `kVisit`.
template <class Math, class Jobs, class Args>
WCCL_DEVICE u32 run_moves(const Args& args, const Team& team, Watch& watch, Move& move,
                          u32 progress) {
  const Executor& executor = args.executor;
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
      if constexpr (Jobs::kVisits)
        if (ending == kVisit) jobs.visit(), ending = kDeclined;
      if (ending == kDeclined) {
        progress = kNotInPlace;
        ending = cycle.next(jobs, move, failed);
        if constexpr (Jobs::kVisits)
          if (ending != 0 && jobs.is_visiting())
            ending = jobs.in_place(team.worker, move).end_visit(ending);
      }
      if (ending == 0) log.trace("move", jobs.traced_channel(), jobs.traced_step());
      // Results that are still in a cache could land on the ones of a worker that fails.
      if (kCostlyFences && ending == kStop && progress == kNotInPlace) release<Scope::Device>();
      if (ending != 0 && lane_id() == 0) move.head.mode = ending;
    }
    MoveHead head;
    WCCL_ROLLED
    do {
      team.sync();
      head = move.head;
      if (head.mode & (kStop | kFail | kVisit)) return head.mode;
      if (!run_move<Math, !Jobs::kIsPlan>(args, team, move, head, watch)) move.abandoned = 1;
      finish_accesses(team);
      team.sync();
      if (kCostlyFences && releases(head) && team.leads()) release();
      if (Math::kFolds && head.mode & kMoreParts && team.leads() && lane_id() == 0)
        move.take_part();
    } while (Math::kFolds && head.mode & kMoreParts);
    failed = move.abandoned;
    if (team.leads()) log.trace("moved", jobs.traced_channel(), jobs.traced_step());
    if (team.leads() && !failed && progress == kNotInPlace) failed = !jobs.complete();
  }
}

/// Follows the sums or, if it `pulls`, makes them too. The leading wave gets `kStop` or `kFail`.
template <class Math>
WCCL_DEVICE u32 run_norm(const Work& work, const Team& team, Watch& watch, Move& move, bool pulls,
                         u32 ticket) {
  Turnout turnout = Turnout::All;
  if (team.leads() && (!pulls || work.crews.size > 1))
    turnout =
        Roll(work, team.worker, pulls ? RollOf::Pull : RollOf::Sums, pulls, ticket).await(watch);
  if (team.leads() && lane_id() == 0) move.abandoned = 0;
  turnout = Turnout(tell_team(team, move, u32(turnout)));
  // A pull needs no other worker's sums, and its peer waits for each worker.
  if (!pulls && turnout == Turnout::Left) return kStop;
  if (!pulls && turnout == Turnout::Failed) return kFail;
  acquire_together(team);
  const Split split =
      !pulls && turnout == Turnout::Last
          ? Split{team.wave, team.waves}
          : Split{team.worker * team.waves + team.wave, work.executor.workers * team.waves};
  const Crews crews = crews_of(work, turnout != Turnout::All);
  const u64 peer = pulls ? move.offers[work.own ^ 1].input : 0;
  const auto visit = [&]() WCCL_INLINED { return InPlace<false>(work, team.worker, watch, move); };
  const auto has_read = [&]() WCCL_INLINED {
    if (!team.wide) visit().post_done();
  };
  if (turnout == Turnout::Failed || !norm_rows<Math>(work, split, crews, watch, peer, has_read))
    move.abandoned = 1;
  finish_accesses(team);
  team.sync();
  const u32 ending = move.abandoned ? kFail : kStop;
  if (kCostlyFences && team.leads()) release<Scope::Device>();
  if (!pulls || !team.leads()) return ending;
  return visit().end_visit(ending);
}

template <class Math, class Jobs, class Args> WCCL_DEVICE void run_worker(const Args& args) {
  WCCL_SHARED Move moves[MAX_BLOCK_THREADS / kWave];
  const Team team(args.executor.wide);
  if (team.worker >= args.executor.workers) return;
  Move& move = moves[team.seat];
  Watch watch(args.executor, team.worker);
  u32 progress = kNotInPlace;
  if constexpr (Jobs::kIsPlan)
    progress = args.in_place.repeat != 0 ? u32(kNothingMoved) : kNotInPlace;
  [[maybe_unused]] u32 ticket = 0;
  if constexpr (Math::kIsPlainSum) {
    // Only once it has read does a pull let its peer go on, so it must not wait for that peer's
    // other workers before.
    if (__builtin_expect(norms(args), 0) && args.ports == 2 && args.in_place.repeat != 0 &&
        args.crews.size > 1) {
      grid_dependency_wait();
      ticket = Roll(args, team.worker, RollOf::Pull).arrive();
    }
    if (in_words(args.executor).quick)
      progress = try_quick_in_place<Math>(args, team.worker, watch, move);
    if (progress == kLeft && !norms(args)) return watch.end_quick();
  }
  const bool was_quick = progress == kLeft || progress == kMet;
  u32 ending = progress == kMet ? kVisit : kStop;
  if (!was_quick) ending = run_moves<Math, Jobs>(args, team, watch, move, progress);
  if constexpr (Math::kFolds)
    if (ending != kFail && args.norm.width != 0) {
      ending =
          run_norm<Math>(args, team, watch, move, Math::kIsPlainSum && ending == kVisit, ticket);
      ending = tell_team(team, move, ending);
    }
  if (ending == kStop) {
    if (team.leads()) was_quick ? watch.end_quick() : watch.end();
    return;
  }
  if (team.leads()) {
    watch.fail();
    const Shares shares = watch.shares();
    if (lane_id() == 0) move.shares = shares;
  }
  team.sync();
  Jobs(args, team.worker, watch).poison_outputs(team, move.shares);
}

} // namespace wccl
