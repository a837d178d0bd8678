// How a worker waits, tells the host what it waits for, and fails.
#pragma once

#include "notice.h"

#define WCCL_STATUS(field) __builtin_offsetof(Status, field)

namespace wccl {

/// Consecutive workers' parts of an output, wrapping around.
struct Shares {
  u32 first, count;
};

/// Every method is for the whole wave.
class Watch {
  /// Above `kFailed` lies a set of ports: see `fail`.
  enum Mark : u32 { kIdle, kRunning, kFailed };
  static constexpr u32 kPortsShift = 2;
  static_assert(MARK_QUICK % (1 << kPortsShift) == kIdle);
  /// The host is a long way off, so it is asked only once in this many spins.
  static constexpr u32 kSpinsPerLook = 256;
  static constexpr u32 kSpinsToReport = 4 * kSpinsPerLook;
  /// Reads of one word on the host queue up. So the workers take turns, this many at each look.
  static constexpr u32 kAskers = 16;

  const Executor& executor;
  u32 worker, spins = 0, turn = worker;
  /// From `kSpinsToReport` on, the lane whose peer the report names, or `kWave`.
  u32 reported = kWave;

  WCCL_DEVICE u64 mark_of(u32 index) const { return executor.marks + 4 * (FIRST_MARK + index); }
  WCCL_DEVICE u32 load_mark(u32 index) const {
    return load_shared<u32, Scope::Device>(mark_of(index));
  }
  WCCL_DEVICE void mark(u32 mark) const {
    if (lane_id() == 0) store_shared<u32, Scope::Device>(mark_of(worker), mark);
  }
  WCCL_DEVICE u64 report() const {
    return executor.status + WCCL_STATUS(reports) + worker * sizeof(Report);
  }
  WCCL_DEVICE static void store_words(u64 at, Signature call) {
    store_shared<u64>(at, call.sequence);
    store_shared<u64>(at + 8, call.kind);
    store_shared<u64>(at + 16, u32(call.count));
    store_shared<u64>(at + 24, call.count >> 32);
  }

public:
  WCCL_DEVICE Watch(const Executor& executor, u32 worker) : executor(executor), worker(worker) {}

  /// Whether some call has failed. Each lane asks for itself, so the load overlaps with others.
  WCCL_DEVICE bool has_failed() const {
    return load_shared<u32, Scope::Device>(executor.marks) != 0;
  }

  /// Returns `has_failed`. The mark goes first, since a worker that fails waits only for those that
  /// it finds running. A fence between the two would slow every call, so that worker allows for a
  /// mark that is still on its way.
  WCCL_DEVICE bool begin() const {
    mark(kRunning);
    return has_failed();
  }

  WCCL_DEVICE void end() const { mark(kIdle); }
  /// As idle, but tests can tell.
  WCCL_DEVICE void end_quick() const { mark(MARK_QUICK); }

  /// Not for a call behind a failed one, which has the same number and would replace it.
  WCCL_DEVICE void journal(Signature call) const {
    const u64 entry = executor.status + WCCL_STATUS(journal) + call.sequence % JOURNAL_ENTRIES * 32;
    if (lane_id() == 0) Notice<2, false>().post(entry, flag_of(call.sequence), call);
  }

  /// One spin of a wait. False if the wait is to be given up.
  WCCL_DEVICE bool spin(u32 askers = kAskers) {
    pause();
    if (__builtin_expect(++spins % kSpinsPerLook != 0, 1)) return true;
    if (spins == 2 * kSpinsToReport) spins = kSpinsToReport;
    const bool asks = (turn += askers) >= executor.workers;
    if (asks) turn %= askers;
    return !any(has_failed() ||
                (asks && load_shared<u64>(executor.status + WCCL_STATUS(abort)) != 0));
  }

  /// For a wait on the rank's other workers. They hear of an abort, unless they find no room to
  /// run.
  WCCL_DEVICE bool spin_at_home() { return spin(1); }

