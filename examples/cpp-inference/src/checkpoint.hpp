// The tensors of a model's safetensors files.
#pragma once

#include "kernels.hpp"

#include <filesystem>
#include <map>
#include <vector>

// Of `total` things, those from `begin` up to `end`.
struct Part {
  u32 begin, end, total;
  u32 size() const { return end - begin; }
  Part operator*(u32 each) const { return {begin * each, end * each, total * each}; }
  static Part all(u32 total) { return {0, total, total}; }
  static Part share(u32 total, u64 index, u64 shares) {
    return {u32(total * index / shares), u32(total * (index + 1) / shares), total};
  }
};

class Checkpoint {
public:
  explicit Checkpoint(const std::filesystem::path& folder);

  // The names of the files that hold the tensors: one, or those that the folder's index lists.
  static std::vector<std::string> files(const std::filesystem::path& folder);

  bool has(const std::string& name) const { return tensors_.contains(name); }

  // Appends this part of a matrix to `values`, as bf16. A vector counts as one row.
  void read(const std::string& name, Part rows, Part columns, std::vector<Bf16>& values) const;

private:
  struct Tensor {
    std::filesystem::path file;
    std::string type;
    std::vector<u64> shape;
    u64 start, bytes;
  };
  void list(const std::filesystem::path& path);
  std::map<std::string, Tensor> tensors_;
};
