// How a norm's workers wait for each other.
//
// That needs all of them on the GPU at once. If other kernels leave no room for some, worker 0
// *breaks up* the roll: the workers then leave one by one, and the last norms every row.
#pragma once

#include "watch.h"

namespace wccl {

enum class Turnout { All, Failed, Left, Last };

/// A pull has a roll of its own, since it is called before anybody knows whether the peer will
/// pull.
enum class RollOf : u32 { Sums, Pull };

/// Each worker arrives once in a launch. Every method is for the whole wave.
class Roll {
  /// The arrivals of one launch add up to `kAll`, so nobody has to set the word back.
  static constexpr u32 kAll = 1u << 31, kOne = 2, kBroken = 1;
  /// Blocks that only queue behind another stream's kernel come sooner, as a rule.
  static constexpr u64 kPatience = kMostTicksPerSecond / 64;

  const Work& work;
  const u32 worker;
  const RollOf kind;
  /// In lane 0, the word before this worker's arrival.
  u32 found;
  bool has_arrived;

  WCCL_DEVICE u64 arrivals() const {
    return work.executor.marks + (ARRIVALS_OFFSET + 8 * u32(kind));
  }
  WCCL_DEVICE u64 departures() const { return arrivals() + 4; }

  WCCL_DEVICE static u32 add(u64 word, u32 amount) {
    u32 before = 0;
    if (lane_id() == 0) before = fetch_add(word, amount);
    return before;
  }

  /// While this worker has taken its arrival back, the roll cannot fill.
  WCCL_DEVICE void break_up() const {
    const bool was_full = is_full(uniform(add(arrivals(), -kOne)));
    add(arrivals(), was_full ? kOne : kOne | kBroken);
  }

  WCCL_DEVICE Turnout depart() const {
    release<Scope::Device>();
    wave_sync();
    if (uniform(add(departures(), 1)) + 1 < work.executor.workers) return Turnout::Left;
    acquire<Scope::Device>();
    if (lane_id() == 0) store_shared<u64, Scope::Device>(arrivals(), 0);
    wave_sync();
    return Turnout::Last;
  }

public:
  WCCL_DEVICE Roll(const Work& work, u32 worker, RollOf kind = RollOf::Sums,
                   bool has_arrived = false, u32 found = 0)
      : work(work), worker(worker), kind(kind), found(found), has_arrived(has_arrived) {}

  /// A worker that reads nobody else's sums may do this as soon as the last kernel has ended.
  /// Returns what it found.
  WCCL_DEVICE u32 arrive() {
    if (has_arrived) return found;
    has_arrived = true;
    // What the add returns would be waited for at once.
    found = look();
    add(arrivals(), worker == 0 ? kAll - kOne * (work.executor.workers - 1) : kOne);
    return found;
  }

  WCCL_DEVICE u32 look() const { return load_shared<u32, Scope::Device>(arrivals()); }

  /// For what `look` gave. Once it is, all workers go on together.
  WCCL_DEVICE bool is_full(u32 seen) const {
    const u32 changes = seen ^ (uniform(found) & kAll);
    return all((changes & (kAll | kBroken)) == kAll);
  }

  /// Arrives with this worker's sums, unless it has already. An acquire has to follow.
  WCCL_DEVICE Turnout await(Watch watch) {
    const bool failed = watch.has_failed();
    if (!has_arrived) release<Scope::Device>();
    // After a failure the word may hold arrivals of earlier launches.
    if (any(failed)) return Turnout::Failed;
    wave_sync();
    arrive();
    const u32 start = u32(clock_ticks());
    WCCL_ROLLED
    for (u32 seen; !is_full(seen = look());) {
      if (any(seen & kBroken)) return depart();
      if (!watch.spin_at_home()) return Turnout::Failed;
      if (worker == 0 && any(u32(clock_ticks()) - start > kPatience) && !watch.are_all_running())
        break_up();
    }
    admit_next_kernel(work);
    return Turnout::All;
  }
};

} // namespace wccl
