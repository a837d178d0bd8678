// No call of the drop-in changes the thread's current device. It needs two CUDA devices.
#include <dlfcn.h>
#include <stdint.h>

#include "check.h"
#include "nccl_abi.h"

static const char* last_message(void) { return ncclGetLastError(NULL); }

static void *driver, *contexts[2];

#define DRIVER(name, ...) OK(((int (*)())(uintptr_t)dlsym(driver, #name))(__VA_ARGS__))

#define KEEPS(device, call)                                                                        \
  do {                                                                                             \
    void* current;                                                                                 \
    DRIVER(cuCtxSetCurrent, contexts[device]);                                                     \
    OK(call);                                                                                      \
    DRIVER(cuCtxGetCurrent, &current);                                                             \
    CHECK(current == contexts[device]);                                                            \
  } while (0)

int main(void) {
  CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)));
  DRIVER(cuInit, 0);
  EACH(d, 2) DRIVER(cuDevicePrimaryCtxRetain, &contexts[d], d);
  Id id;
  Comm comms[2], parts[2], all[2];
  void *buffers[2], *handles[2];
  int device;
  KEEPS(1, ncclCommInitAll(all, 2, (int[]){1, 0}));
  EACH(r, 2) CHECK(ncclCommCuDevice(all[r], &device) == 0 && device == 1 - r);
  EACH(r, 2) KEEPS(r, ncclCommDestroy(all[r]));

  // Each rank gets the device that was current at its call, not at the group's end.
  OK(ncclGetUniqueId(&id) || ncclGroupStart());
  EACH(r, 2) KEEPS(r, ncclCommInitRank(&comms[r], 2, id, r));
  KEEPS(0, ncclGroupEnd());
  EACH(r, 2) CHECK(ncclCommCuDevice(comms[r], &device) == 0 && device == r);
  EACH(r, 2) KEEPS(r, ncclMemAlloc(&buffers[r], 4096));

  // From here on the other rank's device is current.
  EACH(r, 2) KEEPS(1 - r, ncclCommRegister(comms[r], buffers[r], 4096, &handles[r]));
  EACH(r, 2) KEEPS(1 - r, ncclAllReduce(buffers[r], buffers[r], 8, INT32, SUM, comms[r], NULL));
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclBcast(buffers[r], 8, INT32, 0, comms[r], NULL));
  KEEPS(0, ncclGroupEnd());
  EACH(r, 2) KEEPS(1 - r, ncclCommFinalize(comms[r]));
  OK(ncclGroupStart());
  EACH(r, 2) OK(ncclCommSplit(comms[r], 0, r, &parts[r], NULL));
  KEEPS(0, ncclGroupEnd());
  EACH(r, 2) {
    KEEPS(1 - r, ncclCommDeregister(comms[r], handles[r]));
    KEEPS(1 - r, ncclCommAbort(parts[r]));
    KEEPS(1 - r, ncclCommDestroy(comms[r]));
    KEEPS(1 - r, ncclMemFree(buffers[r]));
  }
  return 0;
}
