// AMD GPUs, with compiler builtins only.
#pragma once

#include "types.h"

#define WCCL_AMDGPU 1
#define WCCL_DEVICE inline __attribute__((device, always_inline))
#if defined(WCCL_SHORT_OF_REGISTERS) &&                                                            \
    (defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__))
// That is 128 registers. With one more, HIP 6.3 finds no room for a full block.
#define WCCL_OCCUPANCY , amdgpu_waves_per_eu(4)
#else
#define WCCL_OCCUPANCY
#endif
#define WCCL_KERNEL(max_threads)                                                                   \
  extern "C" __attribute__((global, amdgpu_flat_work_group_size(1, max_threads) WCCL_OCCUPANCY))
#define WCCL_ARGS(Type) const Type
#define WCCL_SHARED __attribute__((shared))
#define WCCL_UNROLL _Pragma("unroll")

namespace wccl {

#if defined(__GFX8__) || defined(__GFX9__)
constexpr u32 kWave = 64;
using LaneMask = u64;
#else
// Also the host pass of a HIP compile, which must accept whatever any target accepts.
constexpr u32 kWave = 32;
using LaneMask = u32;
#endif

struct Site {};

namespace platform {

__attribute__((device, error("the real wave width differs from wccl::kWave: do not override the "
                             "target's default, as -mwavefrontsize64 does"))) void
wave_width_differs();

// The builtin is not constexpr, but the optimiser folds it and drops the call.
WCCL_DEVICE void check_wave_width() {
#ifdef __OPTIMIZE__
  if (__builtin_amdgcn_wavefrontsize() != kWave) wave_width_differs();
#else
  if (__builtin_amdgcn_wavefrontsize() != kWave) __builtin_trap();
#endif
}

#ifdef __GFX9__
/// `s_waitcnt vmcnt(0)`. Here one counter holds a wave's loads, stores and write-backs.
WCCL_DEVICE void await_memory() { __builtin_amdgcn_s_waitcnt(0x0F70); }
#endif

} // namespace platform

WCCL_DEVICE u32 thread_id() { return __builtin_amdgcn_workitem_id_x(); }
WCCL_DEVICE u32 block_id() { return __builtin_amdgcn_workgroup_id_x(); }
WCCL_DEVICE u32 block_threads() { return __builtin_amdgcn_workgroup_size_x(); }
WCCL_DEVICE u32 grid_blocks() {
  // The block count is the first implicit argument from code object version 5 on.
  return *(const __attribute__((address_space(4))) u32*)__builtin_amdgcn_implicitarg_ptr();
}

WCCL_DEVICE u32 lane_id() {
  platform::check_wave_width();
  u32 lanes = ~0u;
#ifdef WCCL_SHORT_OF_REGISTERS
  // What follows from the lane is then worked out where it is used, not at the start and held.
  asm volatile("" : "+s"(lanes));
#endif
  const u32 low = __builtin_amdgcn_mbcnt_lo(lanes, 0);
  return kWave == 64 ? __builtin_amdgcn_mbcnt_hi(~0u, low) : low;
}

WCCL_DEVICE LaneMask ballot(bool vote, Site = Site()) {
  platform::check_wave_width();
  return LaneMask(__builtin_amdgcn_ballot_w64(vote));
}

WCCL_DEVICE u32 count_lanes(LaneMask mask) { return __builtin_popcountll(mask); }
WCCL_DEVICE u32 lowest_lane(LaneMask mask) { return __builtin_ctzll(mask); }

WCCL_DEVICE void wave_sync(Site = Site()) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "wavefront");
  __builtin_amdgcn_wave_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "wavefront");
}

