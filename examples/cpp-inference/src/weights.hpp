// One rank's share of a model, on its device.
#pragma once

#include "checkpoint.hpp"
#include "config.hpp"

#include <wccl.hpp>

// The ranks of a stage share the same layers, and are neighbours.
struct Place {
  u32 rank, ranks, stages;
  u32 stage_size() const { return ranks / stages; }
  u32 stage() const { return rank / stage_size(); }
  bool is_in_first_stage() const { return stage() == 0; }
  bool is_in_last_stage() const { return stage() == stages - 1; }
  // Refuses numbers of ranks and stages that would leave one with nothing to do.
  void check(const Config& config) const;
};

// A layer's first products are split by their outputs, and its second ones by their inputs. So
// ranks need each other only to sum the second ones.
struct Weights {
  using Tensor = wccl::Buffer<Bf16>;
  struct Layer {
    Tensor queries_keys_values, attention_out, mlp_norm, gate_and_up, mlp_out;
    // The norm before the next layer, or the logits. It goes with this layer's last sum.
    Tensor next_norm;
  };

  Weights(const Config& config, const Checkpoint& checkpoint, Place place, wccl::Device device);

  const Config config;
  const Place place;
  Heads heads;
  u32 mlp_width;
  // Each rank has `word_rows` rows of the embedding, and those past its words are zeros.
  Words words;
  u32 word_rows;
  // Only the first stage has the first two, and only the last has the third.
  std::shared_ptr<const Tensor> embedding, first_norm, unembedding;
  std::vector<Layer> layers;
};
