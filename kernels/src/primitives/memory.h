// Faster ways to move data where a GPU has them. Elsewhere these are plain accesses, or nothing.
#pragma once

#include <wccl/platform.h>

namespace wccl::primitives {

struct alignas(16) Vector {
  u32 words[4];
};

/// Keeps what is derived from a value from being hoisted out of loops, which costs registers.
WCCL_DEVICE u32 opaque(u32 value) {
#if defined(__AMDGCN__)
  asm volatile("" : "+v"(value));
#else
  asm volatile("" : "+r"(value));
#endif
  return value;
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

/// Whether `start_copy` returns before the data has come, and needs no register for it.
constexpr bool kCopiesAhead = true;

/// Copies 4 or 16 bytes to shared memory. This thread sees them after `finish_copies`.
template <class Unit> WCCL_DEVICE void start_copy(Unit& to, u64 from) {
  const u32 shared = u32(u64((__attribute__((address_space(3))) Unit*)&to));
  if constexpr (sizeof(Unit) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(shared), "l"(from) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" ::"r"(shared), "l"(from) : "memory");
}

WCCL_DEVICE void finish_copies() { asm volatile("cp.async.wait_all;" ::: "memory"); }

/// Brings 128 bytes into the last-level cache.
WCCL_DEVICE void prefetch(u64 address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// These two leave the cache to what has been prefetched.
WCCL_DEVICE Vector load_once(u64 address) {
  Vector v;
  asm volatile("ld.global.cs.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.words[0]), "=r"(v.words[1]), "=r"(v.words[2]), "=r"(v.words[3])
               : "l"(address));
  return v;
}

WCCL_DEVICE void store_once(u64 address, Vector v) {
  asm volatile("st.global.cs.v4.u32 [%0], {%1, %2, %3, %4};" ::"l"(address), "r"(v.words[0]),
               "r"(v.words[1]), "r"(v.words[2]), "r"(v.words[3]));
}

#else

constexpr bool kCopiesAhead = false;
template <class Unit> WCCL_DEVICE void start_copy(Unit& to, u64 from) { to = load<Unit>(from); }
WCCL_DEVICE void finish_copies() {}
WCCL_DEVICE void prefetch(u64) {}
WCCL_DEVICE Vector load_once(u64 address) { return load<Vector>(address); }
WCCL_DEVICE void store_once(u64 address, Vector value) { store(address, value); }

#endif

} // namespace wccl::primitives