WCCL_DEVICE void block_sync(Site = Site()) {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

WCCL_DEVICE void pause(Site = Site()) { __builtin_amdgcn_s_sleep(1); }
/// The rate of `clock_ticks` at its fastest. It is a quarter of that up to gfx90a.
constexpr u64 kMostTicksPerSecond = 100000000;
WCCL_DEVICE u64 clock_ticks() { return __builtin_readsteadycounter(); }

template <Scope S = Scope::System> WCCL_DEVICE void release() {
  if (S == Scope::System) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "");
  if (S == Scope::Device) __builtin_amdgcn_fence(__ATOMIC_RELEASE, "agent");
#ifdef __GFX9__
  // LLVM 22 leaves out the wait for the write-back of L2 where nothing else is in flight.
  platform::await_memory();
#endif
}

template <Scope S = Scope::System> WCCL_DEVICE void acquire() {
  if (S == Scope::System) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "");
  if (S == Scope::Device) __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "agent");
}

/// The kernel's one argument, from a place that the optimiser cannot see. It then reads each field
/// where it is used, rather than all of them at the start and into more registers than there are.
template <class T> WCCL_DEVICE const T& read_on_demand(const T&) {
  auto* argument = __builtin_amdgcn_kernarg_segment_ptr();
  asm("" : "+s"(argument));
  return *(const T*)argument;
}

WCCL_DEVICE void grid_dependency_wait() {}
WCCL_DEVICE void grid_dependency_launch() {}

namespace platform {

template <class T> using Global = __attribute__((address_space(1))) T*;

template <Scope S>
constexpr int kScope = S == Scope::System ? __HIP_MEMORY_SCOPE_SYSTEM : __HIP_MEMORY_SCOPE_AGENT;

template <unsigned Bytes> WCCL_DEVICE void copy_bytes(void* to, const void* from) {
  __builtin_memcpy(to, from, Bytes);
}

WCCL_DEVICE u32 shuffle(u32 word, u32 lane, Site) {
  check_wave_width();
  return __builtin_amdgcn_ds_bpermute(lane * 4, word);
}
WCCL_DEVICE u32 up(u32 word, u32 distance, Site site) {
  return shuffle(word, lane_id() >= distance ? lane_id() - distance : lane_id(), site);
}
WCCL_DEVICE u32 down(u32 word, u32 distance, Site site) {
  return shuffle(word, lane_id() + distance < kWave ? lane_id() + distance : lane_id(), site);
}
WCCL_DEVICE u32 across(u32 word, u32 bits, Site site) {
  return shuffle(word, lane_id() ^ bits, site);
}
WCCL_DEVICE u32 first(u32 word, Site) {
  check_wave_width();
  return __builtin_amdgcn_readfirstlane(word);
}

template <class T> WCCL_DEVICE T read(u64 address) { return *Global<T>(address); }
template <class T> WCCL_DEVICE void write(u64 address, T value) { *Global<T>(address) = value; }

// Scoped atomics, because nontemporal accesses carry no system scope on gfx942 and gfx12.
template <Scope S, class T> WCCL_DEVICE void read_shared(u64 address, T& value) {
  value = __hip_atomic_load(Global<T>(address), __ATOMIC_RELAXED, kScope<S>);
}
template <Scope S, class T> WCCL_DEVICE void write_shared(u64 address, T value) {
  __hip_atomic_store(Global<T>(address), value, __ATOMIC_RELAXED, kScope<S>);
}
template <Scope S> WCCL_DEVICE void read_shared(u64 address, Pair& value) {
  read_shared<S>(address, value.first);
  read_shared<S>(address + 8, value.second);
}
template <Scope S> WCCL_DEVICE void write_shared(u64 address, Pair value) {
  write_shared<S>(address, value.first);
  write_shared<S>(address + 8, value.second);
}

} // namespace platform

/// A relaxed add to a counter in this GPU's own memory. It must never cross a link.
WCCL_DEVICE u32 fetch_add(u64 address, u32 amount) {
  return __hip_atomic_fetch_add(platform::Global<u32>(address), amount, __ATOMIC_RELAXED,
                                __HIP_MEMORY_SCOPE_AGENT);
}

} // namespace wccl
