// The kernels that run plans and transfers. The hot sums have their own; `wccl_any` has the rest.
#include "collectives/plan_jobs.h"
#include "collectives/small.h"
#include "collectives/transfer_jobs.h"
#include "collectives/worker.h"

using namespace wccl;

#define WCCL_PLAN_KERNEL(name, Math)                                                               \
  WCCL_KERNEL(MAX_BLOCK_THREADS) void name(WCCL_ARGS(Work) work) {                                 \
    run_worker<Math, PlanJobs<Math::kScales>>(read_on_demand(work));                               \
  }

#define WCCL_SUM_KERNELS(type, T)                                                                  \
  WCCL_PLAN_KERNEL(wccl_sum_##type, PlainSum<T>)                                                   \
  WCCL_KERNEL(MAX_BLOCK_THREADS) void wccl_small_##type(WCCL_ARGS(Work) work) {                    \
    run_small_plan<T>(read_on_demand(work));                                                       \
  }

WCCL_PLAN_KERNEL(wccl_copy, NoMath)
WCCL_PLAN_KERNEL(wccl_any, AnyMath)
WCCL_SUM_KERNELS(f32, float)
WCCL_SUM_KERNELS(f16, F16)
WCCL_SUM_KERNELS(bf16, Bf16)

WCCL_KERNEL(MAX_BLOCK_THREADS) void wccl_transfers(WCCL_ARGS(Batch) batch) {
  run_worker<NoMath, TransferJobs>(read_on_demand(batch));
}
