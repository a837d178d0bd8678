// Reading files, with errors that name them.
#pragma once

#include <filesystem>
#include <fstream>
#include <sstream>

inline std::string read_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file || is_directory(path)) throw std::runtime_error("cannot read " + path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

inline void require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::runtime_error(otherwise);
}

// With no byte-order mark, and with every kind of line ending as a line feed.
inline std::string read_text(const std::filesystem::path& path) {
  const std::string bytes = read_file(path);
  require(bytes.find('\0') == bytes.npos, "the file is UTF-16 or binary: save it as UTF-8");
  std::string text;
  for (size_t at = bytes.starts_with("\xef\xbb\xbf") ? 3 : 0; at < bytes.size(); at++)
    if (bytes[at] != '\r' || bytes[at + 1] != '\n') text += bytes[at] == '\r' ? '\n' : bytes[at];
  return text;
}

// Runs `read`, and puts the file's name before any error.
template <class Read> auto reading(const std::filesystem::path& path, Read read) {
  try {
    return read();
  } catch (const std::exception& error) {
    const std::string message = error.what();
    if (message.find(path.string()) != message.npos) throw;
    throw std::runtime_error(path.string() + ": " + message);
  }
}
