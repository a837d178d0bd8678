// A stand-in for libhsa-runtime64.so.1, under AMD's own HIP runtime.
//
// HIP's logic and wccl's run for real. The agents, pools and queues here are made up, so nothing
// is learnt about the kernel driver or the caches.
#pragma once

#include "../machine/machine.h"

#include <cstring>
#include <functional>

#pragma GCC visibility push(default)
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#pragma GCC visibility pop

constexpr hsa_status_t kSuccess = HSA_STATUS_SUCCESS;

/// Answers a query.
template <class T> hsa_status_t put(void* to, T value) {
  memcpy(to, &value, sizeof value);
  return kSuccess;
}

/// Agent 1 is the CPU, and the GPUs follow.
constexpr uint64_t kCpu = 1;
inline unsigned gpu_of(hsa_agent_t agent) { return agent.handle - kCpu - 1; }

/// A memory pool, which is also the tag of what is allocated from it.
struct Pool {
  enum Kind : uint32_t { Fine, Coarse, Uncached, KernelArguments, Group };
  uint32_t agent;
  Kind kind;

  static Pool of(uint64_t handle) { return {uint32_t(handle >> 8), Kind(handle & 0xFF)}; }
  uint64_t handle() const { return uint64_t(agent) << 8 | kind; }
  uint32_t flags() const;
};

uint64_t nanoseconds();

/// Sleeps until `done` holds, asking again whenever a signal changes.
bool wait_until(const std::function<bool()>& done, uint64_t most_nanoseconds = UINT64_MAX);
bool holds(uint32_t condition, hsa_signal_value_t value, hsa_signal_value_t operand);
/// Waits for a signal, if there is one, to reach zero.
void await(hsa_signal_t signal);
/// Counts down a signal, if there is one.
void complete(hsa_signal_t signal);

/// Runs a kernel of a loaded code object to its end.
void dispatch(hsa_agent_t agent, const hsa_kernel_dispatch_packet_t& packet);
