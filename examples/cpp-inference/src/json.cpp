#include "json.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace {

struct Parser {
  std::string_view rest;

  static void expect(bool holds) {
    if (!holds) throw std::runtime_error("malformed JSON");
  }

  std::string_view take(size_t length) {
    const auto taken = rest.substr(0, length);
    rest.remove_prefix(taken.size());
    return taken;
  }

  bool skip(char c) {
    take(rest.find_first_not_of(" \t\r\n"));
    return !rest.empty() && rest[0] == c && !take(1).empty();
  }

  Json value(int depth) {
    expect(depth < 32);
    Json json;
    if (skip('"')) {
      size_t end = 0;
      while (end < rest.size() && rest[end] != '"') end += rest[end] == '\\' ? 2 : 1;
      json.text = take(end);
      expect(skip('"'));
    } else if (const bool object = skip('{'); object || skip('[')) {
      while (!skip(object ? '}' : ']')) {
        expect(json.items.empty() || skip(','));
        const std::string key = object ? value(depth + 1).text : "";
        expect(!object || skip(':'));
        json.items.emplace_back(value(depth + 1)).key = key;
      }
    } else {
      json.text = take(rest.find_first_of(",]} \t\r\n"));
      expect(!json.text.empty());
    }
    return json;
  }
};

} // namespace

Json Json::parse(std::string_view source) { return Parser{source}.value(0); }

const Json* Json::find(std::string_view name) const {
  const auto named = [&](const Json& item) { return item.key == name; };
  const auto found = std::find_if(items.begin(), items.end(), named);
  return found == items.end() ? nullptr : &*found;
}

const Json& Json::operator[](std::string_view name) const {
  if (const Json* found = find(name)) return *found;
  throw std::runtime_error("the model has no " + std::string(name));
}

size_t Json::size_value() const {
  size_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || *end) throw std::runtime_error("`" + text + "` is not a size");
  return value;
}
