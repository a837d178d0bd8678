#include "weights.hpp"

#include "files.hpp"

void Place::check(const Config& config) const {
  using std::to_string;
  require(ranks % stages == 0,
          to_string(ranks) + " ranks do not make " + to_string(stages) + " equal stages");
  require(stages <= config.layers, "the model has only " + to_string(config.layers) + " layers");
  const u32 most = std::min(config.heads, config.mlp_width / kVector);
  require(stage_size() <= most,
          "at most " + to_string(most) + " ranks can share a layer of this model: use --stages");
}

Weights::Weights(const Config& config, const Checkpoint& checkpoint, Place place,
                 wccl::Device device)
    : config(config), place(place) {
  const u32 size = place.stage_size(), index = place.rank % size;
  // Ranks whose query heads have the same key head each keep a copy of it.
  const u32 group = config.heads / config.key_heads;
  const Part queries = Part::share(config.heads, index, size);
  const Part keys = {queries.begin / group, divide_up(queries.end, group), config.key_heads};
  const Part mlp = Part::share(config.mlp_width / kVector, index, size) * kVector;
  const Part width = Part::all(config.width);
  heads = {queries.begin, queries.size(), keys.size(), group, config.head_width};
  mlp_width = mlp.size();
  word_rows = divide_up(config.vocabulary, size);
  words.first = std::min(index * word_rows, config.vocabulary);
  words.count = std::min(word_rows, config.vocabulary - words.first);

  // The parts of several matrices, one below the other.
  std::vector<Bf16> values;
  const auto load = [&](std::vector<std::pair<std::string, Part>> parts, Part columns,
                        size_t rows = 0) {
    values.clear();
    for (const auto& [name, part] : parts) checkpoint.read(name + ".weight", part, columns, values);
    values.resize(std::max(values.size(), rows * columns.size()));
    return Tensor(device, values);
  };
  const auto norm = [&](const std::string& name) { return load({{name, Part::all(1)}}, width); };
  const auto table = [&](const std::string& name) {
    const Part rows = {words.first, words.first + words.count, config.vocabulary};
    return std::make_shared<Tensor>(load({{name, rows}}, width, word_rows));
  };
  const auto layer = [](u32 number) { return "model.layers." + std::to_string(number) + "."; };

  if (place.is_in_first_stage()) {
    embedding = table("model.embed_tokens");
    first_norm = std::make_shared<Tensor>(norm(layer(0) + "input_layernorm"));
  }
  if (place.is_in_last_stage()) {
    // As in transformers, a head that was saved counts even if config.json ties it.
    const bool is_tied = config.is_tied && !checkpoint.has("lm_head.weight");
    unembedding = !is_tied ? table("lm_head") : embedding ? embedding : table("model.embed_tokens");
  }
  const Part own = Part::share(config.layers, place.stage(), place.stages);
  for (u32 number = own.begin; number < own.end; number++) {
    const std::string at = layer(number);
    layers.push_back({
        load({{at + "self_attn.q_proj", queries * heads.width},
              {at + "self_attn.k_proj", keys * heads.width},
              {at + "self_attn.v_proj", keys * heads.width}},
             width),
        load({{at + "self_attn.o_proj", width}}, queries * heads.width),
        norm(at + "post_attention_layernorm"),
        load({{at + "mlp.gate_proj", mlp}, {at + "mlp.up_proj", mlp}}, width),
        load({{at + "mlp.down_proj", width}}, mlp),
        norm(number + 1 < config.layers ? layer(number + 1) + "input_layernorm" : "model.norm"),
    });
  }
}
