// One rank of the model. All ranks make the same calls, and get the same answers.
#pragma once

#include "module.hpp"
#include "weights.hpp"

#include <span>

struct Limits {
  // The most tokens in a text, and in one pass through the layers.
  u32 context, batch;
};

class Decoder {
public:
  // `everyone` has all ranks, and `stage` those that share this rank's layers.
  Decoder(const Weights& weights, const wccl::Communicator& everyone,
          const wccl::Communicator& stage, Limits limits, Sampling sampling);
  virtual ~Decoder() = default;

  // On a GPU, records `decode` as a graph.
  void capture();
  // Waits for all ranks.
  void meet();
  // Starts a new text, and gives the token that follows it.
  u32 prefill(std::span<const u32> prompt);
  // Gives the token that follows the last one given.
  u32 decode();
  // The negative log likelihood of all tokens of a text but the first.
  double surprise(std::span<const u32> text);

protected:
  // The collectives of a stage. A benchmark puts another library's in their place.
  virtual void sum_and_norm(u32 rows, const Weights::Tensor& weight);
  virtual void gather_logits();
  virtual void broadcast_token();

  const Weights& weights_;
  const Config& config_ = weights_.config;
  const Place& place_ = weights_.place;
  const wccl::Communicator &everyone_, &stage_;
  const Limits limits_;
  const Sampling sampling_;
  const wccl::Device device_ = everyone_.device();
  const wccl::Stream stream_{device_};

  // A row for each token of a batch. `partial_` is this rank's term of the next sum.
  wccl::Buffer<Bf16> partial_, residual_, normed_, projected_, mixed_;
  wccl::Buffer<float> logits_, all_logits_, turns_, scores_, all_scores_;
  wccl::Buffer<u32> text_, token_{device_, 1}, position_{device_, 1};

private:
  void start(std::span<const u32> text);
  void forward(const u32* tokens, u32 rows);
  void linear(u32 rows, const Bf16* input, u32 depth, const Weights::Tensor& weight, Bf16* output);
  void choose(u32 row);
  void wait() const;
  u32 await_token() const;

  // For each layer, the keys and then the values.
  std::vector<wccl::Buffer<Bf16>> cache_;
  const Module module_{stream_, "kernels"};
  const Kernel<Embed> embed_{module_, "embed"};
  const Kernel<LinearByRows> linear_by_rows_{module_, "linear_by_rows"};
  const Kernel<LinearByTiles> linear_by_tiles_{module_, "linear_by_tiles"};
  const Kernel<Rotate> rotate_{module_, "rotate"};
  const Kernel<Attend> attend_{module_, "attend"};
  const Kernel<Gate> gate_{module_, "gate"};
  const Kernel<Advance> advance_{module_, "advance"};
  const Kernel<Sample> sample_{module_, "sample"};
  const Kernel<Score> score_{module_, "score"};
  std::optional<wccl::Graph> step_;
  u32 length_ = 0;
};
