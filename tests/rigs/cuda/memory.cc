// Allocation, registration, IPC and copies.
#include "driver.h"

#include <algorithm>
#include <cstring>
#include <map>

namespace {

// A pool is a device's number, or this.
constexpr uint64_t kHostPool = ~uint64_t(0);

struct IpcHandle {
  machine::IpcHandle handle;
  char padding[64 - sizeof(machine::IpcHandle)];
};

auto& registered = *new std::map<const char*, size_t>;

// Needs the lock.
bool overlaps_registered(const char* start, size_t bytes) {
  const auto above = registered.lower_bound(start + bytes);
  return above != registered.begin() && std::prev(above)->first + std::prev(above)->second > start;
}

bool is_pageable(const char* address) {
  const std::lock_guard lock(driver_mutex);
  return !machine::find_allocation(address) && !overlaps_registered(address, 1);
}

bool overruns(const char* start, size_t bytes) {
  const auto allocation = machine::find_allocation(start);
  return allocation && bytes > size_t(allocation->base + allocation->bytes - start);
}

Result allocate(void** address, size_t bytes, uint64_t pool) {
  if (current_device() < 0) return kInvalidContext;
  if (bytes == 0) return kInvalidValue;
  if (const Result refusal = check_capture_mode()) return refusal;
  *address = machine::allocate(bytes, pool);
  return *address ? kSuccess : kOutOfMemory;
}

// Like the real driver, this waits for the device, so it hangs behind a kernel that spins.
Result deallocate(void* address) {
  if (current_device() < 0) return kInvalidContext;
  const std::lock_guard no_launches(launch_gate(current_device()));
  if (const Result refusal = cuCtxSynchronize()) return refusal;
  return machine::deallocate(address) ? kSuccess : kInvalidValue;
}

} // namespace

std::mutex& launch_gate(int device) {
  static auto* const gates = new std::mutex[machine::gpus().size()];
  return gates[device];
}

EXPORT Result cuMemAlloc_v2(void** address, size_t bytes) {
  return allocate(address, bytes, current_device());
}
EXPORT Result cuMemHostAlloc(void** address, size_t bytes, unsigned) {
  return allocate(address, bytes, kHostPool);
}
EXPORT Result cuMemFree_v2(void* address) { return deallocate(address); }
EXPORT Result cuMemFreeHost(void* address) { return deallocate(address); }

EXPORT Result cuMemHostRegister_v2(const char* address, size_t bytes, unsigned) {
  if (current_device() < 0) return kInvalidContext;
  if (const Result refusal = check_capture_mode()) return refusal;
  const std::lock_guard lock(driver_mutex);
  if (overlaps_registered(address, bytes)) return kAlreadyRegistered;
  registered[address] = bytes;
  return kSuccess;
}

EXPORT Result cuMemHostUnregister(const char* address) {
  const std::lock_guard lock(driver_mutex);
  return registered.erase(address) ? kSuccess : kNotRegistered;
}

EXPORT Result cuMemHostGetDevicePointer_v2(char** on_device, char* address, unsigned) {
  *on_device = address;
  return is_pageable(address) ? kInvalidValue : kSuccess;
}

EXPORT Result cuMemGetInfo_v2(size_t* free, size_t* total) {
  *total = machine::kMemoryBytes;
  *free = *total - machine::allocated_bytes();
  return kSuccess;
}

EXPORT Result cuMemGetAddressRange_v2(void** base, size_t* bytes, const void* inside) {
  const auto allocation = machine::find_allocation(inside);
  if (!allocation) return kNotFound;
  if (base) *base = allocation->base;
  if (bytes) *bytes = allocation->bytes;
  return kSuccess;
}

EXPORT Result cuPointerGetAttribute(void* value, int attribute, const void* inside) {
  enum { kBufferId = 7, kDevice = 9 };
  const auto allocation = machine::find_allocation(inside);
  if (!allocation) return kInvalidValue;
  switch (attribute) {
  case kBufferId: *static_cast<uint64_t*>(value) = allocation->id; break;
  case kDevice: *static_cast<int*>(value) = std::max(int(allocation->pool), 0); break;
  default: machine::fail("the stand-in has no pointer attribute %d", attribute);
  }
  return kSuccess;
}

EXPORT Result cuIpcGetMemHandle(IpcHandle* handle, const void* inside) {
  const auto allocation = machine::find_allocation(inside);
  if (!allocation || allocation->pool == kHostPool || allocation->imported) return kInvalidValue;
  *handle = {machine::export_allocation(*allocation), {}};
  return kSuccess;
}

EXPORT Result cuIpcOpenMemHandle_v2(void** address, IpcHandle handle, unsigned) {
  if (current_device() < 0) return kInvalidContext;
  const bool is_peers = int(handle.handle.pool) != current_device();
  if (is_peers && !machine::enabled("PEER_ACCESS")) return kPeerAccessUnsupported;
  // As behind an IOMMU that drops them: the mapping succeeds, and leads nowhere.
  if (is_peers && !machine::enabled("PEER_WRITES"))
    return allocate(address, handle.handle.bytes, handle.handle.pool);
  *address = machine::import_allocation(handle.handle);
  return *address ? kSuccess : kMapFailed;
}

EXPORT Result cuIpcCloseMemHandle(void* address) { return deallocate(address); }

EXPORT Result cuMemsetD8Async(char* to, unsigned char value, size_t bytes, Stream* stream) {
  if (bytes > 0 && (is_pageable(to) || overruns(to, bytes))) return kInvalidValue;
  return submit(stream, [=] { memset(to, value, bytes); });
}

// Pageable memory is read before this returns, and written before it returns.
EXPORT Result cuMemcpyAsync(char* to, const char* from, size_t bytes, Stream* stream) {
  if (overruns(to, bytes) || overruns(from, bytes)) return kInvalidValue;
  Task copy = [=] { memmove(to, from, bytes); };
  if (is_pageable(from))
    copy = [=, staged = std::string(from, bytes)] { memcpy(to, staged.data(), bytes); };
  const Result result = submit(stream, std::move(copy));
  return result == kSuccess && is_pageable(to) ? cuStreamSynchronize(stream) : result;
}
