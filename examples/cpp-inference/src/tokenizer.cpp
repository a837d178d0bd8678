#include "tokenizer.hpp"

#include "files.hpp"

#include <nlohmann/json.hpp>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

using Json = nlohmann::json;

namespace {

// How the ByteLevel step finds words.
constexpr auto kWords =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// Cuts each piece before and after every match.
std::vector<std::string_view> cut(const std::vector<std::string_view>& pieces,
                                  const std::string& pattern) {
  int error;
  size_t where;
  const std::shared_ptr<pcre2_code> code(pcre2_compile(PCRE2_SPTR(pattern.data()), pattern.size(),
                                                       PCRE2_UTF | PCRE2_UCP, &error, &where, {}),
                                         pcre2_code_free);
  require(bool(code), "the tokenizer has a pattern that PCRE2 refuses: " + pattern);
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, {}),
                                                pcre2_match_data_free);
  std::vector<std::string_view> cuts;
  for (const std::string_view piece : pieces) {
    for (size_t done = 0; done < piece.size();) {
      const int found =
          pcre2_match(code.get(), PCRE2_SPTR(piece.data()), piece.size(), done,
                      PCRE2_NOTEMPTY | (done ? PCRE2_NO_UTF_CHECK : 0), match.get(), {});
      require(found >= PCRE2_ERROR_NOMATCH, "the text is not UTF-8");
      const size_t* span = pcre2_get_ovector_pointer(match.get());
      for (const int edge : {0, 1}) {
        const size_t end = found < 0 ? piece.size() : span[edge];
        if (end > done) cuts.push_back(piece.substr(done, end - done));
        done = end;
      }
    }
  }
  return cuts;
}

// The file spells a visible byte as that code point, and the others as those from U+0100 up.
std::string unspell(const std::string& spelling) {
  static const std::string hidden = [] {
    std::string bytes;
    for (int byte = 0; byte < 256; byte++)
      if (byte <= 32 || (byte >= 127 && byte <= 160) || byte == 173) bytes += char(byte);
    return bytes;
  }();
  std::string bytes;
  for (size_t at = 0; at < spelling.size(); at++) {
    unsigned code = static_cast<unsigned char>(spelling[at]);
    if (code >= 128) code = (code & 63) << 6 | (spelling[++at] & 63);
    // An added token may be listed here too, and is spelled as it is.
    if (code >= 256 + hidden.size()) return spelling;
    bytes += code < 256 ? char(code) : hidden[code - 256];
  }
  return bytes;
}

// A step of the pipeline is nothing, one thing, or a sequence.
Json steps_of(const Json& file, const char* step, const char* list) {
  const Json given = file.value(step, Json());
  return given.is_null() ? Json::array() : given.value(list, Json::array({given}));
}

std::vector<std::string> word_patterns(const Json& file) {
  std::vector<std::string> patterns;
  bool has_bytes = false;
  for (const Json& step : steps_of(file, "pre_tokenizer", "pretokenizers")) {
    const std::string type = step.at("type");
    if (type == "ByteLevel" && !step.value("add_prefix_space", false)) {
      has_bytes = true;
      if (step.value("use_regex", true)) patterns.push_back(kWords);
    } else if (type == "Digits") {
      patterns.push_back(step.at("individual_digits") ? R"(\p{N})" : R"(\p{N}+)");
    } else {
      require(type == "Split" && step.at("behavior") == "Isolated" && !step.value("invert", false),
              "this pre_tokenizer will not run: " + step.dump());
      patterns.push_back(step.at("pattern").at("Regex"));
    }
  }
  require(has_bytes && file.at("model").at("type") == "BPE" &&
              steps_of(file, "normalizer", "normalizers").empty(),
          "only byte-level BPE with no normalizer will run");
  return patterns;
}

// Matches any of the texts, and the longer if one starts another.
std::string any_of(const std::unordered_map<std::string, unsigned>& tokens) {
  std::string pattern;
  for (const auto& [text, _] : std::map(tokens.begin(), tokens.end(), std::greater())) {
    for (const unsigned char byte : text) (pattern += std::ispunct(byte) ? "\\" : "") += byte;
    pattern += '|';
  }
  return pattern + "(*FAIL)";
}

} // namespace

