// SGLang's custom all-reduce: its push kernels, with and without the norm, and its pull kernel.
#include "contender.h"

#include <custom_all_reduce.cuh>
#include <custom_all_reduce_rmsnorm.cuh>

/// Its headers name types to Python as the program starts.
extern "C" int32_t TVMFFITypeGetOrAllocIndex(const TVMFFIByteArray*, int32_t, int32_t, int32_t,
                                             int32_t, int32_t) {
  return 0;
}

namespace {

namespace shared = sglang::device::distributed;

/// One allocation for each rank, all zeros before the first call.
template <uint32_t Ranks> class Workspace {
  static constexpr size_t kSemaphores = 256;
  static constexpr size_t kSlots = kSemaphores + kAllBlocks * sizeof(shared::Semaphore);
  const uint32_t slot_bytes;
  const size_t partials_at = kSlots + size_t(2) * Ranks * slot_bytes;
  const size_t bytes = partials_at + slot_bytes / 64;
  std::vector<Memory> parts;

  template <class T> T* at(int rank, size_t offset) const {
    return reinterpret_cast<T*>(parts[rank].get() + offset);
  }

public:
  Memory inputs;

  explicit Workspace(const Problem& problem) : slot_bytes(2 * problem.bytes()) {
    std::vector<void*> addresses;
    for (const Rank& rank : problem.ranks) {
      parts.push_back(zeros(bytes));
      addresses.push_back(rank.input);
    }
    inputs = uploaded(addresses);
  }

  void reset() const {
    for (const Memory& part : parts) require(cudaMemset(part.get(), 0, bytes));
  }

  uint64_t* partials(int rank) const { return at<uint64_t>(rank, partials_at); }

  shared::PushWorkSpace<Ranks> for_push(int rank) const {
    shared::PushWorkSpace<Ranks> push{.counter = at<shared::EpochCounter>(rank, 0),
                                      .slot_bytes = slot_bytes};
    for (uint32_t peer = 0; peer < Ranks; peer++) push.workspaces[peer] = at<uint8_t>(peer, kSlots);
    return push;
  }

  shared::PullWorkSpace<Ranks> for_pull() const {
    shared::PullWorkSpace<Ranks> pull{};
    for (uint32_t peer = 0; peer < Ranks; peer++)
      pull.semaphores[peer] = at<shared::Semaphore>(peer, kSemaphores);
    return pull;
  }
};

template <uint32_t Ranks, bool Early>
void add(const Problem& problem, std::shared_ptr<Workspace<Ranks>> workspace, Grid grid,
         std::vector<Contender>& all) {
  using namespace sglang;
  grid.early = Early;
  const uint32_t vectors = problem.elements() / 8, rows = problem.rows;
  const auto enter = [&](std::string name, auto kernel, auto parameters) {
    const bool pulls = name == "pull";
    const auto call = [=](int rank) {
      grid.launch(problem.ranks[rank].stream, kernel, parameters(problem.ranks[rank], rank));
    };
    all.push_back({pulls ? "SGLang's pull" : "SGLang", name + " " + grid.name(), pulls,
                   [=] { workspace->reset(); }, call});
  };
  if (problem.norms) {
    const auto fused = [=, width = problem.width](const Rank& own, uint32_t rank) {
      return AllReduceRMSNormParams<Ranks>{.input = own.input,
                                           .residual = own.residual,
                                           .weight = own.weight,
                                           .output = own.output,
                                           .residual_out = own.residual,
                                           .num_rows = rows,
                                           .row_vecs = vectors / rows,
                                           .rows_per_rank = (rows + Ranks - 1) / Ranks,
                                           .rank = rank,
                                           .eps = kEpsilon,
                                           .inv_hidden = 1.f / width,
                                           .partials = workspace->partials(rank),
                                           .ws = workspace->for_push(rank)};
    };
    if (8 * grid.blocks * grid.threads >= problem.width)
      enter("one-shot", all_reduce_rmsnorm_1shot_push_kernel<Bf16, Ranks, Early>, fused);
    if (grid.threads == 256)
      enter("two-shot", all_reduce_rmsnorm_2shot_push_kernel<Bf16, Ranks, 256, 4, Early>, fused);
    if (grid.threads == 1024)
      enter("two-shot", all_reduce_rmsnorm_2shot_push_kernel<Bf16, Ranks, 1024, 4, Early>, fused);
    return;
  }
  const auto pushed = [=](const Rank& own, uint32_t rank) {
    return AllReducePushParams<Ranks>{own.input, own.output, vectors, rank,
                                      workspace->for_push(rank)};
  };
  enter("one-shot", all_reduce_1shot_push_kernel<Bf16, Ranks, Early>, pushed);
  enter("two-shot", all_reduce_2shot_push_kernel<Bf16, Ranks, Early>, pushed);
  // With more ranks, one GPU's cache would hide that each reads all the others' whole inputs.
  if constexpr (Ranks == 2) {
    using Loads = LoadStoreImpl<device::AlignedVector<packed_t<Bf16>, 4>, Ranks, true>;
    const auto pulled = [=](const Rank& own, uint32_t rank) {
      const auto inputs = reinterpret_cast<void**>(workspace->inputs.get());
      return AllReducePullParams<Ranks>{own.output, vectors, rank, inputs, workspace->for_pull()};
    };
    enter("pull", all_reduce_1shot_pull_kernel<Loads, Bf16, Ranks, Early>, pulled);
  }
}

template <uint32_t Ranks> std::vector<Contender> contenders(const Problem& problem) {
  const auto workspace = std::make_shared<Workspace<Ranks>>(problem);
  // Fewer threads than this have a hundred vectors each, and only take time to try.
  const size_t least_threads = problem.elements() / 8 / 100;
  std::vector<Contender> all;
  for (int blocks = kAllBlocks / Ranks; blocks >= kAllBlocks / Ranks / 4; blocks /= 2)
    for (int threads = 1024; threads >= 128 && size_t(blocks * threads) >= least_threads;
         threads /= 2) {
      add<Ranks, false>(problem, workspace, {blocks, threads}, all);
      // Among more ranks, the grids that wait would always take the room that a peer needs.
      if (Ranks == 2 || Ranks * blocks * threads < kAllBlocks * 1024)
        add<Ranks, true>(problem, workspace, {blocks, threads}, all);
    }
  return all;
}

} // namespace

std::vector<Contender> sglang_contenders(const Problem& problem) {
  const size_t ranks = problem.ranks.size();
  return ranks == 2   ? contenders<2>(problem)
         : ranks == 4 ? contenders<4>(problem)
                      : contenders<8>(problem);
}
