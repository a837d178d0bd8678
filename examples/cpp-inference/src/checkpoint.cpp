#include "checkpoint.hpp"

#include "files.hpp"

#include <nlohmann/json.hpp>
#include <set>
#include <wccl.hpp>

using Json = nlohmann::json;

namespace {

// Reads `count` values of type T, and converts each.
template <class T, class Convert>
void read_as(std::ifstream& file, Bf16* values, size_t count, Convert convert) {
  std::vector<T> stored(count);
  file.read(reinterpret_cast<char*>(stored.data()), count * sizeof(T));
  std::transform(stored.begin(), stored.end(), values, convert);
}

} // namespace

std::vector<std::string> Checkpoint::files(const std::filesystem::path& folder) {
  const auto path = folder / "model.safetensors.index.json";
  // Saving a model as one file can leave the index of an earlier save behind.
  if (exists(folder / "model.safetensors")) return {"model.safetensors"};
  require(exists(path), folder.string() + " has no model.safetensors or " +
                            path.filename().string() + ": only safetensors will run");
  return reading(path, [&] {
    const Json index = Json::parse(read_file(path));
    std::set<std::string> names;
    for (const std::string name : index.at("weight_map")) {
      require(name.find('/') == name.npos, name + " is not in the model's folder");
      names.insert(name);
    }
    return std::vector(names.begin(), names.end());
  });
}

Checkpoint::Checkpoint(const std::filesystem::path& folder) {
  for (const std::string& name : files(folder))
    reading(folder / name, [&] { list(folder / name); });
}

void Checkpoint::list(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  require(bool(file), "cannot read " + path.string());
  u64 length = 0;
  file.read(reinterpret_cast<char*>(&length), sizeof length);
  const u64 after_length = file_size(path) - sizeof length;
  require(std::string_view(reinterpret_cast<char*>(&length), sizeof length) != "version ",
          "this is a Git LFS pointer, and not the weights: run `git lfs pull`");
  require(file && length <= after_length, "this is not a safetensors file");
  std::string text(length, ' ');
  file.read(text.data(), length);
  const Json header = Json::parse(text);
  for (const auto& [name, entry] : header.items()) {
    if (name == "__metadata__") continue;
    const u64 begin = entry.at("data_offsets").at(0), end = entry.at("data_offsets").at(1);
    require(begin <= end && end <= after_length - length, "the file ends inside " + name);
    tensors_[name] = {path, entry.at("dtype"), entry.at("shape"), sizeof length + length + begin,
                      end - begin};
  }
}

void Checkpoint::read(const std::string& name, Part rows, Part columns,
                      std::vector<Bf16>& values) const {
  require(has(name), "the model has no tensor " + name);
  const auto& [path, type, shape, start, bytes] = tensors_.at(name);
  require(type == "BF16" || type == "F16" || type == "F32",
          name + " is " + type + ", and only BF16, F16 and F32 will run");
  const u64 size = type == "F32" ? 4 : 2;
  const auto expected = rows.total == 1 ? std::vector<u64>{columns.total}
                                        : std::vector<u64>{rows.total, columns.total};
  require(shape == expected && bytes == size * rows.total * columns.total,
          name + " does not have the shape " + Json(expected).dump() + " that config.json gives");

  std::ifstream file(path, std::ios::binary);
  const size_t count = columns.size();
  size_t done = values.size();
  values.resize(done + rows.size() * count);
  for (u64 row = rows.begin; row < rows.end; row++, done += count) {
    file.seekg(start + (row * columns.total + columns.begin) * size);
    if (type == "BF16") file.read(reinterpret_cast<char*>(&values[done]), count * size);
    if (type == "F32") read_as<float>(file, &values[done], count, narrow);
    if (type == "F16")
      read_as<wccl::F16>(file, &values[done], count, [](auto x) { return narrow(to_double(x)); });
  }
  require(bool(file), "cannot read " + name + " from " + path.string());
}
