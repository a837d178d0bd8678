// Times wccl beside the engines' own kernels, and prints a line like those of `wccl perf --json`
// for the best launch of each. scripts/bench/engines/build makes it.
#include "contender.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <map>
#include <numeric>
#include <random>
#include <set>

namespace {

constexpr int kMostRows = 512, kMostWidth = 8192;
constexpr size_t kMostElements = kMostRows * kMostWidth;
/// A kernel that waits for ever ends its process after this long.
constexpr unsigned kPatienceSeconds = 2;

/// Some of the peers' launches hang where ranks share a GPU. The next process goes on without them.
struct Progress {
  size_t problems_done;
  char running[128];
}* progress;
std::set<std::string> hung;

std::string name_of(const Problem& problem, const Contender& contender) {
  return contender.kind + (problem.norms ? ", fused, " : ", ") + contender.launch;
}

/// From -1 to 1. Each buffer has its own `stream` of them.
__device__ Bf16 drawn(uint64_t stream, uint64_t index) {
  uint64_t bits = (stream << 32 | index) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
  return float(int(bits >> 32)) / (1u << 31);
}
constexpr uint64_t kResidual = 100, kWeight = 101;

__global__ void draw(Bf16* values, uint64_t stream) {
  const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  values[index] = drawn(stream, index);
}

/// A block for each row. SGLang norms its sums before it rounds them, so norms may be a little off.
__global__ void check(Rank rank, int ranks, int width, bool norms, unsigned* wrong) {
  const auto expected = [&](int column) {
    const size_t index = size_t(blockIdx.x) * width + column;
    float sum = 0;
    for (int source = 0; source < ranks; source++) sum += float(drawn(source, index));
    return float(norms ? Bf16(sum) + drawn(kResidual, index) : Bf16(sum));
  };
  __shared__ float squares;
  squares = 0;
  __syncthreads();
  float own = 0;
  for (int column = threadIdx.x; column < width; column += blockDim.x)
    own += expected(column) * expected(column);
  atomicAdd(&squares, own);
  __syncthreads();
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    const size_t index = size_t(blockIdx.x) * width + column;
    const float sum = expected(column), found = rank.output[index];
    const float normed = sum * rsqrtf(squares / width + kEpsilon) * float(rank.weight[column]);
    const bool is_right =
        !norms ? found == sum
               : float(rank.residual[index]) == sum && fabsf(found - normed) <= fabsf(normed) / 64;
    if (!is_right) atomicAdd(wrong, 1);
  }
}

/// A token comes back once from each rank that has any of its experts.
__global__ void check_routed(Rank rank, int ranks, int width, unsigned* wrong) {
  unsigned visited = 0;
  for (int i = 0; i < kTopK; i++)
    visited |= 1 << rank.ids[blockIdx.x * kTopK + i] * ranks / kExperts;
  for (int column = threadIdx.x; column < width; column += blockDim.x) {
    const size_t index = size_t(blockIdx.x) * width + column;
    if (rank.output[index] != Bf16(__popc(visited) * float(rank.input[index]))) atomicAdd(wrong, 1);
  }
}

/// Stands for the model's kernels. It neither starts early nor lets the next one do so.
__global__ void foreign(Rank rank) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  rank.output[index] = -rank.output[index];
}

class Graphs {
  const Problem& problem;
  std::vector<cudaGraphExec_t> graphs;

public:
  Graphs(const Problem& problem, const Contender& contender, int calls, bool interleaved)
      : problem(problem) {
    contender.reset();
    for (const Rank& rank : problem.ranks) {
      cudaGraph_t graph;
      require(cudaStreamBeginCapture(rank.stream, cudaStreamCaptureModeThreadLocal));
      for (int call = 0; call < calls; call++) {
        if (interleaved) foreign<<<8, 256, 0, rank.stream>>>(rank);
        contender.call(graphs.size());
      }
      require(cudaStreamEndCapture(rank.stream, &graph));
      require(cudaGraphInstantiate(&graphs.emplace_back(), graph));
      require(cudaGraphUpload(graphs.back(), rank.stream));
      require(cudaGraphDestroy(graph));
    }
    require(cudaDeviceSynchronize());
  }
  Graphs(const Graphs&) = delete;
  ~Graphs() { std::ranges::for_each(graphs, cudaGraphExecDestroy); }

