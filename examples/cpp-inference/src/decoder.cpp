#include "decoder.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace {

using Vector = std::vector<float>;

// Eight running sums, so that the compiler may use vector instructions.
float dot(const float* a, const float* b, size_t length) {
  float sums[8] = {};
  size_t at = 0;
  for (; at + 8 <= length; at += 8)
    for (size_t lane = 0; lane < 8; lane++) sums[lane] += a[at + lane] * b[at + lane];
  return std::inner_product(a + at, a + length, b + at, std::accumulate(sums, sums + 8, 0.f));
}

void add_scaled(float* sum, float scale, const float* values, size_t length) {
  for (size_t at = 0; at < length; at++) sum[at] += scale * values[at];
}

Vector multiply(const Vector& input, const Matrix& weight, Vector sum) {
  for (size_t row = 0; row < weight.rows; row++)
    add_scaled(sum.data(), input[row], weight.row(row), weight.columns);
  return sum;
}

float gelu(float x) {
  return 0.5f * x * (1 + std::tanh(std::sqrt(2 / float(M_PI)) * (x + 0.044715f * x * x * x)));
}

} // namespace

Decoder::Decoder(Checkpoint model, wccl::Communicator& communicator)
    : model_(std::move(model)), communicator_(communicator), stream_(communicator.device()),
      tokens_per_rank_((model_.vocabulary + communicator.size() - 1) / communicator.size()),
      partial_(communicator.device(), model_.width), sum_(communicator.device(), model_.width),
      own_logits_(communicator.device(), tokens_per_rank_),
      logits_(communicator.device(), tokens_per_rank_ * communicator.size()) {
  const size_t width = model_.width, head_width = width / model_.heads;
  const Range heads = share(model_.heads), hidden = share(4 * width);
  const Range features{heads.begin * head_width, heads.end * head_width};
  for (size_t index = 0; index < model_.layers; index++) {
    const std::string name = "h." + std::to_string(index);
    layers_.push_back({read_norm(name + ".ln_1"),
                       read_columns(name + ".attn.c_attn", features),
                       read_columns(name + ".attn.c_attn", features, width),
                       read_columns(name + ".attn.c_attn", features, 2 * width),
                       read_rows(name + ".attn.c_proj", features),
                       read_norm(name + ".ln_2"),
                       read_columns(name + ".mlp.c_fc", hidden),
                       read_rows(name + ".mlp.c_proj", hidden),
                       {},
                       {}});
  }
  final_norm_ = read_norm("ln_f");
  const size_t first = std::min(communicator.rank() * tokens_per_rank_, model_.vocabulary);
  const Range tokens{first, std::min(first + tokens_per_rank_, model_.vocabulary)};
  unembedding_ = model_.read("wte.weight", tokens, {0, width});
}

void Decoder::feed(size_t token) {
  state_ = model_.read("wte.weight", {token, token + 1}, {0, model_.width}).values;
  const Matrix place = model_.read("wpe.weight", {position_, position_ + 1}, {0, model_.width});
  add_scaled(state_.data(), 1, place.row(0), model_.width);
  position_++;
  for (Layer& layer : layers_) {
    add_projection(layer.attention_output, attend(layer, normalized(layer.attention_norm)));
    Vector hidden =
        multiply(normalized(layer.mlp_norm), layer.expansion.weight, layer.expansion.bias);
    std::transform(hidden.begin(), hidden.end(), hidden.begin(), gelu);
    add_projection(layer.mlp_output, hidden);
  }
}

size_t Decoder::predict() {
  const Vector input = normalized(final_norm_);
  Vector own(tokens_per_rank_, -INFINITY);
  for (size_t row = 0; row < unembedding_.rows; row++)
    own[row] = dot(input.data(), unembedding_.row(row), input.size());

  own_logits_.copy_from(own);
  communicator_.on(stream_).all_gather(own_logits_, logits_);
  communicator_.synchronize();
  const Vector logits = logits_.to_vector();
  return std::max_element(logits.begin(), logits.end()) - logits.begin();
}

void Decoder::add_projection(const Projection& projection, const Vector& input) {
  partial_.copy_from(multiply(input, projection.weight, Vector(model_.width)));
  communicator_.on(stream_).all_reduce_bias(partial_, projection.bias, sum_, wccl::Operator::Sum);
  communicator_.synchronize();
  add_scaled(state_.data(), 1, sum_.to_vector().data(), model_.width);
}

Vector Decoder::attend(Layer& layer, const Vector& input) const {
  const auto apply = [&](const Affine& part) { return multiply(input, part.weight, part.bias); };
  const Vector query = apply(layer.query), key = apply(layer.key), value = apply(layer.value);
  layer.keys.insert(layer.keys.end(), key.begin(), key.end());
  layer.values.insert(layer.values.end(), value.begin(), value.end());

  const size_t head_width = model_.width / model_.heads, stride = query.size();
  Vector output(stride), scores(position_);
  for (size_t head = 0; head < stride; head += head_width) {
    for (size_t at = 0; at < position_; at++)
      scores[at] = dot(&query[head], &layer.keys[at * stride + head], head_width) /
                   std::sqrt(float(head_width));
    const float highest = *std::max_element(scores.begin(), scores.end());
    float total = 0;
    for (float& score : scores) total += score = std::exp(score - highest);
    for (size_t at = 0; at < position_; at++)
      add_scaled(&output[head], scores[at] / total, &layer.values[at * stride + head], head_width);
  }
  return output;
}

Vector Decoder::normalized(const Affine& norm) const {
  Vector x = state_;
  const float mean = std::accumulate(x.begin(), x.end(), 0.f) / x.size();
  for (float& value : x) value -= mean;
  const float scale = 1 / std::sqrt(dot(x.data(), x.data(), x.size()) / x.size() + model_.epsilon);
  for (size_t at = 0; at < x.size(); at++)
    x[at] = x[at] * scale * norm.weight.values[at] + norm.bias[at];
  return x;
}

Range Decoder::share(size_t total) const {
  const size_t rank = communicator_.rank(), size = communicator_.size();
  return {total * rank / size, total * (rank + 1) / size};
}

Decoder::Affine Decoder::read_norm(const std::string& name) {
  const Range all{0, model_.width};
  return {model_.read(name + ".weight", {0, 1}, all),
          model_.read(name + ".bias", {0, 1}, all).values};
}

Decoder::Affine Decoder::read_columns(const std::string& name, Range columns, size_t offset) {
  columns = {offset + columns.begin, offset + columns.end};
  return {model_.read(name + ".weight", {0, model_.width}, columns),
          model_.read(name + ".bias", {0, 1}, columns).values};
}

Decoder::Projection Decoder::read_rows(const std::string& name, Range rows) {
  const Range all{0, model_.width};
  return {model_.read(name + ".weight", rows, all),
          {communicator_.device(), model_.read(name + ".bias", {0, 1}, all).values}};
}
