// The kernels that take tokens to their experts' ranks, and bring the results back.
#define WCCL_SHORT_OF_REGISTERS
#include "routing/combine.h"
#include "routing/dispatch.h"

using namespace wccl;

WCCL_KERNEL(MAX_BLOCK_THREADS) void wccl_dispatch(WCCL_ARGS(Routed) work) {
  run_jobs(read_on_demand(work), [](RoutedJob& job) WCCL_INLINED {
    return job.work.kind & KIND_LINES ? dispatch<true>(job) : dispatch<false>(job);
  });
}

WCCL_KERNEL(MAX_BLOCK_THREADS) void wccl_combine(WCCL_ARGS(Routed) work) {
  run_jobs(read_on_demand(work), [](RoutedJob& job) WCCL_INLINED {
    return job.work.kind & KIND_LINES ? combine<true>(job) : combine<false>(job);
  });
}