Tokenizer::Tokenizer(const std::filesystem::path& folder) {
  reading(folder / "tokenizer.json", [&] {
    const Json file = Json::parse(read_file(folder / "tokenizer.json"));
    patterns_ = word_patterns(file);
    const Json& model = file.at("model");
    takes_whole_words_ = model.value("ignore_merges", false);

    const auto add = [&](auto& tokens, const std::string& text, unsigned token) {
      require(token < 1 << 24, "a token has the id " + std::to_string(token));
      texts_.resize(std::max<size_t>(size(), token + 1));
      tokens[texts_[token] = text] = token;
    };
    for (const auto& [spelling, token] : model.at("vocab").items())
      add(ordinary_, unspell(spelling), token);
    for (const Json& token : file.value("added_tokens", Json())) {
      add(special_, token.at("content"), token.at("id"));
      for (const char* rule : {"lstrip", "rstrip", "single_word"})
        if (token.value(rule, false)) refused_.insert(unsigned(token.at("id")));
    }
    patterns_.insert(patterns_.begin(), any_of(special_));

    for (const Json& merge : model.at("merges")) {
      const std::string both = merge.is_string()
                                   ? std::string(merge)
                                   : std::string(merge.at(0)) + " " + std::string(merge.at(1));
      const auto left = unspell(both.substr(0, both.find(' ')));
      const auto right = unspell(both.substr(both.find(' ') + 1));
      for (const std::string& text : {left, right, left + right})
        if (!ordinary_.contains(text)) throw std::runtime_error("cannot merge " + both);
      merges_.emplace(std::pair(ordinary_[left], ordinary_[right]), merges_.size());
    }

    for (const Json& step : steps_of(file, "post_processor", "processors")) {
      for (const Json& part : step.value("single", Json())) {
        if (!part.contains("SpecialToken")) break;
        opening.push_back(special_.at(part["SpecialToken"].at("id")));
      }
    }
  });
}

std::vector<unsigned> Tokenizer::encode(std::string_view text) const {
  std::vector<unsigned> tokens;
  for (const std::string_view piece : cut({text}, patterns_[0])) {
    if (const auto special = special_.find(std::string(piece)); special != special_.end()) {
      require(!refused_.contains(special->second),
              special->first + " has lstrip, rstrip or single_word, which will not run");
      tokens.push_back(special->second);
      continue;
    }
    std::vector words{piece};
    for (size_t step = 1; step < patterns_.size(); step++) words = cut(words, patterns_[step]);
    for (const std::string_view word : words) encode_word(word, tokens);
  }
  return tokens;
}

void Tokenizer::encode_word(std::string_view word, std::vector<unsigned>& tokens) const {
  if (const auto whole = ordinary_.find(std::string(word));
      takes_whole_words_ && whole != ordinary_.end())
    return tokens.push_back(whole->second);
  // The word's tokens, by the byte at which each starts.
  std::map<size_t, unsigned> parts;
  for (const char byte : word) {
    const auto token = ordinary_.find({byte});
    require(token != ordinary_.end(),
            "the model has no token for the byte " + std::to_string(byte & 255));
    parts.emplace(parts.size(), token->second);
  }
  // How early a part is merged with the next, and where it is.
  const auto merge_at = [&](auto left) {
    const auto right = std::next(left);
    const auto merge =
        right == parts.end() ? merges_.end() : merges_.find({left->second, right->second});
    return std::pair(merge == merges_.end() ? SIZE_MAX : merge->second, left->first);
  };
  std::set<std::pair<size_t, size_t>> waiting;
  for (auto part = parts.begin(); part != parts.end(); part++) waiting.insert(merge_at(part));
  while (waiting.begin()->first != SIZE_MAX) {
    const auto left = parts.find(waiting.begin()->second), right = std::next(left);
    const auto before = left == parts.begin() ? left : std::prev(left);
    for (const auto part : {before, left, right}) waiting.erase(merge_at(part));
    left->second = ordinary_.at(texts_[left->second] + texts_[right->second]);
    parts.erase(right);
    for (const auto part : {before, left}) waiting.insert(merge_at(part));
  }
  for (const auto& [_, token] : parts) tokens.push_back(token);
}
