// A handshake that passes the audit. The tests plant each fault in a copy of it.
#include <wccl/platform.h>

using namespace wccl;

struct Args {
  u64 flag, data, index;
};

WCCL_KERNEL(256) void handshake(WCCL_ARGS(Args) args) {
  while (!all(load_shared<u32>(args.flag + 4 * lane_id()) != 0)) pause();
  acquire();
  u32 value = load<u32>(args.data + 4 * thread_id());
  // PLANT
  store<u32>(args.data + 4 * thread_id(), value + 1);
  release();
  store_shared<u32>(args.flag + 256 + 4 * lane_id(), 1);
}
