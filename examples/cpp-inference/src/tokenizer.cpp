#include "tokenizer.hpp"

#include "checkpoint.hpp"

#include <cctype>
#include <cstdint>
#include <string_view>

namespace {

enum class Kind { Space, Letter, Digit, Other };

Kind kind(unsigned char c) {
  if (c >= 128 || std::isalpha(c)) return Kind::Letter;
  return std::isspace(c) ? Kind::Space : std::isdigit(c) ? Kind::Digit : Kind::Other;
}

size_t word_length(std::string_view text) {
  for (std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"})
    if (text.substr(0, ending.size()) == ending) return ending.size();
  const size_t first = text.size() > 1 && text[0] == ' ' && kind(text[1]) != Kind::Space;
  size_t end = first;
  while (end < text.size() && kind(text[end]) == kind(text[first])) end++;
  // The last of several spaces goes with the next word.
  return end - (kind(text[first]) == Kind::Space && end > 1 && end < text.size());
}

std::string utf8(unsigned code) {
  if (code < 128) return {char(code)};
  return {char(0xc0 | code >> 6), char(0x80 | (code & 63))};
}

} // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  // merges.txt spells a visible byte as itself, and the others as characters from U+0100 up.
  std::map<std::string, size_t> spellings;
  unsigned stand_in = 256;
  for (const bool visible : {true, false}) {
    for (unsigned byte = 0; byte < 256; byte++) {
      if (visible != ((byte > 32 && byte < 127) || (byte > 160 && byte != 173))) continue;
      spellings[utf8(visible ? byte : stand_in++)] = byte_tokens_[byte] = texts_.size();
      texts_.push_back({char(byte)});
    }
  }
  auto file = open_file(folder / "merges.txt");
  std::string left, right;
  std::getline(file, left); // the version line
  while (file >> left >> right) {
    if (!spellings.count(left) || !spellings.count(right))
      throw std::runtime_error("merges.txt joins unknown tokens: " + left + " " + right);
    const std::pair pair{spellings[left], spellings[right]};
    spellings[left + right] = merges_[pair] = texts_.size();
    texts_.push_back(texts_[pair.first] + texts_[pair.second]);
  }
}

std::vector<size_t> Tokenizer::encode(const std::string& text) const {
  std::vector<size_t> tokens;
  for (std::string_view rest = text; !rest.empty();) {
    const size_t word = tokens.size(), length = word_length(rest);
    for (const unsigned char byte : rest.substr(0, length)) tokens.push_back(byte_tokens_[byte]);
    rest.remove_prefix(length);
    for (;;) {
      std::pair earliest{SIZE_MAX, SIZE_MAX}; // the merged token, and where
      for (size_t at = word; at + 1 < tokens.size(); at++)
        if (const auto merge = merges_.find({tokens[at], tokens[at + 1]}); merge != merges_.end())
          earliest = std::min(earliest, {merge->second, at});
      if (earliest.first == SIZE_MAX) break;
      tokens[earliest.second] = earliest.first;
      tokens.erase(tokens.begin() + earliest.second + 1);
    }
  }
  return tokens;
}

std::string Tokenizer::decode(size_t token) const {
  return token < texts_.size() ? texts_[token] : "<|endoftext|>";
}
