// The kernels that run plans and transfers. The hot sums have their own; `any` has the rest.
#define WCCL_SHORT_OF_REGISTERS
#include "collectives/plan_jobs.h"
#include "collectives/quick_transfer.h"
#include "collectives/small.h"
#include "collectives/worker.h"

using namespace wccl;

#define WCCL_PLAN_KERNEL(name, Math)                                                               \
  WCCL_KERNEL(MAX_BLOCK_THREADS) void name(WCCL_ARGS(Work) work) {                                 \
    run_worker<Math, PlanJobs<Math::kScales>>(read_on_demand(work));                               \
  }

#define WCCL_SMALL_KERNEL(name, Math, ports)                                                       \
  WCCL_KERNEL(MAX_BLOCK_THREADS) void wccl_small_##name##_##ports(WCCL_ARGS(Work) work) {          \
    run_small_plan<Math, ports>(read_on_demand(work));                                             \
  }

#define WCCL_KERNELS(name, Math)                                                                   \
  WCCL_PLAN_KERNEL(wccl_##name, Math)                                                              \
  WCCL_SMALL_KERNEL(name, Math, 2)                                                                 \
  WCCL_SMALL_KERNEL(name, Math, 4)                                                                 \
  WCCL_SMALL_KERNEL(name, Math, 8)

WCCL_KERNELS(copy, NoMath)
WCCL_KERNELS(sum_f32, PlainSum<float>)
WCCL_KERNELS(sum_f16, PlainSum<F16>)
WCCL_KERNELS(sum_bf16, PlainSum<Bf16>)
WCCL_KERNELS(any, AnyMath)

WCCL_KERNEL(MAX_BLOCK_THREADS) void wccl_transfers(WCCL_ARGS(Batch) batch) {
  if (batch.executor.quick && try_quick_transfer(read_on_demand(batch))) return;
  run_worker<NoMath, TransferJobs>(read_on_demand(batch));
}
