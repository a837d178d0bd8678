// The command line.
#pragma once

#include "kernels.hpp"

#include <optional>
#include <string>

struct Options {
  Options(int count, char** arguments);

  std::string model = "HuggingFaceTB/SmolLM2-135M-Instruct";
  std::string prompt = "The planets of the solar system, in order from the Sun, are";
  std::optional<std::string> perplexity;
  std::optional<u32> ranks;
  u32 stages = 1, tokens = 32, batch = 512;
  Sampling sampling;
};
