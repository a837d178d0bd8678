// FlashInfer's fused all-reduce, summing in f32. Its own launcher would give one rank the whole
// GPU.
#include "contender.h"

#include <flashinfer/comm/trtllm_allreduce_fusion.cuh>

namespace {

namespace fusion = flashinfer::trtllm_allreduce_fusion;
using Pattern = fusion::AllReduceFusionPattern;

/// An empty slot holds -0.
__global__ void empty(unsigned* pairs, size_t count) {
  for (size_t at = blockIdx.x * blockDim.x + threadIdx.x; at < count; at += gridDim.x * blockDim.x)
    pairs[at] = 0x80008000;
}

/// Each rank's table lists every rank's staging, then flags, then slots, and then its own counters.
class Workspace {
  const size_t bytes, ranks, slot_bytes = ranks * bytes;
  const size_t flag_bytes = ranks * fusion::details::kBarrierFlagCount * sizeof(int);
  std::vector<Memory> parts, counters, tables;

public:
  explicit Workspace(const Problem& problem) : bytes(problem.bytes()), ranks(problem.ranks.size()) {
    std::vector<void*> table;
    for (const size_t size : {2 * bytes, flag_bytes, 3 * slot_bytes})
      for (size_t rank = 0; rank < ranks; rank++)
        table.push_back(parts.emplace_back(zeros(size)).get());
    table.emplace_back();
    for (size_t rank = 0; rank < ranks; rank++) {
      table.back() = counters.emplace_back(zeros(5 * sizeof(int))).get();
      tables.push_back(uploaded(table));
    }
  }

  void** table(int rank) const { return reinterpret_cast<void**>(tables[rank].get()); }

  void reset() const {
    const int start[] = {0, 0, 0, int(slot_bytes), 0};
    for (size_t rank = 0; rank < ranks; rank++) {
      char* slots = parts[2 * ranks + rank].get();
      empty<<<kAllBlocks, 256>>>(reinterpret_cast<unsigned*>(slots), 3 * slot_bytes / 4);
      require(cudaMemset(parts[ranks + rank].get(), 0, flag_bytes));
      require(cudaMemcpy(counters[rank].get(), start, sizeof start, cudaMemcpyDefault));
    }
  }
};

/// Whether the grids of all ranks run at once, with room to spare where blocks share units.
template <class Kernel> bool fits(Kernel kernel, Grid grid, int ranks) {
  cudaFuncAttributes limits;
  require(cudaFuncGetAttributes(&limits, kernel));
  if (grid.threads > limits.maxThreadsPerBlock) return false;
  int room = 0;
  if (grid.cluster > 1) {
    grid.configure(nullptr, [&](auto config) {
      require(cudaOccupancyMaxActiveClusters(&room, kernel, &config));
    });
    room *= grid.cluster;
  } else {
    require(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&room, kernel, grid.threads, 0));
    room *= kAllBlocks;
  }
  const int needed = ranks * grid.blocks;
  return (needed > kAllBlocks ? 4 * needed / 3 : needed) <= room;
}

template <Pattern Kind, int Ranks> std::vector<Contender> contenders(const Problem& problem) {
  const auto workspace = std::make_shared<Workspace>(problem);
  const auto parameters = [=](int rank) {
    const Rank& own = problem.ranks[rank];
    fusion::AllReduceFusionParams<Bf16> all{};
    all.nranks = Ranks, all.rank = rank, all.workspace = workspace->table(rank);
    all.size = problem.elements(), all.hidden_dim = problem.width, all.allreduce_in = own.input;
    (problem.norms ? all.norm_out : all.allreduce_out) = own.output;
    all.residual_in = all.residual_out = problem.norms ? own.residual : nullptr;
    all.rms_gamma = own.weight, all.rms_eps = kEpsilon;
    return all;
  };
  const auto one_shot = fusion::allreduce_fusion_kernel_oneshot_lamport<Kind, Bf16, Ranks, true>;
  const auto two_shot = fusion::allreduce_fusion_kernel_twoshot_sync<Kind, Bf16, Ranks, true>;
  std::array<int, Ranks> first_rows, shares;
  for (int rank = 0; rank < Ranks; rank++) {
    first_rows[rank] = problem.rows * rank / Ranks;
    shares[rank] = problem.rows * (rank + 1) / Ranks - first_rows[rank];
  }

  std::vector<Contender> all;
  // A cluster takes a row at a time, and a thread eight elements of it.
  for (const bool is_one_shot : {true, false})
    for (int cluster = 1; cluster <= 8 && problem.width / 8 / cluster >= 128; cluster *= 2) {
      if (!is_one_shot && problem.rows <= Ranks) continue;
      const int useful = cluster * (is_one_shot ? problem.rows : shares[Ranks - 1]);
      for (int most = kAllBlocks / 2 / Ranks; most <= std::min(4 * kAllBlocks / Ranks, kAllBlocks);
           most *= 2) {
        Grid grid{std::min(most, useful), problem.width / 8 / cluster, cluster};
        if (!(is_one_shot ? fits(one_shot, grid, Ranks) : fits(two_shot, grid, Ranks))) break;
        for (const bool early : {false, true}) {
          // Waiting grids would take the room that a peer needs.
          if (early && Ranks * grid.blocks > kAllBlocks) continue;
          grid.early = early;
          const auto call = [=](int rank) {
            const cudaStream_t stream = problem.ranks[rank].stream;
            if (is_one_shot) return grid.launch(stream, one_shot, parameters(rank));
            grid.launch(stream, two_shot, parameters(rank), first_rows, shares);
          };
          all.push_back({"FlashInfer", (is_one_shot ? "one-shot " : "two-shot ") + grid.name(),
                         false, [=] { workspace->reset(); }, call});
        }
        if (most >= useful) break;
      }
    }
  return all;
}

template <int Ranks> std::vector<Contender> contenders(const Problem& problem) {
  return problem.norms ? contenders<Pattern::kARResidualRMSNorm, Ranks>(problem)
                       : contenders<Pattern::kAllReduce, Ranks>(problem);
}

} // namespace

std::vector<Contender> flashinfer_contenders(const Problem& problem) {
  const size_t ranks = problem.ranks.size();
  return ranks == 2   ? contenders<2>(problem)
         : ranks == 4 ? contenders<4>(problem)
                      : contenders<8>(problem);
}
