// The smallest useful kernel: it shows that code runs, and at which wave width.
#include <wccl/platform.h>

using namespace wccl;

struct Probe {
  u64 counters; // one u32 for each thread of the grid
};

/// Adds the number of lanes in a wave, as the hardware counts them, to each thread's counter.
WCCL_KERNEL(1024) void wccl_probe(WCCL_ARGS(Probe) probe) {
  const u64 counter = probe.counters + 4 * (u64(block_id()) * block_threads() + thread_id());
  store<u32>(counter, load<u32>(counter) + count_lanes(ballot(true)));
}
