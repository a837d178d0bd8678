// FlashInfer's MoE all-to-all: a dispatch, and the combine of the rows as they came.
#include "contender.h"

#include <tensorrt_llm/kernels/moe/communication/moeAlltoAllKernels.h>

namespace {

using namespace tensorrt_llm::kernels::moe_comm;

/// What one rank's peers write and read.
struct Workspace {
  static constexpr size_t kWords = 4096;
  /// Flags and counters, each well apart.
  Memory words = zeros(4 * 8 * kWords);
  Memory rows, ids, weights, staged;

  explicit Workspace(const Problem& problem)
      : rows(zeros(problem.ranks.size() * problem.bytes())),
        ids(zeros(problem.ranks.size() * problem.rows * kTopK * 4)),
        weights(zeros(problem.ranks.size() * problem.rows * kTopK * 4)),
        staged(zeros(problem.ranks.size() * problem.bytes())) {}

  enum Part { kRound, kTokens, kSent, kReceived, kDispatched, kCombined, kRanks, kPlaces };
  template <class T> T* at(Part part) const {
    return reinterpret_cast<T*>(words.get()) + part * kWords;
  }
};

template <class Params>
Params shared_params(const Problem& problem, const Workspace& own, int rank, bool early) {
  Params params{};
  params.ep_size = problem.ranks.size(), params.ep_rank = rank, params.top_k = kTopK;
  params.local_num_tokens = params.max_tokens_per_rank = problem.rows;
  params.flag_val = own.at<uint32_t>(Workspace::kRound);
  params.topk_target_ranks = own.at<int>(Workspace::kRanks);
  params.topk_target_indices = own.at<int>(Workspace::kPlaces);
  params.enable_pdl = early, params.stream = problem.ranks[rank].stream;
  return params;
}

void dispatch(const Problem& problem, const std::vector<Workspace>& all, int rank, bool early) {
  const Rank& own = problem.ranks[rank];
  auto params = shared_params<MoeA2ADispatchParams>(problem, all[rank], rank, early);
  params.num_experts = kExperts, params.token_selected_experts = own.ids, params.num_payloads = 3;
  params.payloads[0] = {own.input, sizeof(Bf16), problem.width};
  params.payloads[1] = {own.ids, 4, kTopK};
  params.payloads[2] = {own.weight, 4, kTopK};
  params.local_token_counter = all[rank].at<int>(Workspace::kTokens);
  params.send_counters = all[rank].at<int>(Workspace::kSent);
  for (size_t peer = 0; peer < all.size(); peer++) {
    params.recv_counters[peer] = all[peer].at<int>(Workspace::kReceived);
    params.completion_flags[peer] = all[peer].at<uint32_t>(Workspace::kDispatched);
    params.recv_buffers[peer][0] = all[peer].rows.get();
    params.recv_buffers[peer][1] = all[peer].ids.get();
    params.recv_buffers[peer][2] = all[peer].weights.get();
  }
  moe_a2a_prepare_dispatch_launch(params);
  moe_a2a_dispatch_launch(params);
}

/// Rows that an engine has in a buffer of its own are first `staged` in the workspace.
void combine(const Problem& problem, const std::vector<Workspace>& all, int rank, bool early,
             bool staged) {
  auto params = shared_params<MoeA2ACombineParams>(problem, all[rank], rank, early);
  params.source_payload = all[rank].rows.get(), params.output_data = problem.ranks[rank].output;
  params.source_stride_per_token = params.workspace_stride_per_token = params.wire_bytes_per_token =
      params.reduce_stride_per_token = problem.width * sizeof(Bf16);
  params.prepare_num_tokens = staged ? all.size() * problem.rows : 0;
  params.elements_per_token = problem.width, params.dtype = tensorrt_llm::DataType::kBF16;
  params.recv_counters = all[rank].at<int>(Workspace::kReceived);
  for (size_t peer = 0; peer < all.size(); peer++) {
    params.completion_flags[peer] = all[peer].at<uint32_t>(Workspace::kCombined);
    params.combine_input_buffers[peer] =
        reinterpret_cast<uint8_t*>((staged ? all[peer].staged : all[peer].rows).get());
  }
  moe_a2a_prepare_combine_launch(params);
  moe_a2a_combine_launch(params);
}

} // namespace

std::vector<Contender> flashinfer_routers(const Problem& problem) {
  std::vector<Workspace> all;
  for (size_t rank = 0; rank < problem.ranks.size(); rank++) all.emplace_back(problem);
  const auto reset = [=] {
    for (const Workspace& own : all)
      require(cudaMemset(own.words.get(), 0, 4 * 8 * Workspace::kWords));
    require(cudaDeviceSynchronize());
  };
  std::vector<Contender> contenders;
  for (const bool staged : {false, true})
    for (const bool early : {false, true})
      contenders.push_back({staged ? "FlashInfer, staged" : "FlashInfer", early ? "early" : "plain",
                            true, reset, [=](int rank) {
                              dispatch(problem, all, rank, early);
                              combine(problem, all, rank, early, staged);
                            }});
  return contenders;
}
