// Where a move's fences go.
//
// On AMD a fence writes back or invalidates whole caches, whatever the wave has touched. So a move
// has only the fences that it needs, and a team's leading wave makes them for all.
#pragma once

#include "move.h"

namespace wccl {

#if WCCL_AMDGPU
constexpr bool kCostlyFences = true;
#else
constexpr bool kCostlyFences = false;
#endif

/// The mode of a move that `reads` or `writes` bulk slots. A slot that was read is free once the
/// loads have come back, and the stores of their values have waited for that.
WCCL_DEVICE u32 bulk_mode(bool reads, bool writes) {
  const u32 slots = writes ? kToSlots : 0;
  if (kCostlyFences) return slots | (reads ? kAcquire : 0) | (writes ? kRelease : 0);
  return slots | (reads || writes ? kAcquire | kRelease : 0);
}

/// Comes before an offer or a loan, since peers may touch the buffers as soon as they see that. On
/// NVIDIA the end of the kernel that wrote them has released them already.
WCCL_DEVICE void release_buffers() {
#if !WCCL_NVPTX
  release();
#endif
}

/// Comes before a barrier past which one wave counts on another's accesses. On gfx9 the barrier
/// does not wait for them.
WCCL_DEVICE void finish_accesses([[maybe_unused]] const Team& team) {
#ifdef __GFX9__
  if (team.wide) platform::await_memory();
#endif
}

WCCL_DEVICE void acquire_together(const Team& team) {
  if (!kCostlyFences || team.leads()) acquire();
  if (!kCostlyFences) return;
  finish_accesses(team);
  team.sync();
}

WCCL_DEVICE bool releases(MoveHead head) {
  return (head.mode & (kRelease | kMoreParts)) == kRelease;
}

} // namespace wccl
