// NVIDIA GPUs from sm_75 on, under clang or nvcc. Inline PTX is what both understand.
#pragma once

#include "types.h"

#define WCCL_NVPTX 1
#define WCCL_DEVICE inline __attribute__((device, always_inline))
#define WCCL_KERNEL(max_threads) extern "C" __attribute__((global, launch_bounds(max_threads, 1)))
#define WCCL_ARGS(Type) const __attribute__((grid_constant)) Type
#define WCCL_SHARED __attribute__((shared))
#define WCCL_UNROLL _Pragma("unroll")

namespace wccl {

constexpr u32 kWave = 32;
using LaneMask = u32;

struct Site {};

#ifdef __NVCC__
#define WCCL_PICK(for_clang, for_nvcc) for_nvcc
#define WCCL_GLOBAL(T) T*
#else
#define WCCL_PICK(for_clang, for_nvcc) for_clang
#define WCCL_GLOBAL(T) __attribute__((address_space(1))) T*
#endif

WCCL_DEVICE u32 thread_id() { return WCCL_PICK(__nvvm_read_ptx_sreg_tid_x(), threadIdx.x); }
WCCL_DEVICE u32 block_id() { return WCCL_PICK(__nvvm_read_ptx_sreg_ctaid_x(), blockIdx.x); }
WCCL_DEVICE u32 block_threads() { return WCCL_PICK(__nvvm_read_ptx_sreg_ntid_x(), blockDim.x); }
WCCL_DEVICE u32 grid_blocks() { return WCCL_PICK(__nvvm_read_ptx_sreg_nctaid_x(), gridDim.x); }
WCCL_DEVICE u32 lane_id() { return thread_id() % kWave; }

WCCL_DEVICE LaneMask ballot(bool vote, Site = Site()) {
  LaneMask mask;
  asm volatile("{.reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.ballot.b32 %0, p, -1;}"
               : "=r"(mask)
               : "r"(u32(vote)));
  return mask;
}

WCCL_DEVICE u32 count_lanes(LaneMask mask) { return WCCL_PICK(__builtin_popcount, __popc)(mask); }
WCCL_DEVICE u32 lowest_lane(LaneMask mask) {
  return WCCL_PICK(__builtin_ctz(mask), __ffs(mask) - 1);
}

WCCL_DEVICE void wave_sync(Site = Site()) { asm volatile("bar.warp.sync -1;" ::: "memory"); }
WCCL_DEVICE void block_sync(Site = Site()) { __syncthreads(); }
WCCL_DEVICE void pause(Site = Site()) { asm volatile("" ::: "memory"); }

constexpr u64 kMostTicksPerSecond = 1000000000;
WCCL_DEVICE u64 clock_ticks() {
  u64 nanoseconds;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(nanoseconds));
  return nanoseconds;
}

// One-way fences need sm_90 and PTX 8.6, for which no compiler has a macro. A one-way acquire only
// drops the L1 cache, where a two-way fence also waits for every store in flight.
#ifdef WCCL_ONE_WAY_FENCES
#define WCCL_FENCE(order, scope) asm volatile("fence." order "." scope ";" ::: "memory")
#else
#define WCCL_FENCE(order, scope) asm volatile("fence.acq_rel." scope ";" ::: "memory")
#endif

template <Scope S = Scope::System> WCCL_DEVICE void release() {
  if (S == Scope::System) WCCL_FENCE("release", "sys");
  if (S == Scope::Device) WCCL_FENCE("release", "gpu");
}

template <Scope S = Scope::System> WCCL_DEVICE void acquire() {
  if (S == Scope::System) WCCL_FENCE("acquire", "sys");
  if (S == Scope::Device) WCCL_FENCE("acquire", "gpu");
}

template <class T> WCCL_DEVICE const T& read_on_demand(const T& argument) { return argument; }

#if __CUDA_ARCH__ >= 900
WCCL_DEVICE void grid_dependency_wait() { asm volatile("griddepcontrol.wait;" ::: "memory"); }
WCCL_DEVICE void grid_dependency_launch() { asm volatile("griddepcontrol.launch_dependents;"); }
#else
WCCL_DEVICE void grid_dependency_wait() {}
WCCL_DEVICE void grid_dependency_launch() {}
#endif

/// A relaxed add to a counter in this GPU's own memory. It must never cross a link.
WCCL_DEVICE u32 fetch_add(u64 address, u32 amount) {
  u32 old;
  asm volatile("atom.relaxed.gpu.global.add.u32 %0, [%1], %2;"
               : "=r"(old)
               : "l"(address), "r"(amount)
               : "memory");
  return old;
}

namespace platform {

template <unsigned Bytes> WCCL_DEVICE void copy_bytes(void* to, const void* from) {
  WCCL_PICK(__builtin_memcpy, memcpy)(to, from, Bytes);
}

#define WCCL_SHUFFLE(name, mode, clamp)                                                            \
  WCCL_DEVICE u32 name(u32 word, u32 operand, Site) {                                              \
    asm volatile("shfl.sync." mode ".b32 %0, %1, %2, " clamp ", -1;"                               \
                 : "=r"(word)                                                                      \
                 : "r"(word), "r"(operand));                                                       \
    return word;                                                                                   \
  }
WCCL_SHUFFLE(shuffle, "idx", "31")
WCCL_SHUFFLE(up, "up", "0")
WCCL_SHUFFLE(down, "down", "31")
WCCL_SHUFFLE(across, "bfly", "31")
WCCL_DEVICE u32 first(u32 word, Site site) { return shuffle(word, 0, site); }

template <class T> WCCL_DEVICE T read(u64 address) { return *(WCCL_GLOBAL(T))address; }
template <class T> WCCL_DEVICE void write(u64 address, T value) {
  *(WCCL_GLOBAL(T))address = value;
}

#define WCCL_RELAXED(verb, rest, ...)                                                              \
  if (S == Scope::System) asm volatile(verb ".relaxed.sys.global." rest __VA_ARGS__ : "memory");   \
  if (S == Scope::Device) asm volatile(verb ".relaxed.gpu.global." rest __VA_ARGS__ : "memory")

template <Scope S> WCCL_DEVICE void read_shared(u64 at, u32& value) {
  WCCL_RELAXED("ld", "u32 %0, [%1];", : "=r"(value) : "l"(at));
}
template <Scope S> WCCL_DEVICE void read_shared(u64 at, u64& value) {
  WCCL_RELAXED("ld", "u64 %0, [%1];", : "=l"(value) : "l"(at));
}
template <Scope S> WCCL_DEVICE void read_shared(u64 at, Pair& value) {
  WCCL_RELAXED("ld", "v2.u64 {%0, %1}, [%2];", : "=l"(value.first), "=l"(value.second) : "l"(at));
}
template <Scope S> WCCL_DEVICE void write_shared(u64 at, u32 value) {
  WCCL_RELAXED("st", "u32 [%0], %1;", : : "l"(at), "r"(value));
}
template <Scope S> WCCL_DEVICE void write_shared(u64 at, u64 value) {
  WCCL_RELAXED("st", "u64 [%0], %1;", : : "l"(at), "l"(value));
}
template <Scope S> WCCL_DEVICE void write_shared(u64 at, Pair value) {
  WCCL_RELAXED("st", "v2.u64 [%0], {%1, %2};", : : "l"(at), "l"(value.first), "l"(value.second));
}

} // namespace platform
} // namespace wccl

#undef WCCL_PICK
#undef WCCL_GLOBAL
#undef WCCL_FENCE
#undef WCCL_SHUFFLE
#undef WCCL_RELAXED
