// Devices, contexts, modules and launches.
#include "driver.h"

#include <cstring>
#include <dlfcn.h>

using machine::gpus;

namespace {

// A context is its device's number plus one.
using Context = uintptr_t;
thread_local Context current_context;

struct Function {
  int device;
  machine::Kernel kernel;
  std::string name;
  std::optional<int> carve_out;
};

struct Module {
  int device;
  std::deque<Function> functions;
};

struct LaunchConfig {
  unsigned grid[3], block[3], shared_bytes;
  Stream* stream;
};

bool exists(int device) { return size_t(device) < gpus().size(); }

template <class T, class Value> Result answer(int device, T* to, Value value) {
  if (!exists(device)) return kInvalidDevice;
  *to = value;
  return kSuccess;
}

// A compute unit changes its split of shared memory only when idle, so on silicon collectives with
// different ones can keep each other out for ever. Needs the lock.
void check_carve_out(const Function& function, unsigned shared_bytes) {
  static const Function* first;
  Dl_info module;
  dladdr(reinterpret_cast<void*>(function.kernel), &module);
  if (!strstr(module.dli_fname, "/collectives-host") && !strstr(module.dli_fname, "/routing-host"))
    return;
  if (!function.carve_out) machine::fail("%s asks for no carve-out", function.name.c_str());
  // On an H200, a kernel with 2 KiB gets less than it asks for, and keeps out those with more.
  if (shared_bytes < 4096)
    machine::fail("%s takes too little shared memory for its carve-out", function.name.c_str());
  if (!first) first = &function;
  if (function.carve_out != first->carve_out)
    machine::fail("%s and %s ask for different carve-outs", first->name.c_str(),
                  function.name.c_str());
}

} // namespace

int current_device() { return int(current_context) - 1; }

EXPORT Result cuInit(unsigned) { return gpus().empty() ? kNoDevice : kSuccess; }
EXPORT Result cuDriverGetVersion(int* version) { return answer(0, version, 13000); }
EXPORT Result cuDeviceGetCount(int* count) { return answer(0, count, gpus().size()); }
EXPORT Result cuDeviceGet(int* device, int index) { return answer(index, device, index); }

EXPORT Result cuGetErrorString(Result code, const char** text) {
  switch (code) {
  case kOutOfMemory: *text = "out of memory"; break;
  case kInvalidValue: *text = "invalid argument"; break;
  case kInvalidContext: *text = "invalid device context"; break;
  case kInvalidHandle: *text = "invalid resource handle"; break;
  case kNotFound: *text = "named symbol not found"; break;
  case kMapFailed: *text = "mapping failed"; break;
  case kCaptureUnsupported ... kCapturedEvent: *text = "not allowed in a stream capture"; break;
  default: *text = "refused by the stand-in driver";
  }
  return kSuccess;
}

EXPORT Result cuDeviceGetAttribute(int* value, int attribute, int device) {
  enum { kMostThreads = 1, kWave = 10, kUnits = 16, kIntegrated = 18 };
  enum { kMajor = 75, kMinor = 76, kHostAtomics = 86 };
  if (!exists(device)) return kInvalidDevice;
  const machine::Gpu& gpu = gpus()[device];
  const int capability = atoi(gpu.architecture.c_str() + strlen("sm_"));
  switch (attribute) {
  case kMostThreads: return answer(device, value, machine::kThreadsPerUnit);
  case kWave: return answer(device, value, gpu.wave);
  case kUnits: return answer(device, value, gpu.compute_units);
  case kMajor: return answer(device, value, capability / 10);
  case kMinor: return answer(device, value, capability % 10);
  case kIntegrated:
  case kHostAtomics: return answer(device, value, 0);
  default: machine::fail("the stand-in has no device attribute %d", attribute);
  }
}

EXPORT Result cuDeviceGetName(char* name, int size, int device) {
  if (!exists(device)) return kInvalidDevice;
  snprintf(name, size, "wccl stand-in, wave%u", gpus()[device].wave);
  return kSuccess;
}

EXPORT Result cuDeviceGetPCIBusId(char* id, int size, int device) {
  snprintf(id, size, "0000:%02x:00.0", device + 1);
  return exists(device) ? kSuccess : kInvalidDevice;
}

EXPORT Result cuDeviceGetUuid_v2(char* uuid, int device) {
  memset(uuid, device + 1, 16);
  return exists(device) ? kSuccess : kInvalidDevice;
}

