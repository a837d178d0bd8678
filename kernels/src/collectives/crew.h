// How the waves of one rank work together on a norm.
#pragma once

#include "watch.h"
#include <wccl/device/warp.h>

namespace wccl {

/// In a call of several passes, only the last has a norm's width.
WCCL_DEVICE bool norms(const Work& work) {
  return work.task.kind % KIND_OPERATIONS == OPERATION_NORM;
}

/// Waits until every worker has stored its sums. An acquire has to follow. False after a failure.
WCCL_DEVICE bool await_workers(const Work& work, u32 worker, Watch watch) {
  // The arrivals of one launch add up to this, so nobody has to set the word back.
  constexpr u32 kAll = 1u << 31;
  const u64 word = work.executor.marks + ARRIVALS_OFFSET;
  const bool failed = watch.has_failed();
  release<Scope::Device>();
  // After a failure the word may hold arrivals of earlier launches.
  if (any(failed)) return false;
  wave_sync();
  u32 found = 0;
  if (lane_id() == 0) found = fetch_add(word, worker == 0 ? kAll - work.executor.workers + 1 : 1);
  found = uniform(found);
  WCCL_ROLLED
  while (any(((load_shared<u32, Scope::Device>(word) ^ found) & kAll) == 0))
    if (!watch.spin_at_home()) return false;
  admit_next_kernel(work);
  return true;
}

/// The waves that share a row.
class Crew {
  static_assert(MAX_CREW <= kWave, "each member needs a lane");

  const Work& work;
  Watch watch;
  const u32 wave, size = work.crews.size;

  WCCL_DEVICE u64 tray(u32 owner, u32 round) const {
    return work.executor.marks + (TRAYS_OFFSET + owner * TRAY_BYTES + round * (TRAY_BYTES / 2));
  }

public:
  const u32 number = wave / size, member = wave - number * size;

  WCCL_DEVICE Crew(const Work& work, u32 wave, Watch watch)
      : work(work), watch(watch), wave(wave) {}

  /// Replaces each member's `value` by the fold of all, of which +0 must be neutral. A launch has
  /// rounds 0 and 1. False after a failure.
  template <class Op> WCCL_DEVICE bool fold(float& value, u32 round, Op op) {
    if (size == 1) return true;
    const bool tends = lane_id() < size;
    const u64 theirs = tray(wave - member + lane_id(), round) + 8 * member;
    const u64 ours = tray(wave, round) + 8 * lane_id();
    if (tends) store_shared<u64, Scope::Device>(theirs, join(bit_cast<u32>(value), 1));
    u64 word = join(0, 1);
    WCCL_ROLLED
    for (;;) {
      if (tends) word = load_shared<u64, Scope::Device>(ours);
      if (all(word >> 32 != 0)) break;
      if (!watch.spin_at_home()) return false;
    }
    if (tends) store_shared<u64, Scope::Device>(ours, 0);
    value = warp_reduce(bit_cast<float>(u32(word)), op);
    return true;
  }
};

} // namespace wccl
