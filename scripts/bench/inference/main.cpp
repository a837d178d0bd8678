// Times the example's decoder with two ranks, on each contender in turn, and prints a table.
//
//   inference-bench MODEL PATH/libnccl.so.2 CONTENDER[:NAME=VALUE,...]...
//
// `fused` is the example as it is, and `wccl` an all-reduce and then a norm: both take wccl's
// settings. `nccl` is the latter on NCCL, `nccl-shm` keeps that to host memory, and `nccl-hosts`
// makes each rank a host: these take NCCL's.

#include "files.hpp"
#include "norm.hpp"
#include "ranks.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <dlfcn.h>
#include <iostream>
#include <link.h>
#include <unistd.h>

namespace {

constexpr u32 kRanks = 2, kLongPrompt = 1024, kShortPrompt = 128, kSteps = 64, kRounds = 5;

// NCCL reads its settings once, so each contender, or each host, loads a copy of its own.
struct Nccl {
  void *library, *communicator = nullptr;

  static void* load(const std::filesystem::path& path) {
    static int copies = 0;
    const auto copy = std::filesystem::temp_directory_path() /
                      ("nccl-" + std::to_string(getpid()) + "-" + std::to_string(copies++));
    copy_file(path, copy);
    void* library = dlopen(copy.c_str(), RTLD_NOW);
    remove(copy);
    if (!library) throw std::runtime_error(dlerror());
    return library;
  }

  // NCCL_P2P_DISABLE lowers the distance up to which GPUs are peers to 0, which still lets ranks on
  // one GPU through. This lowers it further, in the variable that P2P_LEVEL_AT locates.
  void disable_peer_access() const {
    constexpr int kUnread = -1, kBelowAll = -3;
    const char* offset = getenv("P2P_LEVEL_AT");
    require(offset && *offset, "nccl-shm needs P2P_LEVEL_AT");
    link_map* map;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    int& level = *reinterpret_cast<int*>(map->l_addr + std::stoul(offset, nullptr, 16));
    require(level == kUnread, "P2P_LEVEL_AT is not where this NCCL keeps its level");
    level = kBelowAll;
  }

  template <class... Args> void call(const char* name, Args... args) const {
    const int code = reinterpret_cast<int (*)(Args...)>(dlsym(library, name))(args...);
    if (code) throw std::runtime_error(name + (" failed with error " + std::to_string(code)));
  }
};

struct Fused : Decoder {
  using Decoder::Decoder;
  std::vector<Bf16> last_batch() const { return normed_.to_vector(); }
};

struct Unfused : Fused {
  using Fused::Fused;
  const Kernel<AddAndNorm> norm{Module(stream_, "norm"), "add_and_norm"};

  virtual void sum(wccl::Span<Bf16> terms, wccl::Span<Bf16> sums) {
    stage_.on(stream_).all_reduce(terms, sums, wccl::Operator::Sum);
  }
  void sum_and_norm(u32 rows, const Weights::Tensor& weight) override {
    const size_t count = rows * config_.width;
    sum(partial_.span().subspan(0, count), normed_.span().subspan(0, count));
    norm({normed_.data(), weight.data(), residual_.data(), normed_.data(), rows, config_.width,
          config_.epsilon});
  }
};

struct OnNccl : Unfused {
  using Unfused::Unfused;
  enum { kSum = 0, kU32 = 3, kF32 = 7, kBf16 = 9 };
  Nccl nccl;

