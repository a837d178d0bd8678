// The smallest useful kernels: they show that code runs, at which wave width, and that it can
// print.
#include <wccl/device/log.h>

using namespace wccl;

struct Probe {
  u64 counters; // one u32 for each thread of the grid
};

/// Adds the number of lanes in a wave, as the hardware counts them, to each thread's counter.
WCCL_KERNEL(1024) void wccl_probe(WCCL_ARGS(Probe) probe) {
  const u64 counter = probe.counters + 4 * (u64(block_id()) * block_threads() + thread_id());
  store<u32>(counter, load<u32>(counter) + count_lanes(ballot(true)));
}

/// Prints an integer, a float and a string from one lane in 32.
WCCL_KERNEL(64) void wccl_probe_printf(WCCL_ARGS(WaveLog) log) {
  const u32 id = thread_id();
  log.printf_if(id % 32 == 1, "%s %u: %d %.2f\n", "thread", id, -int(id), id / 4.0f);
}
