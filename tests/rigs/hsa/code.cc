// Loads real code objects. A dispatch runs the host build of the kernel it names, or interprets it.
#include "../amdgpu/interpreter.h"
#include "runtime.h"

#include <dlfcn.h>
#include <mutex>

using machine::CodeObject;
using machine::fail;

namespace {

using Symbol = CodeObject::Symbol;
/// It holds one code object, which is never unloaded.
using Executable = const CodeObject*;

std::mutex mutex;
/// By the address of its descriptor, each kernel's code object and name.
auto& kernels = *new std::map<uint64_t, std::pair<const CodeObject*, std::string>>;

/// Null unless the rig is to interpret.
auto* interpreter() {
  static auto* const entry = []() -> decltype(&amdgpu::wccl_rig_interpret) {
    const auto path = machine::setting("INTERPRETER", ':');
    if (path.empty()) return nullptr;
    void* library = dlopen(path[0].c_str(), RTLD_NOW);
    if (!library) fail("%s", dlerror());
    return reinterpret_cast<void (*)(amdgpu::Launch&)>(dlsym(library, "wccl_rig_interpret"));
  }();
  return entry;
}

// HIP fills and copies with kernels of its own.
bool serve_built_in(const std::string& name, const void* arguments) {
  if (name == "__amd_rocclr_fillBufferAligned") {
    struct Fill {
      char *start, *pattern;
      uint32_t pattern_words, word_bytes;
      char* end;
    } fill = *static_cast<const Fill*>(arguments);
    const size_t bytes = fill.pattern_words * fill.word_bytes;
    for (char* at = fill.start; at < fill.end; at += bytes) memcpy(at, fill.pattern, bytes);
    return true;
  }
  if (name == "__amd_rocclr_copyBuffer") {
    struct Copy {
      char *from, *to;
      size_t bytes;
    } copy = *static_cast<const Copy*>(arguments);
    memmove(copy.to, copy.from, copy.bytes);
    return true;
  }
  return false;
}

// Coarse memory is coherent only for the GPU that owns it.
std::vector<machine::Allocation> others_coarse_memory(hsa_agent_t agent) {
  std::vector<machine::Allocation> all = machine::all_allocations();
  std::erase_if(all, [=](const machine::Allocation& allocation) {
    const Pool pool = Pool::of(allocation.pool);
    return pool.kind != Pool::Coarse || (pool.agent == agent.handle && !allocation.imported);
  });
  return all;
}

std::vector<machine::Allocation> uncached_memory() {
  std::vector<machine::Allocation> all = machine::all_allocations();
  std::erase_if(all, [](const auto& it) { return Pool::of(it.pool).kind != Pool::Uncached; });
  return all;
}

} // namespace

void dispatch(hsa_agent_t agent, const hsa_kernel_dispatch_packet_t& packet) {
  const auto [object, name] = [&] {
    const std::lock_guard lock(mutex);
    return kernels.at(packet.kernel_object);
  }();
  if (serve_built_in(name, packet.kernarg_address)) return;
  const unsigned threads = packet.workgroup_size_x, blocks = packet.grid_size_x / threads;
  if (interpreter()) {
    amdgpu::Launch launch{object, name, packet.kernarg_address, gpu_of(agent), blocks, threads};
    launch.incoherent = others_coarse_memory(agent);
    launch.uncached = uncached_memory();
    return interpreter()(launch);
  }
  const unsigned wave = object->descriptor(name).wave();
  if (wave != machine::gpus()[gpu_of(agent)].wave)
    fail("%s was built for wave%u", name.c_str(), wave);
  const machine::Kernel kernel = machine::find_kernel(name, wave);
  if (!kernel) fail("%s has no host build", name.c_str());
  machine::run(gpu_of(agent),
               {kernel, packet.kernarg_address, blocks, threads, others_coarse_memory(agent)});
}

hsa_status_t hsa_code_object_reader_create_from_memory(const void* file, size_t bytes,
                                                       hsa_code_object_reader_t* reader) {
  return put(reader, new std::string(static_cast<const char*>(file), bytes));
}

hsa_status_t hsa_code_object_reader_destroy(hsa_code_object_reader_t reader) {
  delete reinterpret_cast<std::string*>(reader.handle);
  return kSuccess;
}

hsa_status_t hsa_executable_create_alt(hsa_profile_t, hsa_default_float_rounding_mode_t,
                                       const char*, hsa_executable_t* executable) {
  return put(executable, new Executable);
}

hsa_status_t hsa_executable_load_agent_code_object(hsa_executable_t handle, hsa_agent_t,
                                                   hsa_code_object_reader_t reader, const char*,
                                                   hsa_loaded_code_object_t*) {
  const auto* object = new CodeObject(*reinterpret_cast<const std::string*>(reader.handle));
  *reinterpret_cast<Executable*>(handle.handle) = object;
  const std::lock_guard lock(mutex);
  for (const auto& [name, symbol] : object->symbols)
    if (name.ends_with(".kd"))
      kernels[reinterpret_cast<uint64_t>(symbol.address)] = {object,
                                                             name.substr(0, name.size() - 3)};
  return kSuccess;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name,
                                               const hsa_agent_t*,
                                               hsa_executable_symbol_t* symbol) {
  auto& symbols = (*reinterpret_cast<Executable*>(handle.handle))->symbols;
  const auto found = symbols.find(name);
  return found == symbols.end() ? HSA_STATUS_ERROR_INVALID_SYMBOL_NAME
                                : put(symbol, &found->second);
}

hsa_status_t hsa_executable_symbol_get_info(hsa_executable_symbol_t handle,
                                            hsa_executable_symbol_info_t attribute, void* value) {
  const Symbol& symbol = *reinterpret_cast<const Symbol*>(handle.handle);
  switch (attribute) {
  case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT:
  case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS: return put(value, symbol.address);
  case HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE: return put<uint32_t>(value, symbol.bytes);
  case HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_DYNAMIC_CALLSTACK: return put(value, false);
  default: return put<uint32_t>(value, 0);
  }
}
