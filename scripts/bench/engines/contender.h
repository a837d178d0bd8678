// What is timed: one way of making one call on ranks that share a GPU.
#pragma once

#include <cuda_bf16.h>
#include <cuda_runtime.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

using Bf16 = __nv_bfloat16;

constexpr float kEpsilon = 1e-6f;
constexpr int kExperts = 256, kTopK = 8;
/// The blocks that all ranks together may have, so that each has a compute unit to itself.
constexpr int kAllBlocks = 128;

inline void require(cudaError_t code) {
  if (code != cudaSuccess) throw std::runtime_error(cudaGetErrorString(code));
}

/// Device memory, which it frees.
using Memory = std::shared_ptr<char>;

inline Memory zeros(size_t bytes) {
  char* start;
  require(cudaMalloc(&start, bytes));
  require(cudaMemset(start, 0, bytes));
  return {start, cudaFree};
}

template <class T> Memory uploaded(const std::vector<T>& values) {
  const Memory memory = zeros(values.size() * sizeof(T));
  require(cudaMemcpy(memory.get(), values.data(), values.size() * sizeof(T), cudaMemcpyDefault));
  return memory;
}

struct Rank {
  cudaStream_t stream;
  Bf16 *input, *residual, *weight, *output;
  int* ids;
};

struct Problem {
  std::vector<Rank> ranks;
  int rows, width;
  bool norms;
  /// Whether it is a dispatch and a combine, and no all-reduce.
  bool routes = false;

  size_t elements() const { return size_t(rows) * width; }
  size_t bytes() const { return elements() * sizeof(Bf16); }
};

struct Contender {
  /// Of each kind, only the fastest is reported.
  std::string kind, launch;
  /// Whether it reads its peers' inputs.
  bool pulls;
  /// Puts its workspace in the state of before the first call.
  std::function<void()> reset;
  std::function<void(int rank)> call;
};

/// A launch that may start before the kernel ahead of it has ended, if it is `early`.
struct Grid {
  int blocks, threads, cluster = 1;
  bool early = false;

  std::string name() const {
    return std::to_string(blocks) + "x" + std::to_string(threads) + " in clusters of " +
           std::to_string(cluster) + (early ? ", early" : "");
  }

  template <class Body> void configure(cudaStream_t stream, Body body) const {
    cudaLaunchAttribute attributes[2] = {{cudaLaunchAttributeProgrammaticStreamSerialization},
                                         {cudaLaunchAttributeClusterDimension}};
    attributes[0].val.programmaticStreamSerializationAllowed = early;
    attributes[1].val.clusterDim = {unsigned(cluster), 1, 1};
    const cudaLaunchConfig_t config{dim3(blocks), dim3(threads), 0,
                                    stream,       attributes,    cluster > 1 ? 2u : 1u};
    body(config);
  }

  template <class Kernel, class... Arguments>
  void launch(cudaStream_t stream, Kernel kernel, const Arguments&... arguments) const {
    configure(stream,
              [&](auto config) { require(cudaLaunchKernelEx(&config, kernel, arguments...)); });
  }
};

std::vector<Contender> flashinfer_contenders(const Problem& problem);
std::vector<Contender> flashinfer_routers(const Problem& problem);
std::vector<Contender> wccl_routers(const Problem& problem);
std::vector<Contender> sglang_contenders(const Problem& problem);
std::vector<Contender> wccl_contenders(const Problem& problem);
