// GPT-2's byte-pair encoding. merges.txt alone fixes it: 256 bytes, then one token for each merge.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

class Tokenizer {
public:
  explicit Tokenizer(const std::filesystem::path& folder);

  // Words are split as GPT-2 does, but every character beyond ASCII counts as a letter.
  std::vector<size_t> encode(const std::string& text) const;
  std::string decode(size_t token) const;

private:
  std::vector<std::string> texts_;
  size_t byte_tokens_[256];
  std::map<std::pair<size_t, size_t>, size_t> merges_;
};
