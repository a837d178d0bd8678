// Loads real code objects, and answers a dispatch with the host build of the kernel it names.
#include "runtime.h"

#include <elf.h>
#include <map>
#include <mutex>
#include <span>

using machine::fail;

namespace {

struct Symbol {
  std::string name;
  const char* address;
  size_t bytes;
};

struct Executable {
  std::vector<char> memory;
  std::map<std::string, Symbol> symbols;
};

// The fields that matter here of the 64 bytes which describe a kernel to the hardware.
struct KernelDescriptor {
  uint32_t group_bytes, scratch_bytes, argument_bytes;
  char other[44];
  uint16_t properties;

  unsigned wave() const { return properties >> 10 & 1 ? 32 : 64; }
};

std::mutex mutex;
auto& names = *new std::map<uint64_t, std::string>;

template <class T> std::span<const T> table(const std::string& file, size_t offset, size_t count) {
  return {reinterpret_cast<const T*>(&file.at(offset)), count};
}

std::string kernel_name(uint64_t descriptor) {
  const std::lock_guard lock(mutex);
  const std::string& symbol = names.at(descriptor);
  return symbol.substr(0, symbol.rfind(".kd"));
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

} // namespace

void dispatch(hsa_agent_t agent, const hsa_kernel_dispatch_packet_t& packet) {
  const std::string name = kernel_name(packet.kernel_object);
  if (serve_built_in(name, packet.kernarg_address)) return;
  const unsigned wave = reinterpret_cast<const KernelDescriptor*>(packet.kernel_object)->wave();
  if (wave != machine::gpus()[gpu_of(agent)].wave)
    fail("%s was built for wave%u", name.c_str(), wave);
  const machine::Kernel kernel = machine::find_kernel(name, wave);
  if (!kernel) fail("%s has no host build", name.c_str());
  const unsigned threads = packet.workgroup_size_x, blocks = packet.grid_size_x / threads;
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
  auto& [memory, symbols] = *reinterpret_cast<Executable*>(handle.handle);
  const auto& file = *reinterpret_cast<const std::string*>(reader.handle);
  const Elf64_Ehdr& header = table<Elf64_Ehdr>(file, 0, 1)[0];
  for (const Elf64_Phdr& segment : table<Elf64_Phdr>(file, header.e_phoff, header.e_phnum)) {
    if (segment.p_type != PT_LOAD) continue;
    memory.resize(std::max(memory.size(), segment.p_vaddr + segment.p_memsz));
    file.copy(&memory[segment.p_vaddr], segment.p_filesz, segment.p_offset);
  }
  const std::lock_guard lock(mutex);
  const auto sections = table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum);
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_DYNSYM) continue;
    const size_t count = section.sh_size / sizeof(Elf64_Sym);
    for (const Elf64_Sym& entry : table<Elf64_Sym>(file, section.sh_offset, count)) {
      const char* name = &file.at(sections[section.sh_link].sh_offset + entry.st_name);
      symbols[name] = {name, memory.data() + entry.st_value, entry.st_size};
      names[reinterpret_cast<uint64_t>(symbols[name].address)] = name;
    }
  }
  return kSuccess;
}

hsa_status_t hsa_executable_get_symbol_by_name(hsa_executable_t handle, const char* name,
                                               const hsa_agent_t*,
                                               hsa_executable_symbol_t* symbol) {
  auto& symbols = reinterpret_cast<Executable*>(handle.handle)->symbols;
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
