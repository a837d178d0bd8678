// wccl through its C API with default settings, and a norm kernel that may follow its all-reduce.
#include "contender.h"

#include <cub/block/block_reduce.cuh>
#include <wccl.h>

namespace {

constexpr int kThreads = 512;

struct alignas(16) Vector {
  Bf16 at[8];
};

/// Adds the values to the residual and norms that over them, with a block for each row.
template <int Held> __global__ void norm(Vector* values, Vector* residual, const Vector* weight) {
  using Reduce = cub::BlockReduce<float, kThreads>;
  __shared__ Reduce::TempStorage storage;
  __shared__ float inverse;
  const size_t first = size_t(blockIdx.x) * Held * kThreads + threadIdx.x;
  Vector sums[Held], weights[Held];
  float squares = 0;
  cudaGridDependencySynchronize();
  for (int held = 0; held < Held; held++) {
    const Vector term = residual[first + held * kThreads];
    sums[held] = values[first + held * kThreads];
    weights[held] = weight[threadIdx.x + held * kThreads];
    for (int i = 0; i < 8; i++) {
      const float sum = sums[held].at[i] += term.at[i];
      squares += sum * sum;
    }
  }
  squares = Reduce(storage).Sum(squares);
  if (threadIdx.x == 0) inverse = rsqrtf(squares / (8 * Held * kThreads) + kEpsilon);
  __syncthreads();
  cudaTriggerProgrammaticLaunchCompletion();
  for (int held = 0; held < Held; held++) {
    residual[first + held * kThreads] = sums[held];
    for (int i = 0; i < 8; i++)
      sums[held].at[i] = float(sums[held].at[i]) * inverse * float(weights[held].at[i]);
    values[first + held * kThreads] = sums[held];
  }
}

void require(wccl_result result) {
  if (result != WCCL_OK) throw std::runtime_error(wccl_last_error());
}

/// A run has one number of ranks.
const std::vector<wccl_comm*>& communicators(size_t ranks) {
  static std::vector<wccl_comm*> joined;
  if (joined.empty()) {
    // A vector of them crashes nvcc 13.0.
    wccl_device devices[8];
    for (wccl_device& device : devices) device = {WCCL_BACKEND_CUDA, 0};
    joined.resize(ranks);
    require(wccl_comm_local(devices, ranks, nullptr, joined.data()));
  }
  return joined;
}

void launch_norm(const Problem& problem, const Rank& rank) {
  const auto vectors = [](Bf16* start) { return reinterpret_cast<Vector*>(start); };
  const Grid grid{problem.rows, kThreads, 1, true};
  grid.launch(rank.stream, problem.width == 8 * kThreads ? norm<1> : norm<2>, vectors(rank.output),
              vectors(rank.residual), vectors(rank.weight));
}

} // namespace

std::vector<Contender> wccl_contenders(const Problem& problem) {
  const auto comms = communicators(problem.ranks.size());
  const auto apart = [=](int rank) {
    const Rank& own = problem.ranks[rank];
    require(wccl_all_reduce(comms[rank], own.input, own.output, problem.elements(), WCCL_BF16,
                            WCCL_SUM, own.stream));
    if (problem.norms) launch_norm(problem, own);
  };
  const auto fused = [=](int rank) {
    const Rank& own = problem.ranks[rank];
    wccl_norm norm = WCCL_NORM_INIT;
    norm.weight = own.weight, norm.epsilon = kEpsilon;
    require(wccl_all_reduce_norm(comms[rank], own.input, own.residual, own.output, problem.rows,
                                 problem.width, WCCL_BF16, &norm, own.stream));
  };
  if (!problem.norms) return {{"wccl", "default", false, [] {}, apart}};
  return {{"wccl", "default", false, [] {}, fused},
          {"wccl, then a norm", "then a norm kernel", false, [] {}, apart}};
}
