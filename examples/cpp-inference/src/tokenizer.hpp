// The byte-level pair encoding of a tokenizer.json, as SmolLM2 and Llama 3 have it.
#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

class Tokenizer {
public:
  explicit Tokenizer(const std::filesystem::path& folder);

  // The text is UTF-8. Special tokens such as <|im_start|> may be spelled out in it.
  std::vector<unsigned> encode(std::string_view text) const;
  std::string decode(unsigned token) const { return token < size() ? texts_[token] : ""; }
  size_t size() const { return texts_.size(); }

  // The tokens that the model wants before any text.
  std::vector<unsigned> opening;

private:
  void encode_word(std::string_view word, std::vector<unsigned>& tokens) const;

  std::vector<std::string> texts_;
  std::unordered_map<std::string, unsigned> ordinary_, special_;
  // Special tokens whose match depends on the text around them.
  std::set<unsigned> refused_;
  // For two neighbours, how early they are merged.
  std::map<std::pair<unsigned, unsigned>, size_t> merges_;
  // Each cuts the pieces that those before it have left. The first finds the special tokens.
  std::vector<std::string> patterns_;
  bool takes_whole_words_;
};
