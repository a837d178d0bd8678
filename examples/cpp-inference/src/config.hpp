// A model's config.json.
#pragma once

#include <filesystem>
#include <vector>

struct Config {
  // Refuses a model that the decoder cannot run, and says why.
  explicit Config(const std::filesystem::path& folder);

  unsigned layers, width, heads, key_heads, head_width, mlp_width, vocabulary, positions;
  float epsilon;
  // Whether the embedding also makes the logits.
  bool is_tied;
  // The tokens that end a text.
  std::vector<unsigned> ends;
  // The angle by which each pair of a head turns from one position to the next.
  std::vector<float> frequencies;
};
