// What the drop-in does only where calls are queued. It needs CUDA.
#define _POSIX_C_SOURCE 200809L
#include <dlfcn.h>

#include "check.h"
#include "nccl_abi.h"

static const char* last_message(void) { return ncclGetLastError(NULL); }

static void *driver, *streams[2];

#define DRIVER(name, ...) OK(((int (*)())(uintptr_t)dlsym(driver, #name))(__VA_ARGS__))

static uint64_t figure(Comm comm, int stat) {
  uint64_t value;
  OK(ncclCommMemStats(comm, stat, &value));
  return value;
}

static void graphs_outlast_suspending_and_the_figures_are_the_drivers(void) {
  void *buffers[2], *graphs[2], *graph;
  Comm comms[2];
  size_t held, freed, all;
  OK(ncclCommInitAll(comms, 2, (int[]){0, 0}));
  EACH(r, 2) {
    OK(ncclMemAlloc(&buffers[r], sizeof(int)));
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
}

// The send is longer than the FIFOs, and nothing receives it.
static void ending_fails_if_a_send_cannot_be_delivered(int (*end)(Comm)) {
  enum { BYTES = 64 << 20 };
  Comm comms[2];
  void* buffer;
  OK(ncclCommInitAll(comms, 2, (int[]){0, 0}) || ncclMemAlloc(&buffer, BYTES));
  OK(ncclSend(buffer, BYTES, INT8, 1, comms[0], streams[0]));
  FAILS(end(comms[0]), TIMEOUT, "rank 1");
  if (end != ncclCommDestroy) OK(ncclCommDestroy(comms[0]));
  OK(ncclCommAbort(comms[1]) || ncclMemFree(buffer));
}

int main(void) {
  void* context;
  CHECK((driver = dlopen("libcuda.so.1", RTLD_NOW)));
  DRIVER(cuInit, 0);
  DRIVER(cuDevicePrimaryCtxRetain, &context, 0);
  DRIVER(cuCtxSetCurrent, context);
  EACH(r, 2) DRIVER(cuStreamCreateWithPriority, &streams[r], 1, 0);
  graphs_outlast_suspending_and_the_figures_are_the_drivers();
  OK(setenv("WCCL_TIMEOUT", "4", 1));
  ending_fails_if_a_send_cannot_be_delivered(ncclCommFinalize);
  ending_fails_if_a_send_cannot_be_delivered(ncclCommDestroy);
  return 0;
}
