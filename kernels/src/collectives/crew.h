// How the waves of one rank work together on a norm.
#pragma once

#include "watch.h"
#include <wccl/device/warp.h>

namespace wccl {

/// In a call of several passes, only the last has a norm's width.
WCCL_DEVICE bool norms(const Work& work) {
  return work.task.kind % KIND_OPERATIONS == OPERATION_NORM;
}

/// A wave that is `alone` has whole rows, and waits for no other. A constant for that would lie in
/// memory, and a module that has one starts each kernel later.
WCCL_DEVICE Crews crews_of(const Work& work, bool alone) {
  const Crews planned = work.crews;
  return {alone ? 1 : planned.size, alone ? 4 * MAX_WIDTH : planned.span,
          alone ? 0 : planned.own_tiles, 0};
}

/// The waves that share a row.
class Crew {
  static_assert(MAX_CREW <= kWave, "each member needs a lane");

  const Work& work;
  Watch watch;
  const u32 wave, size;

  WCCL_DEVICE u64 tray(u32 owner, u32 round) const {
    return work.executor.marks + (TRAYS_OFFSET + owner * TRAY_BYTES + round * (TRAY_BYTES / 2));
  }

public:
  const u32 number = wave / size, member = wave - number * size;

  WCCL_DEVICE Crew(const Work& work, u32 wave, u32 size, Watch watch)
      : work(work), watch(watch), wave(wave), size(size) {}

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
