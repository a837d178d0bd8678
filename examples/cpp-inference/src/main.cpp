// Continues a prompt, or scores a text, with a Llama-style model that is split across ranks.

#include "files.hpp"
#include "hub.hpp"
#include "options.hpp"
#include "ranks.hpp"
#include "tokenizer.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <iomanip>
#include <iostream>

namespace {

// A text is scored in pieces of at most so many tokens, none of which sees another.
constexpr u32 kWindow = 1024;

// One rank under a launcher, and else all. Each has the next GPU while they last, or the CPU.
std::vector<Rank> join(std::optional<u32> count) {
  // Streams that wait for each other on one GPU each need a hardware queue.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", false);
  const wccl::Backend backend = wccl::Device::current().backend();
  const auto device = [&](size_t index) {
    return wccl::Device::open(backend, index % wccl::Device::count(backend));
  };
  std::vector<Rank> ranks;
  if (const auto launcher = wccl::detect_launcher()) {
    require(count.value_or(launcher->size) == launcher->size,
            "--ranks differs from the launcher's " + std::to_string(launcher->size) + " processes");
    ranks.push_back({wccl::Communicator::from_env(device(launcher->local_rank))});
  } else {
    std::vector<wccl::Device> devices;
    if (!count) count = backend == wccl::Backend::Cpu ? 2 : wccl::Device::count(backend);
    while (devices.size() < *count) devices.push_back(device(devices.size()));
    for (auto& joined : wccl::Communicator::local(devices)) ranks.push_back({std::move(joined)});
  }
  return ranks;
}

// Says how fast something went since it was made.
struct Stopwatch {
  std::chrono::steady_clock::time_point start = std::chrono::steady_clock::now();
  std::string report(const char* what, size_t tokens) const {
    const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
    std::ostringstream line;
    line << what << ": " << tokens << " tokens at " << std::fixed << std::setprecision(1)
         << tokens / time.count() << " a second\n";
    return line.str();
  }
};

void generate(Rank& rank, const Tokenizer& tokenizer, const std::vector<u32>& prompt, u32 most) {
  const bool prints = rank.everyone.rank() == 0;
  const auto print = [&](u32 token) {
    if (prints) std::cout << tokenizer.decode(token) << std::flush;
  };
  std::for_each(prompt.begin() + tokenizer.opening.size(), prompt.end(), print);

  const Stopwatch prefill;
  u32 token = rank.decoder->prefill(prompt), steps = 0;
  const std::string prefill_speed = prefill.report("prefill", prompt.size());
  const Stopwatch decode;
  while (!std::ranges::count(rank.weights->config.ends, token)) {
    print(token);
    if (steps + 1 == most) break;
    token = rank.decoder->decode(), steps++;
  }
  if (!prints) return;
  std::cout << std::endl;
  std::cerr << prefill_speed << (steps ? decode.report("decode", steps) : "");
}

void score(Rank& rank, const Tokenizer& tokenizer, std::span<const u32> text, u32 context) {
  const Stopwatch prefill;
  double surprise = 0;
  size_t scored = 0;
  for (text = text.subspan(tokenizer.opening.size()); !text.empty();) {
    std::vector<u32> window = tokenizer.opening;
    const auto piece = text.first(std::min(context - window.size(), text.size()));
    window.insert(window.end(), piece.begin(), piece.end());
    surprise += rank.decoder->surprise(window);
    scored += window.size() - 1;
    text = text.subspan(piece.size());
  }
  if (rank.everyone.rank() != 0) return;
  std::cout << "perplexity " << std::exp(surprise / scored) << " over " << scored << " tokens\n";
  std::cerr << prefill.report("prefill", scored);
}

std::vector<u32> read_input(const Options& options, const Tokenizer& tokenizer) {
  std::vector<u32> tokens = tokenizer.opening;
  const std::string name = options.perplexity.value_or("--prompt");
  reading(name, [&] {
    for (u32 token : tokenizer.encode(options.perplexity ? read_text(name) : options.prompt))
      tokens.push_back(token);
    require(tokens.size() >= (options.perplexity ? 2 : 1), "the text is too short");
  });
  return tokens;
}

void run(const Options& options) {
  // Joining comes first, so that a process which then fails takes the others with it.
  std::vector<Rank> ranks = join(options.ranks);
  const u32 size = ranks[0].everyone.size();
  const auto folder = locate_model(options.model);
  const Config config(folder);
  Place{0, size, options.stages}.check(config);
  const Tokenizer tokenizer(folder);
  require(tokenizer.size() <= config.vocabulary, "tokenizer.json has more tokens than the model");
  const Checkpoint checkpoint(folder);

  const std::vector<u32> input = read_input(options, tokenizer);
  const size_t context =
      options.perplexity ? std::min(kWindow, config.positions) : input.size() + options.tokens;
  require(context <= config.positions && context > tokenizer.opening.size(),
          "at most " + std::to_string(config.positions) + " tokens fit, prompt included");
  const Limits limits{u32(context), u32(std::min({size_t(options.batch), input.size(), context}))};

  // Allocating can wait for a whole GPU, so ranks that share one finish each phase together.
  on_each(ranks, [&](Rank& rank) {
    const Place place{u32(rank.everyone.rank()), size, options.stages};
    if (place.stages > 1) rank.stage = rank.everyone.split(place.stage());
    rank.weights = std::make_unique<Weights>(config, checkpoint, place, rank.everyone.device());
    rank.decoder = std::make_unique<Decoder>(*rank.weights, rank.everyone,
                                             rank.stage ? *rank.stage : rank.everyone, limits,
                                             options.sampling);
  });
  on_each(ranks, [&](Rank& rank) { rank.decoder->capture(); });
  if (ranks[0].everyone.rank() == 0)
    std::cerr << "ranks: " << size << ", the first on " << ranks[0].everyone.device().name()
              << "\n";
  on_each(ranks, [&](Rank& rank) {
    rank.decoder->meet(); // so that a rank which loads slowly does not count as prefill
    options.perplexity ? score(rank, tokenizer, input, context)
                       : generate(rank, tokenizer, input, options.tokens);
  });
}

} // namespace

int main(int count, char** arguments) {
  try {
    run(Options(count, arguments));
    require(bool(std::cout.flush()), "cannot write to standard output");
  } catch (const std::exception& error) {
    std::cerr << "cpp-inference: " + std::string(error.what()) + "\n";
    return 1;
  }
}
