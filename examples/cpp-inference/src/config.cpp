#include "config.hpp"

#include "files.hpp"
#include "kernels.hpp"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

using Json = nlohmann::json;

namespace {

Json field(const Json& object, const char* name, const Json& otherwise) {
  return object.contains(name) && !object[name].is_null() ? object[name] : otherwise;
}

void expect(const Json& config, const char* name, const Json& only) {
  const Json given = field(config, name, only);
  require(given == only,
          name + (" is " + given.dump()) + ", and only " + only.dump() + " will run");
}

unsigned size_of(const Json& config, const std::string& name, const Json& otherwise = {}) {
  const Json given = field(config, name.c_str(), otherwise);
  require(given.is_number_integer() && given > 0 && given <= 1 << 24,
          name + " is " + given.dump() + ", which is not a size");
  return given;
}

std::vector<float> rotary_frequencies(const Json& config, unsigned head_width) {
  const Json rope = field(config, "rope_scaling", field(config, "rope_parameters", Json::object()));
  const double base = field(rope, "rope_theta", field(config, "rope_theta", 10000));
  const std::string type = field(rope, "rope_type", field(rope, "type", "default"));
  require(type == "default" || type == "llama3",
          "rope_type is " + type + ", and only default and llama3 will run");
  std::vector<float> frequencies;
  for (unsigned pair = 0; pair < head_width / 2; pair++) {
    double frequency = std::pow(base, -2.0 * pair / head_width);
    if (type == "llama3") {
      // Pairs that turn only a few times within the original context are slowed down.
      const double low = rope.at("low_freq_factor"), high = rope.at("high_freq_factor");
      const double context = rope.at("original_max_position_embeddings"), by = rope.at("factor");
      const double turns = context * frequency / (2 * std::numbers::pi);
      frequency *= std::lerp(1 / by, 1.0, std::clamp((turns - low) / (high - low), 0.0, 1.0));
    }
    frequencies.push_back(frequency);
  }
  return frequencies;
}

std::vector<unsigned> end_tokens(const Json& config, const std::vector<unsigned>& otherwise) {
  const Json given = field(config, "eos_token_id", otherwise);
  return {given.begin(), given.end()};
}

} // namespace

Config::Config(const std::filesystem::path& folder) {
  reading(folder / "config.json", [&] {
    const Json config = Json::parse(read_file(folder / "config.json"));
    expect(config, "model_type", "llama");
    expect(config, "hidden_act", "silu");
    expect(config, "attention_bias", false);
    expect(config, "mlp_bias", false);
    require(field(config, "quantization_config", {}).is_null(), "quantised weights will not run");

    layers = size_of(config, "num_hidden_layers");
    width = size_of(config, "hidden_size");
    heads = size_of(config, "num_attention_heads");
    key_heads = size_of(config, "num_key_value_heads", heads);
    head_width = size_of(config, "head_dim", width / heads);
    mlp_width = size_of(config, "intermediate_size");
    vocabulary = size_of(config, "vocab_size");
    positions = std::min(size_of(config, "max_position_embeddings", 2048), kMostPositions);
    require(heads % key_heads == 0, "num_key_value_heads does not divide num_attention_heads");
    require((width | head_width | mlp_width) % kVector == 0,
            "hidden_size, head_dim and intermediate_size must be multiples of 8");
    require(head_width <= kMostHeadWidth, "head_dim is over " + std::to_string(kMostHeadWidth));

    epsilon = field(config, "rms_norm_eps", 1e-6);
    is_tied = field(config, "tie_word_embeddings", false);
    ends = end_tokens(config, {});
    frequencies = rotary_frequencies(config, head_width);
  });
  // A chat model may name the end of its turn only here.
  if (const auto path = folder / "generation_config.json"; exists(path))
    reading(path, [&] { ends = end_tokens(Json::parse(read_file(path)), ends); });
}
