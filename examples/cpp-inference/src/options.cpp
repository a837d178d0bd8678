#include "options.hpp"

#include "files.hpp"

#include <charconv>
#include <iostream>

namespace {

constexpr auto kUsage = R"(usage: [mpirun -np N] cpp-inference [OPTION VALUE]...
  --model NAME       a folder, or a model on Hugging Face (HuggingFaceTB/SmolLM2-135M-Instruct)
  --prompt TEXT      the text to continue
  --tokens N         the most tokens to add (32)
  --temperature T    0 takes the likeliest token (0)
  --top-p P          the probability of the likeliest tokens that are drawn from (0.9)
  --seed N           decides the draws (0)
  --perplexity FILE  scores this text instead
  --ranks N          threads (one for each GPU, or 2 on the CPU). Under a launcher, processes
  --stages N         splits the ranks and the layers into a pipeline (1)
  --batch N          the most tokens that go through the layers together (512))";

template <class T> T number(const std::string& flag, const std::string& text, T least, T most) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  std::ostringstream message;
  message << flag << " takes a number from " << least << " to " << most << ", not `" << text << "`";
  require(error == std::errc() && *end == 0 && value >= least && value <= most, message.str());
  return value;
}

} // namespace

Options::Options(int count, char** arguments) {
  for (int at = 1; at < count; at++) {
    const std::string word = arguments[at], flag = word.substr(0, word.find('='));
    if (flag == "--help" || flag == "-h") std::cout << kUsage << "\n", std::exit(0);
    const auto value = [&]() -> std::string {
      if (flag != word) return word.substr(flag.size() + 1);
      require(++at < count, flag + " has no value\n" + kUsage);
      return arguments[at];
    };
    if (flag == "--model") {
      model = value();
    } else if (flag == "--prompt") {
      prompt = value();
    } else if (flag == "--tokens") {
      tokens = number(flag, value(), 1u, kMostPositions);
    } else if (flag == "--temperature") {
      sampling.temperature = number(flag, value(), 0.f, 100.f);
    } else if (flag == "--top-p") {
      sampling.top_p = number(flag, value(), 0.f, 1.f);
    } else if (flag == "--seed") {
      sampling.seed = number(flag, value(), 0u, ~0u);
    } else if (flag == "--perplexity") {
      perplexity = value();
    } else if (flag == "--ranks") {
      ranks = number(flag, value(), 1u, 1024u);
    } else if (flag == "--stages") {
      stages = number(flag, value(), 1u, 1024u);
    } else if (flag == "--batch") {
      batch = number(flag, value(), 1u, kMostPositions);
    } else {
      throw std::runtime_error("there is no " + flag + "\n" + kUsage);
    }
  }
}
