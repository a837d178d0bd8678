#include "checkpoint.hpp"

#include <iterator>

std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path.string());
  return file;
}

Checkpoint::Checkpoint(const std::filesystem::path& folder) {
  auto config_file = open_file(folder / "config.json");
  const Json config = Json::parse(std::string(std::istreambuf_iterator(config_file), {}));
  layers = config["n_layer"].size_value();
  heads = config["n_head"].size_value();
  width = config["n_embd"].size_value();
  positions = config["n_positions"].size_value();
  vocabulary = config["vocab_size"].size_value();
  epsilon = std::stof(config["layer_norm_epsilon"].text);
  if (heads == 0 || width % heads) throw std::runtime_error("n_head does not divide n_embd");

  const auto path = folder / "model.safetensors";
  file_ = open_file(path);
  uint64_t header_bytes = 0;
  file_.read(reinterpret_cast<char*>(&header_bytes), sizeof header_bytes);
  if (!file_ || header_bytes > std::filesystem::file_size(path))
    throw std::runtime_error(path.string() + " is not a safetensors file");
  std::string header(header_bytes, ' ');
  file_.read(header.data(), header.size());
  tensors_ = Json::parse(header);
  data_start_ = sizeof header_bytes + header_bytes;
}

Matrix Checkpoint::read(const std::string& name, Range rows, Range columns) {
  const Json& tensor = tensors_[tensors_.find(name) ? name : "transformer." + name];
  const auto& shape = tensor["shape"].items;
  const size_t stride = shape.empty() ? 0 : shape.back().size_value();
  const size_t height = shape.size() == 2 ? shape[0].size_value() : 1;
  if (tensor["dtype"].text != "F32" || rows.end > height || columns.end > stride)
    throw std::runtime_error(name + " is not an f32 tensor of the shape that config.json gives");

  const size_t start = data_start_ + tensor["data_offsets"].items.at(0).size_value();
  Matrix part{rows.size(), columns.size(), std::vector<float>(rows.size() * columns.size())};
  for (size_t row = 0; row < part.rows; row++) {
    file_.seekg(start + ((rows.begin + row) * stride + columns.begin) * sizeof(float));
    file_.read(reinterpret_cast<char*>(part.values.data() + row * part.columns),
               part.columns * sizeof(float));
  }
  if (!file_) throw std::runtime_error("model.safetensors ends inside " + name);
  return part;
}
