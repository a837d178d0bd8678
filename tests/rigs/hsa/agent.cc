// The system, its agents and their instruction sets.
#include "../machine/code_object.h"
#include "runtime.h"

#include <array>
#include <chrono>

using machine::gpus;

namespace {

constexpr uint64_t kTicksPerSecond = 1'000'000'000;

hsa_status_t put_text(void* to, const std::string& text) {
  memcpy(to, text.c_str(), text.size() + 1);
  return kSuccess;
}

hsa_status_t gpu_info(unsigned index, int attribute, void* value) {
  const machine::Gpu& gpu = gpus()[index];
  switch (attribute) {
  case HSA_AGENT_INFO_DEVICE: return put(value, HSA_DEVICE_TYPE_GPU);
  case HSA_AGENT_INFO_NAME: return put_text(value, gpu.architecture);
  case HSA_AMD_AGENT_INFO_PRODUCT_NAME: return put_text(value, "wccl rig " + gpu.architecture);
  case HSA_AMD_AGENT_INFO_UUID:
    return put_text(value, "GPU-a11ce0000000000" + std::to_string(index));
  case HSA_AMD_AGENT_INFO_BDFID: return put<uint32_t>(value, (index + 1) << 8);
  case HSA_AGENT_INFO_WAVEFRONT_SIZE: return put<uint32_t>(value, gpu.wave);
  case HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT:
  case HSA_AMD_AGENT_INFO_COOPERATIVE_COMPUTE_UNIT_COUNT:
    // HIP counts a pair of RDNA's units as one.
    return put<uint32_t>(value, gpu.compute_units * (gpu.wave == 32 ? 2 : 1));
  case HSA_AMD_AGENT_INFO_NUM_SIMDS_PER_CU: return put<uint32_t>(value, 2);
  case HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU: return put<uint32_t>(value, 32);
  case HSA_AMD_AGENT_INFO_MEMORY_PROPERTIES:
    return put<uint64_t>(value, !machine::enabled("DISCRETE_MEMORY")
                                    << HSA_AMD_MEMORY_PROPERTY_AGENT_IS_APU);
  default: return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  }
}

} // namespace

uint64_t nanoseconds() {
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

hsa_status_t hsa_system_get_info(hsa_system_info_t attribute, void* value) {
  switch (attribute) {
  case HSA_SYSTEM_INFO_TIMESTAMP: return put(value, nanoseconds());
  case HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY: return put(value, kTicksPerSecond);
  default: return put(value, false); // the rest of what HIP asks is whether a feature exists
  }
}

hsa_status_t hsa_system_extension_supported(uint16_t, uint16_t, uint16_t, bool* supported) {
  return put(supported, false);
}

hsa_status_t hsa_agent_extension_supported(uint16_t, hsa_agent_t, uint16_t, uint16_t,
                                           bool* supported) {
  return put(supported, false);
}

hsa_status_t hsa_system_get_major_extension_table(uint16_t, uint16_t, size_t bytes, void* table) {
  memset(table, 0, bytes);
  return kSuccess;
}

hsa_status_t hsa_status_string(hsa_status_t, const char** text) {
  return put(text, &*"refused by the HSA rig");
}

hsa_status_t hsa_iterate_agents(hsa_status_t (*visit)(hsa_agent_t, void*), void* data) {
  for (uint64_t agent = kCpu; agent <= kCpu + gpus().size(); agent++)
    if (const hsa_status_t stop = visit({agent}, data)) return stop;
  return kSuccess;
}

hsa_status_t hsa_agent_get_info(hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
  if (agent.handle != kCpu && gpu_info(gpu_of(agent), attribute, value) == kSuccess)
    return kSuccess;
  using std::array;
  switch (int(attribute)) {
  case HSA_AGENT_INFO_DEVICE: return put(value, HSA_DEVICE_TYPE_CPU);
  case HSA_AGENT_INFO_VERSION_MAJOR:
  case HSA_AGENT_INFO_VERSION_MINOR: return put<uint16_t>(value, 1);
  case HSA_AGENT_INFO_WORKGROUP_MAX_SIZE: return put<uint32_t>(value, 1024);
  case HSA_AGENT_INFO_WORKGROUP_MAX_DIM: return put(value, array<uint16_t, 3>{1024, 1024, 1024});
  case HSA_AGENT_INFO_QUEUE_MAX_SIZE: return put<uint32_t>(value, 4096);
  case HSA_AGENT_INFO_CACHE_SIZE: return put(value, array<uint32_t, 4>{32 << 10, 2 << 20});
  case HSA_AGENT_INFO_EXTENSIONS: return put(value, array<char, 128>{});
  case HSA_AMD_AGENT_INFO_HDP_FLUSH: return put(value, hsa_amd_hdp_flush_t{});
  case HSA_AMD_AGENT_INFO_CACHELINE_SIZE: return put<uint32_t>(value, 64);
  case HSA_AMD_AGENT_INFO_MAX_CLOCK_FREQUENCY: return put<uint32_t>(value, 2000);
  case HSA_AMD_AGENT_INFO_NUM_SDMA_ENG: return put<uint32_t>(value, 2);
  case HSA_AMD_AGENT_INFO_NEAREST_CPU: return put(value, hsa_agent_t{kCpu});
  case HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY:
    return put(value, machine::setting("INTERPRETER").empty() ? kTicksPerSecond
                                                              : machine::kAmdTicksPerSecond);
  case HSA_AMD_AGENT_INFO_MEMORY_AVAIL:
    return put(value, machine::kMemoryBytes - machine::allocated_bytes());
  case HSA_AMD_AGENT_INFO_COOPERATIVE_QUEUES:
  case HSA_AMD_AGENT_INFO_SVM_DIRECT_HOST_ACCESS: return put(value, false);
  default: return put<uint32_t>(value, 0);
  }
}

// An instruction set has the handle of its agent.
hsa_status_t hsa_agent_iterate_isas(hsa_agent_t agent, hsa_status_t (*visit)(hsa_isa_t, void*),
                                    void* data) {
  visit({agent.handle}, data);
  return kSuccess;
}

hsa_status_t hsa_isa_get_info_alt(hsa_isa_t isa, hsa_isa_info_t attribute, void* value) {
  const machine::Gpu& gpu = gpus()[gpu_of({isa.handle})];
  const char* features = gpu.wave == 64 ? ":sramecc+:xnack-" : "";
  const std::string name = "amdgcn-amd-amdhsa--" + gpu.architecture + features;
  if (attribute == HSA_ISA_INFO_NAME_LENGTH) return put<uint32_t>(value, name.size() + 1);
  return put_text(value, name);
}
