// Reduce and cumsum of a whole matrix, along its rows or down its columns.

#include "primitives/cumsum.h"
#include "primitives/reduce.h"

using namespace wccl;
using primitives::kThreads;

WCCL_KERNEL(kThreads) void cumsum_rows(WCCL_ARGS(CumsumLaunch) launch) {
  primitives::cumsum(launch, [&](auto&... rest) { primitives::cumsum_rows(launch, rest...); });
}

WCCL_KERNEL(kThreads) void cumsum_columns(WCCL_ARGS(CumsumLaunch) launch) {
  primitives::cumsum(launch, [&](auto&... rest) { primitives::cumsum_columns(launch, rest...); });
}

WCCL_KERNEL(kThreads) void reduce_rows(WCCL_ARGS(ReduceLaunch) launch) {
  primitives::reduce_rows(launch);
}

WCCL_KERNEL(kThreads) void reduce_columns(WCCL_ARGS(ReduceLaunch) launch) {
  primitives::reduce_columns(launch);
}

WCCL_KERNEL(kThreads) void clear_slots(WCCL_ARGS(ClearLaunch) launch) {
  const u64 offset = (u64(block_id()) * kThreads + thread_id()) * sizeof(Pair);
  if (offset < launch.bytes) store(launch.address + offset, Pair{});
}