EXPORT Result cuDeviceCanAccessPeer(int* can, int device, int peer) {
  return answer(peer, can, device != peer && machine::enabled("PEER_ACCESS"));
}

EXPORT Result cuCtxEnablePeerAccess(Context peer, unsigned) {
  if (peer == current_context) return kInvalidDevice;
  return machine::enabled("PEER_ACCESS") ? kSuccess : kPeerAccessUnsupported;
}

EXPORT Result cuDevicePrimaryCtxRetain(Context* context, int device) {
  return answer(device, context, device + 1);
}

EXPORT Result cuCtxGetCurrent(Context* context) { return answer(0, context, current_context); }

EXPORT Result cuCtxSetCurrent(Context context) {
  if (context > gpus().size()) return kInvalidContext;
  current_context = context;
  return kSuccess;
}

EXPORT Result cuCtxGetDevice(int* device) {
  return current_context ? answer(0, device, current_device()) : kInvalidContext;
}

EXPORT Result cuModuleLoadData(Module** module, const char* image) {
  if (!current_context) return kInvalidContext;
  if (strncmp(image, "\177ELF", 4) != 0 && !strstr(image, ".target sm_")) return kInvalidImage;
  *module = new Module{current_device(), {}};
  return kSuccess;
}

EXPORT Result cuModuleGetFunction(Function** function, Module* module, const char* name) {
  const machine::Kernel kernel = machine::find_kernel(name, gpus()[module->device].wave);
  if (!kernel) return kNotFound;
  const std::lock_guard lock(driver_mutex);
  *function = &module->functions.emplace_back(Function{module->device, kernel, name, {}});
  return kSuccess;
}

EXPORT Result cuFuncGetAttribute(int* value, int attribute, Function*) {
  constexpr int kSharedBytes = 1;
  if (attribute != kSharedBytes)
    machine::fail("the stand-in has no kernel attribute %d", attribute);
  return answer(0, value, 0);
}

EXPORT Result cuFuncSetAttribute(Function* function, int attribute, int value) {
  constexpr int kCarveOut = 9;
  if (attribute != kCarveOut) machine::fail("the stand-in has no kernel attribute %d", attribute);
  if (value < -1 || value > 100) return kInvalidValue;
  function->carve_out = value < 0 ? std::nullopt : std::optional(value);
  return kSuccess;
}

EXPORT Result cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, Function*, int threads,
                                                          size_t) {
  return threads > 0 ? answer(0, blocks, machine::kThreadsPerUnit / threads) : kInvalidValue;
}

EXPORT Result cuLaunchKernelEx(const LaunchConfig* config, Function* function, void**,
                               void** extra) {
  enum : uintptr_t { kEnd, kBuffer, kBufferSize };
  const char* buffer = nullptr;
  size_t bytes = 0;
  for (; extra && uintptr_t(extra[0]) != kEnd; extra += 2) {
    if (uintptr_t(extra[0]) == kBuffer) buffer = static_cast<const char*>(extra[1]);
    if (uintptr_t(extra[0]) == kBufferSize) bytes = *static_cast<size_t*>(extra[1]);
  }
  if (!buffer) machine::fail("the stand-in takes a kernel's argument only through `extra`");
  const unsigned blocks = config->grid[0], threads = config->block[0];
  if (blocks == 0 || threads == 0 || threads > machine::kThreadsPerUnit || bytes > 4096)
    return kInvalidValue;
  {
    const std::lock_guard lock(driver_mutex);
    const Stream* stream = resolve(config->stream);
    if (!stream) return kInvalidContext;
    if (stream->device != function->device) return kInvalidHandle;
    check_carve_out(*function, config->shared_bytes);
  }
  const std::lock_guard no_freeing(launch_gate(function->device));
  return submit(config->stream, [=, argument = std::vector(buffer, buffer + bytes)] {
    machine::run(function->device, {function->kernel, argument.data(), blocks, threads});
  });
}

EXPORT Result cuLaunchKernel(Function* function, unsigned blocks, unsigned, unsigned,
                             unsigned threads, unsigned, unsigned, unsigned shared_bytes,
                             Stream* stream, void** parameters, void** extra) {
  const LaunchConfig config{{blocks, 1, 1}, {threads, 1, 1}, shared_bytes, stream};
  return cuLaunchKernelEx(&config, function, parameters, extra);
}
