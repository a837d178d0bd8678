// Pools, allocation, IPC and copies.
#include "runtime.h"

#include <thread>

using machine::enabled;

namespace {

constexpr size_t kGroupBytes = 64 << 10, kPage = 4096;

bool exists(Pool pool) {
  if (pool.agent == kCpu) return pool.kind != Pool::Group;
  switch (pool.kind) {
  case Pool::Fine: return enabled("FINE_GRAINED_MEMORY");
  case Pool::Uncached: return enabled("FINE_GRAINED_MEMORY") && enabled("UNCACHED_MEMORY");
  default: return pool.kind != Pool::KernelArguments;
  }
}

hsa_amd_memory_pool_access_t access(hsa_agent_t agent, Pool pool) {
  if (agent.handle == pool.agent) return HSA_AMD_MEMORY_POOL_ACCESS_ALLOWED_BY_DEFAULT;
  const bool reachable = pool.agent == kCpu || (agent.handle != kCpu && enabled("PEER_ACCESS"));
  return reachable ? HSA_AMD_MEMORY_POOL_ACCESS_DISALLOWED_BY_DEFAULT
                   : HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED;
}

} // namespace

uint32_t Pool::flags() const {
  constexpr uint32_t kFine = HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED;
  switch (kind) {
  case Fine: return kFine;
  case Uncached: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_EXTENDED_SCOPE_FINE_GRAINED;
  case KernelArguments: return kFine | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT;
  default: return HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED;
  }
}

hsa_status_t hsa_amd_agent_iterate_memory_pools(hsa_agent_t agent,
                                                hsa_status_t (*visit)(hsa_amd_memory_pool_t, void*),
                                                void* data) {
  for (const auto kind :
       {Pool::Fine, Pool::Coarse, Pool::Uncached, Pool::KernelArguments, Pool::Group}) {
    const Pool pool{uint32_t(agent.handle), kind};
    if (!exists(pool)) continue;
    if (const hsa_status_t stop = visit({pool.handle()}, data)) return stop;
  }
  return kSuccess;
}

hsa_status_t hsa_amd_memory_pool_get_info(hsa_amd_memory_pool_t handle,
                                          hsa_amd_memory_pool_info_t attribute, void* value) {
  const Pool pool = Pool::of(handle.handle);
  const bool is_group = pool.kind == Pool::Group;
  switch (attribute) {
  case HSA_AMD_MEMORY_POOL_INFO_SEGMENT:
    return put(value, is_group ? HSA_AMD_SEGMENT_GROUP : HSA_AMD_SEGMENT_GLOBAL);
  case HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS: return put(value, pool.flags());
  case HSA_AMD_MEMORY_POOL_INFO_SIZE:
    return put(value, is_group ? kGroupBytes : machine::kMemoryBytes);
  default: return put(value, kPage); // granules and alignments
  }
}

hsa_status_t hsa_amd_agent_memory_pool_get_info(hsa_agent_t agent, hsa_amd_memory_pool_t handle,
                                                hsa_amd_agent_memory_pool_info_t attribute,
                                                void* value) {
  const Pool pool = Pool::of(handle.handle);
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS) return put(value, access(agent, pool));
  if (attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_NUM_LINK_HOPS)
    return put<uint32_t>(value, agent.handle != pool.agent);
  hsa_amd_memory_pool_link_info_t link{};
  link.link_type = HSA_AMD_LINK_INFO_TYPE_PCIE;
  link.atomic_support_32bit = link.atomic_support_64bit = enabled("PCIE_ATOMICS");
  link.numa_distance = 20;
  return put(value, link);
}

hsa_status_t hsa_amd_memory_pool_allocate(hsa_amd_memory_pool_t pool, size_t bytes, uint32_t,
                                          void** address) {
  *address = machine::allocate(bytes, pool.handle);
  return *address ? kSuccess : HSA_STATUS_ERROR_OUT_OF_RESOURCES;
}