  void sum(wccl::Span<Bf16> terms, wccl::Span<Bf16> sums) override {
    nccl.call("ncclAllReduce", terms.data(), sums.data(), sums.size(), kBf16, kSum,
              nccl.communicator, stream_.raw());
  }
  void gather_logits() override {
    nccl.call("ncclGather", logits_.data(), all_logits_.data(), size_t(weights_.word_rows), kF32,
              kRanks - 1, nccl.communicator, stream_.raw());
  }
  void broadcast_token() override {
    nccl.call("ncclBroadcast", token_.data(), token_.data(), size_t(1), kU32, kRanks - 1,
              nccl.communicator, stream_.raw());
  }
};

// Gives each rank's decoder a communicator.
std::vector<Nccl> join_nccl(std::vector<Rank>& ranks, const std::string& path,
                            const std::string& kind) {
  const bool as_hosts = kind == "nccl-hosts";
  std::vector<Nccl> all;
  for (u32 rank = 0; rank < kRanks; rank++) {
    all.push_back({as_hosts || rank == 0 ? Nccl::load(path) : all[0].library});
    if (!as_hosts) continue;
    // A first communicator makes this copy read the name of its host, and keep it.
    setenv("NCCL_HOSTID", std::to_string(rank).c_str(), true);
    all[rank].call("ncclCommInitAll", &all[rank].communicator, 1, nullptr);
    all[rank].call("ncclCommDestroy", all[rank].communicator);
    unsetenv("NCCL_HOSTID");
  }
  if (kind == "nccl-shm") all[0].disable_peer_access();
  std::array<char, 128> id;
  all[0].call("ncclGetUniqueId", &id);
  on_each(ranks, [&](Rank& rank) {
    Nccl& own = all[rank.everyone.rank()];
    own.call("ncclCommInitRank", &own.communicator, kRanks, id, int(rank.everyone.rank()));
    static_cast<OnNccl&>(*rank.decoder).nccl = own;
  });
  return all;
}

// The median of several rounds, in tokens a second.
template <class Prepare, class Work>
double speed(std::vector<Rank>& ranks, u32 tokens, Prepare prepare, Work work) {
  std::vector<double> speeds;
  on_each(ranks, [&](Rank& rank) {
    for (u32 round = 0; round < kRounds; round++) {
      prepare(*rank.decoder);
      const auto start = std::chrono::steady_clock::now();
      work(*rank.decoder);
      const std::chrono::duration<double> time = std::chrono::steady_clock::now() - start;
      if (rank.everyone.rank() == 0) speeds.push_back(tokens / time.count());
    }
  });
  std::ranges::sort(speeds);
  return speeds[kRounds / 2];
}

// How far the normed rows are from the first contender's, as a share of their length.
double distance_from_first(const std::vector<Bf16>& rows) {
  static const std::vector<Bf16> first = rows;
  double apart = 0, length = 0;
  for (size_t i = 0; i < rows.size(); i++) {
    apart += std::pow(widen(rows[i]) - widen(first[i]), 2);
    length += std::pow(widen(first[i]), 2);
  }
  return std::sqrt(apart / length);
}

void measure(const std::string& contender, std::vector<Rank>& loaded, const std::string& library) {
  std::istringstream words(contender);
  std::string kind;
  std::getline(words, kind, ':');
  const bool is_nccl = kind == "nccl" || kind == "nccl-shm" || kind == "nccl-hosts";
  require(is_nccl || kind == "wccl" || kind == "fused", "no contender is called " + kind);
  wccl::Config settings;
  std::vector<std::string> variables;
  for (std::string name, value;
       std::getline(words, name, '=') && std::getline(words, value, ',');) {
    if (is_nccl)
      setenv(variables.emplace_back(name).c_str(), value.c_str(), true);
    else
      settings.set(name, value);
  }

  const Config& config = loaded[0].weights->config;
  std::vector<u32> prompt(std::min(kLongPrompt, config.positions));
  for (u32 at = 0; at < prompt.size(); at++) prompt[at] = at * 7919 % config.vocabulary;
  const auto short_prompt = std::span(prompt).first(std::min<u32>(kShortPrompt, prompt.size() / 2));
  const Limits limits{u32(prompt.size()), u32(prompt.size() / 2)};
  std::vector<Rank> ranks;
  const std::vector devices(kRanks, loaded[0].everyone.device());
  for (auto& joined : wccl::Communicator::local(devices, settings))
    ranks.push_back({std::move(joined)});
  on_each(ranks, [&](Rank& rank) {
    const auto make = [&]<class Kind> {
      rank.decoder = std::make_unique<Kind>(*loaded[rank.everyone.rank()].weights, rank.everyone,
                                            rank.everyone, limits, Sampling{0.8, 0.9, 1});
    };
    is_nccl          ? make.template operator()<OnNccl>()
    : kind == "wccl" ? make.template operator()<Unfused>()
                     : make.template operator()<Fused>();
  });
  const auto peers = is_nccl ? join_nccl(ranks, library, kind) : std::vector<Nccl>();

  const auto prefill = [&](Decoder& decoder) { decoder.prefill(prompt); };
  const auto begin = [&](Decoder& decoder) { decoder.prefill(short_prompt); };
  const auto decode = [](Decoder& decoder) {
    for (u32 step = 0; step < kSteps; step++) decoder.decode();
  };
  on_each(ranks, [&](Rank& rank) { rank.decoder->meet(), prefill(*rank.decoder); });
  const double distance = distance_from_first(static_cast<Fused&>(*ranks[0].decoder).last_batch());
  require(distance < 0.1 || contender.find("compress") != contender.npos,
          contender + " differs from the first by " + std::to_string(distance));
  on_each(ranks, [](Rank& rank) { rank.decoder->capture(); });
  std::cout << "| " << contender << " | " << speed(ranks, prompt.size(), begin, prefill) << " | "
            << speed(ranks, kSteps, begin, decode) << " | " << distance << " |" << std::endl;

  for (Rank& rank : ranks) rank.decoder.reset();
  on_each(ranks, [&](Rank& rank) {
    if (!is_nccl) return;
    const Nccl& own = peers[rank.everyone.rank()];
    own.call("ncclCommDestroy", own.communicator);
  });
  for (const std::string& name : variables) unsetenv(name.c_str());
}

} // namespace

int main(int count, char** arguments) try {
  require(count > 3,
          "usage: inference-bench MODEL PATH/libnccl.so.2 CONTENDER[:NAME=VALUE,...]...");
  const Config config(arguments[1]);
  require(config.width <= AddAndNorm::kMostWidth, "the model is too wide for the norm's kernel");
  const Checkpoint checkpoint(arguments[1]);
  std::vector<Rank> loaded;
  for (auto& joined : wccl::Communicator::local(std::vector(kRanks, wccl::Device::current())))
    loaded.push_back({std::move(joined)});
  on_each(loaded, [&](Rank& rank) {
    const Place place{u32(rank.everyone.rank()), kRanks, 1};
    rank.weights = std::make_unique<Weights>(config, checkpoint, place, rank.everyone.device());
    rank.everyone.close();
  });
  std::cout << "| contender | prefill | decode | distance from the first |\n"
            << "| --- | ---: | ---: | ---: |\n";
  for (int at = 3; at < count; at++) measure(arguments[at], loaded, arguments[2]);
} catch (const std::exception& error) {
  std::cerr << "inference-bench: " << error.what() << "\n";
  return 1;
}
