// Draws from known logits on the default device, and compares with the nucleus found by sorting.

#include "files.hpp"
#include "kernels.hpp"
#include "module.hpp"

#include <cmath>
#include <iostream>
#include <map>
#include <numeric>
#include <wccl.hpp>

int main(int, char** arguments) try {
  const u32 draws = std::stoul(arguments[1]), vocabulary = 600;
  // Threads have two or three tokens each, and one thread has two of the likely ones.
  const std::vector<u32> likeliest_first = {599, 3, 259, 0, 130, 511};
  std::vector<float> logits(vocabulary, -3);
  for (size_t place = 0; place < likeliest_first.size(); place++)
    logits[likeliest_first[place]] = 3 - 0.4f * place;

  const auto device = wccl::Device::current();
  const wccl::Stream stream(device);
  const Kernel<Sample> sample(Module(stream, "kernels"), "sample");
  std::vector<u32> counting(draws);
  std::iota(counting.begin(), counting.end(), 0);
  wccl::Buffer<u32> positions(device, counting), tokens(device, draws);
  const auto tally = [&](const std::vector<float>& values, Sampling sampling, u32 count) {
    const wccl::Buffer<float> input(device, values);
    for (u32 i = 0; i < count; i++)
      sample({input.data(), positions.data() + i, tokens.data() + i, vocabulary, sampling});
    stream.synchronize();
    std::map<u32, u32> times;
    const auto drawn = tokens.to_vector();
    for (u32 i = 0; i < count; i++) times[drawn[i]]++;
    return times;
  };

  for (const Sampling sampling : {Sampling{1, 0.5, 1}, Sampling{0.5, 0.95, 2}}) {
    const auto weight = [&](u32 token) { return std::exp(logits[token] / sampling.temperature); };
    double total = 0, kept = 0;
    for (u32 token = 0; token < vocabulary; token++) total += weight(token);
    size_t size = 0;
    while (kept < sampling.top_p * total) kept += weight(likeliest_first.at(size++));
    auto times = tally(logits, sampling, draws);
    for (size_t place = 0; place < size; place++) {
      const u32 token = likeliest_first[place];
      const double expected = draws * weight(token) / kept;
      require(std::abs(times[token] - expected) < 3.5 * std::sqrt(expected),
              "token " + std::to_string(token) + " came " + std::to_string(times[token]) +
                  " times, not about " + std::to_string(expected));
    }
    require(times.size() == size, "a token outside the nucleus was drawn");
  }
  for (const Sampling greedy : {Sampling{0, 0.9, 0}, Sampling{2, 0, 0}})
    require(tally(logits, greedy, 8)[599] == 8, "the likeliest token was not taken");
  require(tally(logits, {100, 1, 0}, 32).size() > 24, "top-p 1 does not draw from all tokens");
  for (const float temperature : {0, 1})
    require(tally(std::vector<float>(vocabulary, NAN), {temperature}, 1).begin()->first >=
                vocabulary,
            "logits that are not numbers gave a token");
} catch (const std::exception& error) {
  std::cerr << "sampling-test: " << error.what() << "\n";
  return 1;
}