hsa_status_t hsa_amd_memory_pool_free(void* address) {
  return !address || machine::deallocate(address) ? kSuccess : HSA_STATUS_ERROR_INVALID_ALLOCATION;
}

hsa_status_t hsa_amd_memory_lock_to_pool(void* address, size_t, hsa_agent_t*, int,
                                         hsa_amd_memory_pool_t, uint32_t, void** on_device) {
  return put(on_device, address);
}

hsa_status_t hsa_amd_pointer_info(const void* address, hsa_amd_pointer_info_t* info,
                                  void* (*)(size_t), uint32_t*, hsa_agent_t**) {
  const auto allocation = machine::find_allocation(address);
  info->type = HSA_EXT_POINTER_TYPE_UNKNOWN;
  if (!allocation) return kSuccess;
  info->type = allocation->imported ? HSA_EXT_POINTER_TYPE_IPC : HSA_EXT_POINTER_TYPE_HSA;
  info->agentBaseAddress = info->hostBaseAddress = allocation->base;
  info->sizeInBytes = allocation->bytes;
  info->agentOwner = {Pool::of(allocation->pool).agent};
  info->global_flags = Pool::of(allocation->pool).flags();
  return kSuccess;
}

static_assert(sizeof(machine::IpcHandle) <= sizeof(hsa_amd_ipc_memory_t));

hsa_status_t hsa_amd_ipc_memory_create(void* address, size_t, hsa_amd_ipc_memory_t* handle) {
  const auto allocation = machine::find_allocation(address);
  if (!allocation) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  return put(handle, machine::export_allocation(*allocation));
}

hsa_status_t hsa_amd_ipc_memory_attach(const hsa_amd_ipc_memory_t* handle, size_t, uint32_t count,
                                       const hsa_agent_t* agents, void** address) {
  machine::IpcHandle ours;
  memcpy(&ours, handle, sizeof ours);
  for (uint32_t i = 0; i < count; i++)
    if (access(agents[i], Pool::of(ours.pool)) == HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED)
      return HSA_STATUS_ERROR_INVALID_AGENT;
  *address = machine::import_allocation(ours);
  return *address ? kSuccess : HSA_STATUS_ERROR_INVALID_ARGUMENT;
}

hsa_status_t hsa_amd_ipc_memory_detach(void* address) { return hsa_amd_memory_pool_free(address); }

hsa_status_t hsa_memory_copy(void* to, const void* from, size_t bytes) {
  memcpy(to, from, bytes);
  return kSuccess;
}

hsa_status_t hsa_amd_memory_copy_engine_status(hsa_agent_t, hsa_agent_t, uint32_t* free_engines) {
  return put<uint32_t>(free_engines, 0b11);
}

// It is newer than the headers.
extern "C" __attribute__((visibility("default"))) hsa_status_t
hsa_amd_memory_get_preferred_copy_engine(hsa_agent_t, hsa_agent_t, uint32_t* engines) {
  return put<uint32_t>(engines, 0b11);
}

hsa_status_t hsa_amd_memory_async_copy(void* to, hsa_agent_t, const void* from, hsa_agent_t,
                                       size_t bytes, uint32_t count, const hsa_signal_t* after,
                                       hsa_signal_t done) {
  std::thread([=, earlier = std::vector(after, after + count)] {
    for (const hsa_signal_t signal : earlier) await(signal);
    memcpy(to, from, bytes);
    complete(done);
  }).detach();
  return kSuccess;
}

hsa_status_t hsa_amd_memory_async_copy_on_engine(void* to, hsa_agent_t to_agent, const void* from,
                                                 hsa_agent_t from_agent, size_t bytes,
                                                 uint32_t count, const hsa_signal_t* after,
                                                 hsa_signal_t done, hsa_amd_sdma_engine_id_t,
                                                 bool) {
  return hsa_amd_memory_async_copy(to, to_agent, from, from_agent, bytes, count, after, done);
}
