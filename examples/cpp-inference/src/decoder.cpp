// Kernels and collectives go on one stream. The host waits only for a finished token.

#include "decoder.hpp"

#include "files.hpp"

#include <cmath>

namespace {

constexpr size_t kPartialFloats = sizeof(Partial) / sizeof(float);

std::vector<float> turns(const Config& config, u32 positions) {
  std::vector<float> table;
  for (u32 position = 0; position < positions; position++)
    for (const double frequency : config.frequencies)
      table.insert(table.end(),
                   {float(cos(position * frequency)), float(sin(position * frequency))});
  return table;
}

} // namespace

Decoder::Decoder(const Weights& weights, const wccl::Communicator& everyone,
                 const wccl::Communicator& stage, Limits limits, Sampling sampling)
    : weights_(weights), everyone_(everyone), stage_(stage), limits_(limits), sampling_(sampling),
      partial_(device_, size_t(limits.batch) * config_.width), residual_(device_, partial_.size()),
      normed_(device_, partial_.size()),
      projected_(device_, size_t(limits.batch) * std::max(weights.heads.all() * config_.head_width,
                                                          2 * weights.mlp_width)),
      mixed_(device_, projected_.size()),
      logits_(device_, size_t(limits.batch) * weights.word_rows),
      all_logits_(device_, stage.size() * weights.word_rows),
      turns_(device_, turns(config_, limits.context)),
      scores_(device_, limits.context * kPartialFloats),
      all_scores_(device_, everyone.size() * scores_.size()), text_(device_, limits.context) {
  for (size_t half = 0; half < 2 * weights.layers.size(); half++)
    cache_.emplace_back(device_, size_t(limits.context) * weights.heads.keys * config_.head_width);
}

// Takes some tokens through this stage's layers. `normed_` is then what the logits are made of.
void Decoder::forward(const u32* tokens, u32 rows) {
  const Heads heads = weights_.heads;
  const u32 width = config_.width, mlp_width = weights_.mlp_width;
  const auto residual = residual_.span().subspan(0, rows * width);
  const auto normed = normed_.span().subspan(0, rows * width);

  if (place_.is_in_first_stage()) {
    embed_({tokens, weights_.embedding->data(), partial_.data(), residual.data(), weights_.words,
            rows, width});
    sum_and_norm(rows, *weights_.first_norm);
  } else {
    wccl::Group group;
    for (const auto& part : {residual, normed})
      group.on(everyone_, stream_).recv(part, place_.rank - stage_.size());
  }

  for (size_t index = 0; index < weights_.layers.size(); index++) {
    const Weights::Layer& layer = weights_.layers[index];
    const Attention attention{projected_.data(),
                              cache_[2 * index].data(),
                              cache_[2 * index + 1].data(),
                              position_.data(),
                              heads,
                              rows};
    linear(rows, normed.data(), width, layer.queries_keys_values, projected_.data());
    rotate_({attention, turns_.data()});
    attend_({attention, mixed_.data(), 1 / std::sqrt(float(heads.width))});
    linear(rows, mixed_.data(), heads.queries * heads.width, layer.attention_out, partial_.data());
    sum_and_norm(rows, layer.mlp_norm);

    linear(rows, normed.data(), width, layer.gate_and_up, projected_.data());
    gate_({projected_.data(), mixed_.data(), rows, mlp_width});
    linear(rows, mixed_.data(), mlp_width, layer.mlp_out, partial_.data());
    sum_and_norm(rows, layer.next_norm);
  }

  if (!place_.is_in_last_stage()) {
    wccl::Group group;
    for (const auto& part : {residual, normed})
      group.on(everyone_, stream_).send(part, place_.rank + stage_.size());
  }
  advance_({position_.data(), rows});
}

// With no output, it makes logits.
void Decoder::linear(u32 rows, const Bf16* input, u32 depth, const Weights::Tensor& weight,
                     Bf16* output) {
  const u32 features = weight.size() / depth;
  const Linear args{input, weight.data(), output, logits_.data(), rows, features, depth};
  rows == 1 ? linear_by_rows_({args}) : linear_by_tiles_({args});
}

