// Reduce and cumsum of a whole matrix, along its rows or down its columns.

#include "primitives/cumsum.h"
#include "primitives/reduce.h"

using namespace wccl;
using primitives::kThreads;

// While some blocks wait for their neighbours the others must keep memory busy, so registers are
// capped to let as many be resident as shared memory allows.
#ifndef MINB
#define MINB 6
#endif
#ifdef __CUDA_ARCH__
#define TILE_KERNEL                                                                                \
  extern "C" __attribute__((global, launch_bounds(kThreads, __CUDA_ARCH__ >= 900 ? MINB : 4)))
#else
#define TILE_KERNEL WCCL_KERNEL(kThreads)
#endif

TILE_KERNEL void cumsum_rows(WCCL_ARGS(CumsumLaunch) launch) {
  primitives::cumsum(launch, [&](auto&... rest) { primitives::cumsum_rows(launch, rest...); });
}

TILE_KERNEL void cumsum_columns(WCCL_ARGS(CumsumLaunch) launch) {
  primitives::cumsum(launch, [&](auto&... rest) { primitives::cumsum_columns(launch, rest...); });
}

TILE_KERNEL void reduce_rows(WCCL_ARGS(ReduceLaunch) launch) { primitives::reduce_rows(launch); }

TILE_KERNEL void reduce_columns(WCCL_ARGS(ReduceLaunch) launch) {
  primitives::reduce_columns(launch);
}

TILE_KERNEL void clear_slots(WCCL_ARGS(ClearLaunch) launch) {
  const u64 offset = (u64(block_id()) * kThreads + thread_id()) * sizeof(Pair);
  if (offset < launch.bytes) store(launch.address + offset, Pair{});
}