  WCCL_DEVICE bool are_all_running() const {
    bool are_running = true;
    WCCL_ROLLED
    for (u32 other = lane_id(); other < executor.workers; other += kWave)
      are_running &= load_mark(other) == kRunning;
    return all(are_running);
  }

  /// One spin of a wait for peers, each lane's at `rank`. False after a mismatch too.
  WCCL_DEVICE bool spin(Obstacle obstacle, Signature ours, u32 rank) {
    const u32 state = obstacle.state();
    const LaneMask wrong = ballot(state & REPORT_MISMATCH);
    if (__builtin_expect(wrong != 0 || spins + 1 >= kSpinsToReport, 0)) {
      // A report stands while its peer holds up any of the worker's jobs. Then another is named.
      if (spins >= kSpinsToReport && any(lane_id() == reported && state != 0))
        spins = kSpinsToReport + spins % kSpinsPerLook;
      if (!wrong && (spins + 1) % kSpinsToReport != 0) {
        // Shows that the report is not that of a kernel which has lost its turn on the GPU.
        if (spins % kSpinsPerLook == 0 && lane_id() == 0)
          store_shared<u64>(report() + __builtin_offsetof(Report, theirs), clock_ticks());
        return spin();
      }
      const LaneMask stuck = wrong ? wrong : ballot(state != 0);
      reported = stuck != 0 ? lowest_lane(stuck) : kWave;
      if (lane_id() == reported) {
        store_words(report() + __builtin_offsetof(Report, ours), ours);
        store_words(report() + __builtin_offsetof(Report, theirs), obstacle.theirs);
        store_shared<u64>(report() + __builtin_offsetof(Report, stamp), clock_ticks());
        release();
        store_shared<u64>(report(), join(state, rank));
      }
      release();
      wave_sync();
      if (wrong) return false;
    }
    return spin();
  }

  /// Ends a wait, and takes back its report.
  WCCL_DEVICE void moved() {
    if (__builtin_expect(spins >= kSpinsToReport, 0)) {
      if (lane_id() == 0) store_shared<u64>(report(), 0);
      release();
    }
    spins = 0;
  }

  /// Fails this call and all later ones.
  WCCL_DEVICE void raise() const {
    if (lane_id() == 0) {
      store_shared<u32, Scope::Device>(executor.marks, 1);
      store_shared<u64>(executor.status + WCCL_STATUS(faulted), 1);
    }
  }

  /// Releases, and gives others' stores that are on their way the time of many trips to the host.
  WCCL_DEVICE void settle() const {
    constexpr u32 kTrips = 32;
    release();
    WCCL_ROLLED
    for (u32 trips = 0; trips < kTrips; pause())
      trips += all(load_shared<u64>(executor.status + WCCL_STATUS(faulted)) != 0);
  }

  /// Says that this worker writes no more results, and in which ports' outputs it has some to undo.
  WCCL_DEVICE void fail(u32 ports = 0) const {
    raise();
    settle();
    mark(kFailed | ports << kPortsShift);
  }

  /// After `fail`, waits until no worker writes results any more. Returns this worker's share of an
  /// output, with those up to the next worker that has failed with the same `ports`.
  WCCL_DEVICE Shares shares(u32 ports = 0) const {
    const u32 wanted = kFailed | ports << kPortsShift;
    u32 idle = executor.workers;
    WCCL_ROLLED
    for (u32 base = 1; base < executor.workers;) {
      const u32 distance = base + lane_id(), other = worker + distance;
      const u32 wrapped = other < executor.workers ? other : other - executor.workers;
      const u32 found = distance < executor.workers ? load_mark(wrapped) : kIdle;
      // A running worker sees the failure in its next wait, or else finishes.
      pause();
      if (any(found == kRunning)) continue;
      const LaneMask failed = ballot((found & wanted) == wanted);
      if (failed) idle = lesser(idle, base + lowest_lane(failed));
      base += kWave;
    }
    // A worker that has just finished did not wait for its results to land.
    settle();
    return {worker, idle};
  }
};

} // namespace wccl

#undef WCCL_STATUS
