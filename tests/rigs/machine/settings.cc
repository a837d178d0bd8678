// Reads the machine's shape, and finds its kernels, from the environment that `Rig` sets.
#include "machine.h"

#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <sstream>

namespace machine {

void fail(const char* format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fprintf(stderr, "wccl rig: %s\n", message);
  abort();
}

std::vector<std::string> setting(const std::string& name, char separator) {
  const char* value = getenv(("WCCL_RIG_" + name).c_str());
  std::istringstream text(value ? value : "");
  std::vector<std::string> items;
  for (std::string item; std::getline(text, item, separator);) items.push_back(item);
  return items;
}

bool enabled(const std::string& name) { return setting(name) != std::vector<std::string>{"0"}; }

const std::vector<Gpu>& gpus() {
  static const auto* const all = [] {
    auto* gpus = new std::vector<Gpu>;
    for (const std::string& item : setting("GPUS")) {
      Gpu gpu;
      if (!(std::istringstream(item) >> gpu.architecture >> gpu.wave >> gpu.compute_units))
        fail("WCCL_RIG_GPUS has \"%s\" where NAME WAVE UNITS should be", item.c_str());
      gpus->push_back(gpu);
    }
    return gpus;
  }();
  return *all;
}

Kernel find_kernel(const std::string& name, unsigned wave) {
  for (const std::string& path : setting("MODULES_" + std::to_string(wave), ':')) {
    void* module = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (!module) fail("%s", dlerror());
    if (void* kernel = dlsym(module, name.c_str())) return reinterpret_cast<Kernel>(kernel);
  }
  return nullptr;
}

} // namespace machine
