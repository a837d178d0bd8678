// The threads that own a channel: a wave, or a whole block.
#pragma once

#include "arguments.h"
#include <wccl/device/log.h>

namespace wccl {

static_assert(MAX_BLOCK_THREADS % kWave == 0, "a block must be a whole number of wavefronts");
static_assert(MAX_PORTS <= kWave, "each port needs a lane");

#define WCCL_ROLLED _Pragma("nounroll")
#define WCCL_INLINED __attribute__((always_inline))

template <class T> WCCL_DEVICE T lesser(T a, T b) { return a < b ? a : b; }
WCCL_DEVICE u64 join(u32 low, u32 high) { return u64(high) << 32 | low; }

template <class Call> WCCL_DEVICE u32 type_of(const Call& call) {
  return call.kind >> KIND_TYPE_SHIFT & (KIND_TYPES - 1);
}
WCCL_DEVICE u32 operator_of(const Task& task) {
  return task.kind >> KIND_OPERATOR_SHIFT & (KIND_OPERATORS - 1);
}

WCCL_DEVICE bool has_lane(u32 ports) { return lane_id() < MAX_PORTS && (ports >> lane_id() & 1); }

struct Team {
  bool wide;
  /// This wave's place in the team. Wave 0 leads: it alone talks to peers.
  u32 wave, waves;
  /// The team's place in its block, and in the grid. Neighbours in the grid are in different
  /// blocks, so that few jobs still spread over many compute units.
  u32 seat, worker;

  WCCL_DEVICE explicit Team(bool wide) : wide(wide) {
    const u32 in_block = uniform(thread_id() / kWave);
    wave = wide ? in_block : 0;
    waves = wide ? block_threads() / kWave : 1;
    seat = wide ? 0 : in_block;
    worker = seat * grid_blocks() + block_id();
  }

  WCCL_DEVICE bool leads() const { return wave == 0; }

  WCCL_DEVICE void sync() const {
    if (wide)
      block_sync();
    else
      wave_sync();
  }
};

/// Lets the stream's next kernel start and wait. Its blocks take up room that a peer on this GPU,
/// or another communicator, may need. So this is for a worker that has heard from every peer.
template <class Args> WCCL_DEVICE void admit_next_kernel(const Args& work) {
  if (in_words(work.executor).admits_next) grid_dependency_launch();
}

/// The channel of a job, as `ChannelMask::nth` in the core.
WCCL_DEVICE u32 channel_of(const ChannelMask& mask, u32 job) {
  if (job < mask.dense) return job;
  u32 word = 0;
  WCCL_ROLLED
  for (; job >= u32(__builtin_popcountll(mask.words[word])); word++)
    job -= __builtin_popcountll(mask.words[word]);
  u64 bits = mask.words[word];
  WCCL_ROLLED
  for (; job > 0; job--) bits &= bits - 1;
  return word * 64 + __builtin_ctzll(bits);
}

} // namespace wccl
