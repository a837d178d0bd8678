// The ranks of this process.
#pragma once

#include "decoder.hpp"

#include <mutex>
#include <thread>

struct Rank {
  wccl::Communicator everyone;
  // Only in a pipeline is a stage less than everyone.
  std::optional<wccl::Communicator> stage = {};
  std::unique_ptr<Weights> weights = {};
  std::unique_ptr<Decoder> decoder = {};
};

// Runs `work` for each rank on a thread of its own, and throws the error that came first.
template <class Work> void on_each(std::vector<Rank>& ranks, Work work) {
  std::once_flag once;
  std::exception_ptr first;
  std::vector<std::jthread> threads;
  for (Rank& rank : ranks) {
    threads.emplace_back([&] {
      try {
        work(rank);
      } catch (...) {
        std::call_once(once, [&] { first = std::current_exception(); });
        rank.everyone.abort(); // or the others would wait for this rank
        if (rank.stage) rank.stage->abort();
      }
    });
  }
  threads.clear();
  if (first) std::rethrow_exception(first);
}
