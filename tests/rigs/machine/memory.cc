// GPU memory is an anonymous file, which another process opens through /proc.
#include "machine.h"

#include <algorithm>
#include <cstring>
#include <fcntl.h>
#include <map>
#include <mutex>
#include <sys/mman.h>
#include <unistd.h>

namespace machine {
namespace {

constexpr size_t kPage = 4096;
// Real allocations are not zeroed. Spoiling the start of each shows who counts on it.
constexpr size_t kSpoiledBytes = 256 << 10;

std::mutex mutex;
uint64_t last_id;
auto& allocations = *new std::map<const char*, Allocation>;

size_t whole_pages(size_t bytes) { return (bytes + kPage - 1) / kPage * kPage; }

// Takes over the file, also when it fails.
char* map_file(int file, size_t bytes, uint64_t pool, bool imported) {
  const size_t mapped = whole_pages(bytes);
  void* base = mmap(nullptr, mapped + kPage, PROT_NONE, MAP_SHARED, file, 0);
  if (base == MAP_FAILED) {
    close(file);
    return nullptr;
  }
  mprotect(base, mapped, PROT_READ | PROT_WRITE);
  const std::lock_guard lock(mutex);
  const Allocation allocation{static_cast<char*>(base), bytes, pool, file, imported, ++last_id};
  allocations[allocation.base] = allocation;
  return allocation.base;
}

} // namespace

void* allocate(size_t bytes, uint64_t pool) {
  if (bytes > kMemoryBytes - std::min(allocated_bytes(), kMemoryBytes)) return nullptr;
  const int file = memfd_create("wccl-rig-memory", MFD_CLOEXEC);
  if (file < 0) return nullptr;
  if (ftruncate(file, whole_pages(bytes)) != 0) fail("cannot size a memory file");
  char* base = map_file(file, bytes, pool, false);
  if (base) memset(base, 0xCD, std::min(bytes, kSpoiledBytes));
  return base;
}

bool deallocate(void* base) {
  const std::lock_guard lock(mutex);
  const auto found = allocations.find(static_cast<char*>(base));
  if (found == allocations.end()) return false;
  munmap(base, whole_pages(found->second.bytes) + kPage);
  close(found->second.file);
  allocations.erase(found);
  return true;
}

std::vector<Allocation> all_allocations() {
  const std::lock_guard lock(mutex);
  std::vector<Allocation> all;
  for (const auto& [base, allocation] : allocations) all.push_back(allocation);
  return all;
}

size_t allocated_bytes() {
  size_t bytes = 0;
  for (const Allocation& allocation : all_allocations())
    if (!allocation.imported) bytes += allocation.bytes;
  return bytes;
}

std::optional<Allocation> find_allocation(const void* inside) {
  const auto* address = static_cast<const char*>(inside);
  const std::lock_guard lock(mutex);
  const auto above = allocations.upper_bound(address);
  if (above == allocations.begin()) return std::nullopt;
  const Allocation& below = std::prev(above)->second;
  return address < below.base + below.bytes ? std::optional(below) : std::nullopt;
}

IpcHandle export_allocation(const Allocation& allocation) {
  return {getpid(), allocation.file, allocation.bytes, allocation.pool};
}

void* import_allocation(const IpcHandle& handle) {
  // Neither vendor lets a process open its own handle.
  if (!enabled("IPC") || handle.process == getpid()) return nullptr;
  const auto path =
      "/proc/" + std::to_string(handle.process) + "/fd/" + std::to_string(handle.file);
  const int file = open(path.c_str(), O_RDWR | O_CLOEXEC);
  return file < 0 ? nullptr : map_file(file, handle.bytes, handle.pool, true);
}

} // namespace machine
