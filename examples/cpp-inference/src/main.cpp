// Continues a prompt greedily with a GPT-2 model that is split across ranks, one thread each.

#include "decoder.hpp"
#include "hub.hpp"
#include "tokenizer.hpp"

#include <chrono>
#include <future>
#include <iostream>

namespace {

constexpr auto usage = "usage: cpp-inference [--model NAME_OR_FOLDER] [--ranks N] [--tokens N] "
                       "[--prompt TEXT]";

struct Options {
  std::string model = "distilbert/distilgpt2";
  std::string prompt = "In 1969, NASA's engineers discovered that";
  size_t ranks = 2, tokens = 32;
};

size_t positive(const std::string& flag, const std::string& text) {
  const bool digits = text.size() < 10 && text.find_first_not_of("0123456789") == text.npos;
  if (const size_t value = digits ? std::stoul("0" + text) : 0) return value;
  throw std::runtime_error(flag + " takes a positive number, not `" + text + "`");
}

Options parse(int count, char** arguments) {
  Options options;
  for (int at = 1; at < count; at += 2) {
    if (at + 1 == count) throw std::runtime_error(usage);
    const std::string flag = arguments[at], value = arguments[at + 1];
    if (flag == "--model") {
      options.model = value;
    } else if (flag == "--prompt") {
      options.prompt = value;
    } else if (flag == "--ranks") {
      options.ranks = positive(flag, value);
    } else if (flag == "--tokens") {
      options.tokens = positive(flag, value);
    } else {
      throw std::runtime_error(usage);
    }
  }
  return options;
}

// A GPU for each rank while they last, shared after that; or the CPU.
std::vector<wccl::Device> choose_devices(size_t ranks) {
  const wccl::Backend backend = wccl::Device::current().backend();
  std::vector<wccl::Device> devices;
  for (size_t rank = 0; rank < ranks; rank++)
    devices.push_back(wccl::Device::open(backend, rank % wccl::Device::count(backend)));
  return devices;
}

std::vector<size_t> generate(Decoder& decoder, const std::vector<size_t>& prompt, size_t count) {
  for (const size_t token : prompt) decoder.feed(token);
  std::vector<size_t> tokens{decoder.predict()};
  while (tokens.size() < count) {
    decoder.feed(tokens.back());
    tokens.push_back(decoder.predict());
  }
  return tokens;
}

void run(const Options& options) {
  const auto folder = locate_model(options.model);
  const Tokenizer tokenizer(folder);
  const auto prompt = tokenizer.encode(options.prompt);
  const size_t positions = Checkpoint(folder).positions;
  if (prompt.empty()) throw std::runtime_error("the prompt is empty");
  if (prompt.size() + options.tokens > positions)
    throw std::runtime_error("the model holds only " + std::to_string(positions) + " tokens");

  auto communicators = wccl::Communicator::local(choose_devices(options.ranks));
  std::vector<Decoder> decoders;
  for (auto& communicator : communicators) decoders.emplace_back(Checkpoint(folder), communicator);

  const auto start = std::chrono::steady_clock::now();
  std::vector<std::future<std::vector<size_t>>> ranks;
  for (size_t rank = 0; rank < options.ranks; rank++) {
    ranks.push_back(std::async(std::launch::async, [&, rank] {
      try {
        return generate(decoders[rank], prompt, options.tokens);
      } catch (const std::exception& error) {
        std::cerr << "rank " << rank << ": " << error.what() << "\n";
        communicators[rank].abort(); // or the others would wait for this rank
        throw;
      }
    }));
  }
  const auto tokens = ranks[0].get();
  for (size_t rank = 1; rank < options.ranks; rank++)
    if (ranks[rank].get() != tokens) throw std::runtime_error("the ranks chose different tokens");
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;

  std::cout << options.prompt;
  for (const size_t token : tokens) std::cout << tokenizer.decode(token);
  std::cout << std::endl;
  std::cerr << tokens.size() / elapsed.count() << " tokens per second, prompt time included, on "
            << options.ranks << " ranks (" << communicators[0].device().name() << ")\n";
}

} // namespace

int main(int count, char** arguments) {
  try {
    run(parse(count, arguments));
  } catch (const std::exception& error) {
    std::cerr << "cpp-inference: " << error.what() << "\n";
    return 1;
  }
}
