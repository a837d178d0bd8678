// The kernels that take tokens to their experts' ranks, and bring the results back.
#define WCCL_SHORT_OF_REGISTERS
#include "routing/combine.h"
#include "routing/dispatch.h"

using namespace wccl;

#define WCCL_ROUTED_KERNEL(name, ...)                                                              \
  WCCL_KERNEL(MAX_BLOCK_THREADS) void name(WCCL_ARGS(Routed) work) {                               \
    run_worker<__VA_ARGS__>(read_on_demand(work));                                                 \
  }

#define WCCL_KERNELS(name, ...)                                                                    \
  WCCL_ROUTED_KERNEL(wccl_dispatch_##name, Dispatch, __VA_ARGS__)                                  \
  WCCL_ROUTED_KERNEL(wccl_combine_##name, Combine, __VA_ARGS__)

using AnyLines = Way<true, false, 4>;

WCCL_KERNELS(bulk, Way<false, false, 8>)
WCCL_KERNELS(simple_bulk, Way<false, true, 8>)
WCCL_KERNELS(lines_2, AnyLines, Way<true, true, 2>)
WCCL_KERNELS(lines_4, AnyLines, Way<true, true, 4>)
WCCL_KERNELS(lines_8, AnyLines, Way<true, true, 8>)
