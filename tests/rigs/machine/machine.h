// The made-up GPUs under both rigs: their shape, their memory, and how they run a grid.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace machine {

/// Prints a message and aborts the process: the code under test broke a rule.
[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

/// The items of the setting `WCCL_RIG_<name>`.
std::vector<std::string> setting(const std::string& name, char separator = ',');
/// Whether a switch is on, as it is unless set to 0.
bool enabled(const std::string& name);

constexpr unsigned kThreadsPerUnit = 1024;
constexpr size_t kMemoryBytes = size_t(16) << 30;

struct Gpu {
  std::string architecture;
  unsigned wave, compute_units;
};
const std::vector<Gpu>& gpus();

/// The host build of a kernel takes its argument by reference.
using Kernel = void (*)(const void* argument);
/// Looks in the modules built for this wave width. Gives null if none has the kernel.
Kernel find_kernel(const std::string& name, unsigned wave);

/// Memory that other processes can map. A page that faults follows it.
struct Allocation {
  char* base;
  size_t bytes;
  uint64_t pool; // the rig's own tag
  int file;
  bool imported;
  uint64_t id; // never used again
};

struct Launch {
  Kernel kernel;
  const void* argument;
  unsigned blocks, threads;
  /// Memory that is not coherent for this GPU, and that the kernel therefore must not write.
  std::vector<Allocation> incoherent = {};
};
/// Runs a grid on this thread. Blocks start in order, as the GPU has room for them.
void run(unsigned gpu, const Launch& launch);

struct IpcHandle {
  int32_t process, file;
  uint64_t bytes, pool;
};

void* allocate(size_t bytes, uint64_t pool);
bool deallocate(void* base);
size_t allocated_bytes();
std::vector<Allocation> all_allocations();
std::optional<Allocation> find_allocation(const void* inside);
IpcHandle export_allocation(const Allocation& allocation);
void* import_allocation(const IpcHandle& handle);

} // namespace machine
#pragma GCC visibility pop
