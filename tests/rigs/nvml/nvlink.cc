// The part of NVML that tells whether NVLink joins two GPUs. A handle is the number of a bus.
#include "../machine/machine.h"

#include <cstdio>

#define EXPORT extern "C" __attribute__((visibility("default")))

enum { kSuccess = 0, kInvalidArgument = 2, kNotFound = 6, kDriverNotLoaded = 9 };

EXPORT int nvmlInit_v2() { return machine::enabled("NVML") ? kSuccess : kDriverNotLoaded; }

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, size_t* gpu) {
  const bool exists =
      sscanf(bus_id, "0000:%zx:00.0", gpu) == 1 && *gpu - 1 < machine::gpus().size();
  return exists ? kSuccess : kNotFound;
}

EXPORT int nvmlDeviceGetP2PStatus(size_t one, size_t other, int capability, int* status) {
  enum { kNvLink = 2, kOk = 0, kNotSupported = 5 };
  if (capability != kNvLink) machine::fail("the stand-in has no peer capability %d", capability);
  *status = machine::enabled("NVLINK") ? kOk : kNotSupported;
  return one == other ? kInvalidArgument : kSuccess;
}