  void replay() const {
    for (size_t rank = 0; rank < graphs.size(); rank++)
      require(cudaGraphLaunch(graphs[rank], problem.ranks[rank].stream));
  }
};

/// The median µs of a call, by the GPU's clock. A first replay lines the ranks up.
double time_of(const Problem& problem, const Contender& contender, bool interleaved, int calls,
               int replays) {
  const Graphs graphs(problem, contender, calls, interleaved);
  snprintf(progress->running, sizeof progress->running, "%s", name_of(problem, contender).c_str());
  alarm(kPatienceSeconds);
  std::vector<cudaEvent_t> ends(replays + 1);
  for (cudaEvent_t& end : ends) require(cudaEventCreate(&end));
  for (const cudaEvent_t end : ends) {
    graphs.replay();
    require(cudaEventRecord(end, problem.ranks[0].stream));
  }
  require(cudaDeviceSynchronize());
  alarm(0);
  std::vector<float> millis(replays);
  for (int i = 0; i < replays; i++) require(cudaEventElapsedTime(&millis[i], ends[i], ends[i + 1]));
  std::ranges::for_each(ends, cudaEventDestroy);
  std::ranges::sort(millis);
  return 1e3 * millis[replays / 2] / calls;
}

unsigned count_wrong(const Problem& problem, const Contender& contender) {
  for (const Rank& rank : problem.ranks) {
    draw<<<problem.elements() / 256, 256>>>(rank.residual, kResidual);
    require(cudaMemset(rank.output, 0xff, problem.bytes()));
  }
  const Memory counter = zeros(sizeof(unsigned));
  const Graphs graphs(problem, contender, 1, false);
  graphs.replay();
  require(cudaDeviceSynchronize());
  const auto found = reinterpret_cast<unsigned*>(counter.get());
  for (const Rank& rank : problem.ranks) {
    if (problem.routes)
      check_routed<<<problem.rows, 256>>>(rank, problem.ranks.size(), problem.width, found);
    else
      check<<<problem.rows, 256>>>(rank, problem.ranks.size(), problem.width, problem.norms, found);
  }
  unsigned wrong;
  require(cudaMemcpy(&wrong, counter.get(), sizeof wrong, cudaMemcpyDefault));
  return wrong;
}

/// A short trial of every launch picks the few of each kind that are timed in full.
void compare(const Problem& problem, bool with_peers) {
  constexpr size_t kFinalists = 2;
  std::map<std::string, std::multimap<double, Contender>> kinds;
  std::vector lists{wccl_contenders, flashinfer_contenders, sglang_contenders};
  if (problem.routes) lists = {wccl_routers, flashinfer_routers};
  if (!with_peers) lists.resize(1);
  for (const auto list : lists) {
    for (const Contender& contender : list(problem)) {
      if (hung.contains(name_of(problem, contender))) continue;
      auto& finalists = kinds[contender.kind];
      finalists.emplace(time_of(problem, contender, false, 20, 2), contender);
      if (finalists.size() > kFinalists) finalists.erase(std::prev(finalists.end()));
    }
  }
  for (const auto& [kind, finalists] : kinds) {
    for (const bool interleaved : {false, true}) {
      std::map<double, const Contender*> times;
      for (const auto& [_, contender] : finalists)
        times[time_of(problem, contender, interleaved, problem.rows > 32 ? 30 : 100, 5)] =
            &contender;
      const auto [micros, best] = *times.begin();
      const bool is_ours = kind.starts_with("wccl");
      printf(R"({"peer": "best peer", "results": [{"library": "%s", "kind": "%s", )"
             R"("settings": "%s", "pulls": %s, "program": "%s", "ranks": %zu, "type": "bf16", )"
             R"("width": %d, "interleaved": %s, "size": %zu, "time_us": %.3f, "wrong": %u}]})"
             "\n",
             is_ours ? "wccl" : "peer", kind.c_str(), best->launch.c_str(),
             best->pulls ? "true" : "false",
             problem.routes  ? "dispatch_and_combine"
             : problem.norms ? "all_reduce_norm"
                             : "all_reduce",
             problem.ranks.size(), problem.width, interleaved ? "true" : "false", problem.bytes(),
             micros, count_wrong(problem, *best));
      fflush(stdout);
    }
  }
}

