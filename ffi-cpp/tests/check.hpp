#pragma once

#include <cstdlib>
#include <iostream>
#include <wccl.hpp>

#define CHECK(...) ((__VA_ARGS__) ? void() : fail(__FILE__, __LINE__, #__VA_ARGS__))
#define CHECK_THROWS(kind, text, ...)                                                              \
  check_throws(__FILE__, __LINE__, wccl::ErrorKind::kind, text, [&] { __VA_ARGS__; })

[[noreturn]] inline void fail(const char* file, int line, const std::string& what) {
  std::cerr << file << ":" << line << ": failed: " << what << "\n";
  std::_Exit(1);
}

template <class Body>
wccl::Error check_throws(const char* file, int line, wccl::ErrorKind kind, std::string_view text,
                         Body body) {
  try {
    body();
  } catch (const wccl::Error& error) {
    if (error.kind() == kind && std::string_view(error.what()).find(text) != text.npos)
      return error;
    fail(file, line, "threw kind " + std::to_string(int(error.kind())) + ": " + error.what());
  }
  fail(file, line, "threw nothing");
}
