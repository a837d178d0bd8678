// Loads and launches kernels through whichever GPU runtime wccl has found, so that building this
// needs no toolkit. A program that hipcc or nvcc builds would launch on `stream.raw()` itself.
#pragma once

#include <functional>
#include <string>

namespace wccl {
class Stream;
}

// Queues a grid of `kBlockThreads` threads a block.
using Launch = std::function<void(unsigned blocks, const void* args, size_t bytes)>;

// The code that the build has made of `<source>.hip`, for one stream's device.
class Module {
public:
  Module(const wccl::Stream& stream, const std::string& source);
  Launch find(const std::string& kernel) const;

private:
  struct Runtime;
  const Runtime* runtime_ = nullptr;
  void *stream_, *context_ = nullptr, *module_ = nullptr;
};

// Loading a kernel may wait for a peer that shares the GPU, so each is found before any call.
template <class Args> class Kernel {
public:
  Kernel(const Module& module, const std::string& name) : launch_(module.find(name)) {}
  void operator()(const Args& args) const { launch_(args.blocks(), &args, sizeof args); }

private:
  Launch launch_;
};

Launch cpu_kernel(const std::string& name);
