// A user's kernels that print.

#include <wccl/device.h>

using namespace wccl;

struct Args {
  WaveLog log;
  /// Of a word in host memory.
  u64 flag;
  u32 count;
};

WCCL_KERNEL(256) void values(WCCL_ARGS(Args) args) {
  const u32 id = thread_id();
  args.log.printf_if(id % 100 == 3, "%u.%u: %d %lx %.2f %g %p %s %c%d\n", block_id(), id, -int(id),
                     u64(id) << 40, id / 4.0f, 1e100, reinterpret_cast<float*>(0xf00),
                     id < 100 ? "low" : "a string of several words", 'x', true);
  args.log.trace("finished", id / kWave, ~u64(0));
}

WCCL_KERNEL(256) void flood(WCCL_ARGS(Args) args) {
  for (u32 round = 0; round < args.count; ++round) args.log.printf("%u", round * kWave + lane_id());
}

WCCL_KERNEL(256) void stuck(WCCL_ARGS(Args) args) {
  args.log.printf_if(thread_id() == 0, "waiting\n");
  while (!all(load_shared<u32>(args.flag))) pause();
  args.log.printf_if(thread_id() == 0, "released\n");
}
