// One rank's share of a tensor-parallel GPT-2: some heads, some of each MLP, some of the logits.
#pragma once

#include "checkpoint.hpp"

#include <wccl.hpp>

class Decoder {
public:
  Decoder(Checkpoint model, wccl::Communicator& communicator);

  // Appends a token to the context. Every rank calls this with the same token.
  void feed(size_t token);
  // The likeliest next token. Every rank calls this and gets the same.
  size_t predict();

private:
  using Vector = std::vector<float>;

  struct Affine {
    Matrix weight;
    Vector bias;
  };
  // Some rows of a weight, whose products are summed across the ranks, and the whole bias.
  struct Projection {
    Matrix weight;
    wccl::Buffer<float> bias;
  };
  struct Layer {
    Affine attention_norm, query, key, value;
    Projection attention_output;
    Affine mlp_norm, expansion;
    Projection mlp_output;
    Vector keys, values;
  };

  Range share(size_t total) const;
  Affine read_norm(const std::string& name);
  Affine read_columns(const std::string& name, Range columns, size_t offset = 0);
  Projection read_rows(const std::string& name, Range rows);

  Vector normalized(const Affine& norm) const;
  Vector attend(Layer& layer, const Vector& input) const;
  void add_projection(const Projection& projection, const Vector& input);

  Checkpoint model_;
  wccl::Communicator& communicator_;
  wccl::Stream stream_;
  size_t tokens_per_rank_;
  wccl::Buffer<float> partial_, sum_, own_logits_, logits_;
  std::vector<Layer> layers_;
  Affine final_norm_;
  Matrix unembedding_;
  Vector state_;
  size_t position_ = 0;
};