// One launch sums the ranks' terms, adds them to the residual, and norms that.
void Decoder::sum_and_norm(u32 rows, const Weights::Tensor& weight) {
  const auto used = [&](auto& buffer) { return buffer.span().subspan(0, rows * config_.width); };
  stage_.on(stream_).all_reduce_norm(used(partial_), used(residual_), used(normed_),
                                     wccl::Norm(weight, config_.epsilon));
}

// The last rank alone samples, since GPUs of different kinds might not pick the same token.
void Decoder::choose(u32 row) {
  if (place_.is_in_last_stage()) {
    linear(1, normed_.data() + row * config_.width, config_.width, *weights_.unembedding, nullptr);
    gather_logits();
  }
  if (place_.rank == place_.ranks - 1)
    sample_({all_logits_.data(), position_.data(), token_.data(), config_.vocabulary, sampling_});
  broadcast_token();
}

void Decoder::gather_logits() {
  const auto own = logits_.span().subspan(0, weights_.word_rows);
  stage_.on(stream_).gather(own, all_logits_, stage_.size() - 1);
}

void Decoder::broadcast_token() {
  everyone_.on(stream_).broadcast(token_, token_, everyone_.size() - 1);
}

void Decoder::capture() {
  if (device_ == wccl::Device::cpu()) return;
  step_ = wccl::Graph::capture(stream_, [&] { forward(token_.data(), 1), choose(0); });
}

void Decoder::meet() {
  everyone_.on(stream_).barrier();
  wait();
}

void Decoder::start(std::span<const u32> text) {
  require(!text.empty() && text.size() <= limits_.context, "the text does not fit the context");
  std::vector<u32> padded(text.begin(), text.end());
  padded.resize(limits_.context);
  text_.copy_from(padded);
  position_.copy_from(std::array{0u});
  length_ = text.size();
}

u32 Decoder::prefill(std::span<const u32> prompt) {
  start(prompt);
  // A stage goes on to its next batch while the following stage works on this one.
  for (u32 done = 0; done < length_; done += limits_.batch)
    forward(text_.data() + done, std::min(limits_.batch, length_ - done));
  choose((length_ - 1) % limits_.batch);
  return await_token();
}

u32 Decoder::decode() {
  require(length_++ < limits_.context, "the context is full");
  if (step_)
    step_->replay(stream_);
  else
    forward(token_.data(), 1), choose(0);
  return await_token();
}

void Decoder::wait() const {
  stream_.synchronize();
  stage_.synchronize();
  everyone_.synchronize();
}

u32 Decoder::await_token() const {
  wait();
  const u32 token = token_.to_vector()[0];
  require(token < config_.vocabulary, "the model's logits are not numbers");
  return token;
}

double Decoder::surprise(std::span<const u32> text) {
  start(text);
  const u32 count = length_ - 1;
  for (u32 done = 0; done < count; done += limits_.batch) {
    const u32 rows = std::min(limits_.batch, count - done);
    forward(text_.data() + done, rows);
    if (!place_.is_in_last_stage()) continue;
    linear(rows, normed_.data(), config_.width, *weights_.unembedding, nullptr);
    score_({logits_.data(), text_.data() + done + 1,
            reinterpret_cast<Partial*>(scores_.data()) + done, weights_.words, rows,
            weights_.word_rows});
  }
  everyone_.on(stream_).all_gather(scores_, all_scores_);
  wait();

  std::vector<Partial> partials(everyone_.size() * limits_.context);
  all_scores_.copy_to(wccl::Span(&partials[0].largest, all_scores_.size(), wccl::Device::cpu()));
  double surprise = 0;
  for (u32 row = 0; row < count; row++) {
    double sum = 0;
    for (size_t rank = everyone_.size() - stage_.size(); rank < everyone_.size(); rank++) {
      const Partial& part = partials[rank * limits_.context + row];
      sum += part.sum * std::exp(double(part.largest));
      surprise -= part.target;
    }
    surprise += std::log(sum);
  }
  require(std::isfinite(surprise), "the model's logits are not numbers");
  return surprise;
}