/// Each token takes different experts, at random.
Memory drawn_ids(int rank) {
  std::mt19937 random(rank);
  std::vector<int> experts(kExperts), ids;
  std::iota(experts.begin(), experts.end(), 0);
  for (int token = 0; token < kMostRows; token++)
    std::ranges::sample(experts, std::back_inserter(ids), kTopK, random);
  return uploaded(ids);
}

void run(int ranks, bool with_peers, bool routes) {
  std::vector<Memory> owned;
  const auto buffer = [&](uint64_t stream, size_t elements) {
    Bf16* start = reinterpret_cast<Bf16*>(owned.emplace_back(zeros(2 * elements)).get());
    draw<<<elements / 256, 256>>>(start, stream);
    return start;
  };
  std::vector<Rank> all;
  for (int rank = 0; rank < ranks; rank++) {
    all.push_back({nullptr, buffer(rank, kMostElements), buffer(kResidual, kMostElements),
                   buffer(kWeight, kMostWidth), buffer(0, kMostElements),
                   reinterpret_cast<int*>(owned.emplace_back(drawn_ids(rank)).get())});
    require(cudaStreamCreateWithFlags(&all.back().stream, cudaStreamNonBlocking));
  }
  std::vector<Problem> problems;
  for (const int rows : {1, 8, 32, 128}) problems.push_back({all, rows, 7168, false, true});
  for (const bool norms : {false, true})
    for (const int width : {4096, kMostWidth})
      for (const int rows : {1, 8, 32, 128, kMostRows})
        problems.push_back({all, rows, width, norms});
  std::erase_if(problems, [&](const Problem& problem) { return problem.routes != routes; });
  for (; progress->problems_done < problems.size(); progress->problems_done++)
    compare(problems[progress->problems_done], with_peers);
}

/// Returns the status of a process that runs the remaining problems.
int run_apart(int ranks, bool with_peers, bool routes) {
  int status;
  if (fork() != 0) return wait(&status) > 0 ? status : -1;
  try {
    run(ranks, with_peers, routes);
  } catch (const std::exception& error) {
    fprintf(stderr, "%s\n", error.what());
    exit(1);
  }
  exit(0);
}

} // namespace

int main(int count, char** arguments) {
  const std::string ranks = count > 1 ? arguments[1] : "";
  std::set<std::string> flags(arguments + std::min(count, 2), arguments + count);
  const bool is_alone = flags.erase("--alone"), routes = flags.erase("--experts");
  if ((ranks != "2" && ranks != "4" && ranks != "8") || !flags.empty()) {
    fprintf(stderr, "usage: %s 2|4|8 [--alone] [--experts]\n", arguments[0]);
    return 2;
  }
  // Ranks must not share a hardware queue, nor load a kernel while a peer waits for them.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", true);
  setenv("CUDA_MODULE_LOADING", "EAGER", true);
  progress = static_cast<Progress*>(
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));
  for (;;) {
    const int status = run_apart(std::stoi(ranks), !is_alone, routes);
    if (!WIFSIGNALED(status) || WTERMSIG(status) != SIGALRM) return status != 0;
    fprintf(stderr, "hung in problem %zu: %s\n", progress->problems_done, progress->running);
    if (hung.emplace(progress->running).first->starts_with("wccl")) return 1;
  }
}
