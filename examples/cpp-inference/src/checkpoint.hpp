// A GPT-2 model in a folder: config.json and model.safetensors.
#pragma once

#include "json.hpp"

#include <filesystem>
#include <fstream>

struct Range {
  size_t begin, end;
  size_t size() const { return end - begin; }
};

struct Matrix {
  size_t rows = 0, columns = 0;
  std::vector<float> values;
  const float* row(size_t index) const { return values.data() + index * columns; }
};

class Checkpoint {
public:
  explicit Checkpoint(const std::filesystem::path& folder);

  // Reads only this part of a tensor from the disk. A vector counts as one row.
  Matrix read(const std::string& name, Range rows, Range columns);

  size_t layers, heads, width, positions, vocabulary;
  float epsilon;

private:
  std::ifstream file_;
  Json tensors_;
  size_t data_start_;
};

std::ifstream open_file(const std::filesystem::path& path);
