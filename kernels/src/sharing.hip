// Shows whether kernels on several streams of one GPU run at the same time.
#include <wccl/platform.h>

using namespace wccl;

struct Attendance {
  u64 arrived;   // a u32 that this kernel sets
  u64 dismissed; // a u32 that the host sets
};

/// Reports its arrival, and stays until it is dismissed.
WCCL_KERNEL(64) void wccl_attend(WCCL_ARGS(Attendance) attendance) {
  if (thread_id() == 0) store_shared<u32>(attendance.arrived, 1);
  release();
  while (!any(load_shared<u32>(attendance.dismissed) != 0)) pause();
}
