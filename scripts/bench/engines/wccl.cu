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

std::vector<Contender> wccl_routers(const Problem& problem) {
  const size_t ranks = problem.ranks.size(), table = 4 * ranks * (problem.rows + 1) * kTopK;
  const auto comms = communicators(ranks);
  std::vector<Memory> rows, tables;
  for (size_t rank = 0; rank < ranks; rank++)
    rows.push_back(zeros(ranks * problem.bytes())), tables.push_back(zeros(4 * table));
  const auto call = [=](int rank) {
    const Rank& own = problem.ranks[rank];
    const auto part = [&](int index) {
      return reinterpret_cast<int*>(tables[rank].get() + index * table);
    };
    wccl_routing routing = WCCL_ROUTING_INIT;
    routing.experts = kExperts, routing.top_k = kTopK, routing.capacity = problem.rows;
    routing.ids = own.ids, routing.handle = part(0), routing.counts = part(1);
    routing.received_ids = part(2), routing.weights = reinterpret_cast<float*>(own.weight);
    routing.received_weights = reinterpret_cast<float*>(part(3));
    require(wccl_dispatch(comms[rank], own.input, rows[rank].get(), problem.rows, problem.width,
                          WCCL_BF16, &routing, own.stream));
    require(wccl_combine(comms[rank], rows[rank].get(), own.output, problem.rows, problem.width,
                         WCCL_BF16, &routing, own.stream));
  };
  return {{"wccl", "default", false, [] {}, call}};
}
