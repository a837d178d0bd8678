// Reduce and cumsum of a whole matrix, along its rows or down its columns.

#include "primitives/cumsum.h"
#include "primitives/long_rows.h"
#include "primitives/reduce.h"

using namespace wccl;
using primitives::kThreads;

// While some blocks wait for their neighbours the others must keep memory busy, so registers are
// capped to let this many be resident. Older GPUs have no room for more than four.
#ifdef __CUDA_ARCH__
#define TILE_KERNEL(blocks)                                                                        \
  extern "C" __attribute__((global, launch_bounds(kThreads, __CUDA_ARCH__ >= 900 ? blocks : 4)))
#else
#define TILE_KERNEL(blocks) WCCL_KERNEL(kThreads)
#endif

TILE_KERNEL(6) void cumsum_rows(WCCL_ARGS(CumsumLaunch) launch) {
  grid_dependency_wait();
  primitives::cumsum(launch, [&](auto&... rest) { primitives::cumsum_rows(launch, rest...); });
}

TILE_KERNEL(6) void cumsum_columns(WCCL_ARGS(CumsumLaunch) launch) {
  grid_dependency_wait();
  primitives::cumsum(launch, [&](auto&... rest) { primitives::cumsum_columns(launch, rest...); });
}

TILE_KERNEL(4) void cumsum_long_rows(WCCL_ARGS(CumsumLaunch) launch) {
  grid_dependency_wait();
  primitives::cumsum_long_rows(launch);
}

TILE_KERNEL(6) void reduce_rows(WCCL_ARGS(ReduceLaunch) launch) {
  grid_dependency_wait();
  grid_dependency_launch();
  primitives::reduce_rows(launch);
}

TILE_KERNEL(6) void reduce_columns(WCCL_ARGS(ReduceLaunch) launch) {
  grid_dependency_wait();
  grid_dependency_launch();
  primitives::reduce_columns(launch);
}

TILE_KERNEL(6) void clear_slots(WCCL_ARGS(ClearLaunch) launch) {
  grid_dependency_wait();
  grid_dependency_launch();
  const u64 offset = (u64(block_id()) * kThreads + thread_id()) * sizeof(Pair);
  if (offset < launch.bytes) store(launch.address + offset, Pair{});
}
