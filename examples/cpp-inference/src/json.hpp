// As much JSON as a model's config.json and safetensors header need.
#pragma once

#include <string>
#include <string_view>
#include <vector>

struct Json {
  std::string key;         // as a member of an object
  std::string text;        // of a string, with its escapes left in, or of a number or a literal
  std::vector<Json> items; // of an array or an object

  static Json parse(std::string_view source);
  const Json* find(std::string_view name) const;
  const Json& operator[](std::string_view name) const;
  size_t size_value() const;
};
