#include "module.hpp"

#include "files.hpp"
#include "kernels.hpp"

#include <dlfcn.h>
#include <wccl.hpp>

// CUDA's driver and HIP have the same functions under different names.
struct Module::Runtime {
  bool is_cuda;
  void* library = nullptr;

  explicit Runtime(bool cuda) : is_cuda(cuda) {
    for (const char* name :
         cuda ? std::vector{"libcuda.so.1"} : std::vector{"libamdhip64.so.7", "libamdhip64.so.6"})
      if (!library) library = dlopen(name, RTLD_NOW | RTLD_NOLOAD);
    if (!library) throw std::runtime_error("cannot find the GPU runtime that wccl has loaded");
  }

  template <class... Args> void call(const char* cuda, const char* hip, Args... args) const {
    const char* name = is_cuda ? cuda : hip;
    if (const int code = reinterpret_cast<int (*)(Args...)>(dlsym(library, name))(args...))
      throw std::runtime_error(std::string(name) + " failed with error " + std::to_string(code));
  }

  // For HIP the context is the device's index.
  void enter(void* context) const { call("cuCtxSetCurrent", "hipSetDevice", context); }
};

Module::Module(const wccl::Stream& stream, const std::string& source) : stream_(stream.raw()) {
  const wccl::Device device = stream.device();
  const auto gpu = device.info();
  if (!gpu) return;
  // A process has GPUs of one vendor.
  static const Runtime runtime(device.backend() == wccl::Backend::Cuda);
  runtime_ = &runtime;

  std::string target(gpu->architecture);
  target = target.substr(0, target.find(':'));
  if (runtime.is_cuda && target != "sm_75") target = "sm_80"; // as PTX, which later GPUs run too
  const auto path = std::filesystem::canonical("/proc/self/exe").parent_path() / "kernels" /
                    (source + "." + target);
  if (!exists(path))
    throw std::runtime_error("there is no " + path.string() + ": build with clang 22 and " +
                             "-DGPU_TARGETS=" + target + ", or set WCCL_BACKEND=cpu");

  context_ = reinterpret_cast<void*>(device.index());
  if (runtime.is_cuda) runtime.call("cuDevicePrimaryCtxRetain", "", &context_, int(device.index()));
  runtime.enter(context_);
  // The module is never unloaded, and a runtime may go on reading its image.
  const auto* image = new std::string(read_file(path));
  runtime.call("cuModuleLoadData", "hipModuleLoadData", &module_, image->c_str());
}

Launch Module::find(const std::string& kernel) const {
  if (!runtime_) return cpu_kernel(kernel);
  void* function;
  runtime_->enter(context_);
  runtime_->call("cuModuleGetFunction", "hipModuleGetFunction", &function, module_, kernel.c_str());
  return [*this, function](unsigned blocks, const void* args, size_t bytes) {
    const size_t end = runtime_->is_cuda ? 0 : 3;
    const size_t extra[] = {1, size_t(args), 2, size_t(&bytes), end};
    runtime_->enter(context_);
    runtime_->call("cuLaunchKernel", "hipModuleLaunchKernel", function, blocks, 1, 1, kBlockThreads,
                   1, 1, 0, stream_, nullptr, extra);
  };
}
