// The parts of a chunk that one worker moves in place, one after the other.
#pragma once

#include "team.h"

namespace wccl {

/// As a rule every worker takes every piece, and all waves of the grid split it. But a step
/// afterwards has to know which bytes the peers are done with, and they report that by channel. So
/// there the pieces are the tiles of the worker's channels.
struct Pieces {
  const Work& work;
  u32 worker;

  WCCL_DEVICE bool are_tiles() const { return work.afterwards.repeat != 0; }
  WCCL_DEVICE u32 length() const {
    return are_tiles() ? work.in_place_tile : PIECE_BYTES >> work.task.element_shift;
  }
  WCCL_DEVICE u64 offset(u32 piece) const { return u64(piece) * length(); }
  WCCL_DEVICE u32 first() const { return are_tiles() ? worker : 0; }
  WCCL_DEVICE bool is_last(u32 piece) const { return offset(after(piece)) >= work.task.chunk; }

  WCCL_DEVICE u32 after(u32 piece) const {
    if (!are_tiles()) return piece + 1;
    const u32 workers = work.executor.workers, count = work.channels.count, job = piece % count;
    return piece + (job + workers < count ? workers : count - job + worker);
  }
};

} // namespace wccl
