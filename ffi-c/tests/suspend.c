// A graph outlasts suspending, and the figures of GPU memory are the driver's. It needs CUDA.
#include <dlfcn.h>

#include "check.h"
#include "nccl_abi.h"

static const char* last_message(void) { return ncclGetLastError(NULL); }

#define DRIVER(name, ...) OK(((int (*)())(uintptr_t)dlsym(driver, #name))(__VA_ARGS__))

static uint64_t figure(Comm comm, int stat) {
  uint64_t value;
  OK(ncclCommMemStats(comm, stat, &value));
  return value;
}

int main(void) {
  void *driver, *context, *streams[2], *buffers[2], *graphs[2], *graph;
  Comm comms[2];
  size_t held, freed, all;
  CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)));
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  OK(ncclCommInitAll(comms, 2, (int[]){0, 0}));
  EACH(r, 2) {
    OK(ncclMemAlloc(&buffers[r], sizeof(int)));
    DRIVER(cuStreamCreateWithPriority, &streams[r], 1, 0);
    DRIVER(cuMemcpyAsync, buffers[r], &(int){r + 1}, sizeof(int), streams[r]);
    DRIVER(cuStreamSynchronize, streams[r]);
    DRIVER(cuStreamBeginCapture_v2, streams[r], 1);
    OK(ncclAllReduce(buffers[r], buffers[r], 1, INT32, SUM, comms[r], streams[r]));
    DRIVER(cuStreamEndCapture, streams[r], &graph);
    DRIVER(cuGraphInstantiateWithFlags, &graphs[r], graph, 0ull);
  }
  EACH(round, 3) {
    EACH(r, 2) DRIVER(cuGraphLaunch, graphs[r], streams[r]);
    EACH(r, 2) OK(ncclCommSuspend(comms[r], SUSPEND_MEM));
    EACH(r, 2) OK(ncclCommResume(comms[r]));
  }
  uint64_t stated = 0;
  EACH(r, 2) {
    int sum;
    DRIVER(cuMemcpyAsync, &sum, buffers[r], sizeof sum, streams[r]);
    DRIVER(cuStreamSynchronize, streams[r]);
    CHECK(sum == 3 * 2 * 2);
    stated += figure(comms[r], STAT_TOTAL);
    CHECK(figure(comms[r], STAT_TOTAL) ==
          figure(comms[r], STAT_PERSISTENT) + figure(comms[r], STAT_RELEASABLE));
  }
  DRIVER(cuMemGetInfo_v2, &held, &all);
  EACH(r, 2) OK(ncclCommDestroy(comms[r]));
  DRIVER(cuMemGetInfo_v2, &freed, &all);
  // A driver hands out pages of 2 MiB, and a rank has three allocations.
  CHECK(stated > 0 && llabs((long long)(freed - held - stated)) <= 2 * 3 * (2 << 20));
  return 0;
}
