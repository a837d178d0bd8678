// Advice to the GPU's last-level cache. Where there is none to give, these are plain accesses.
#pragma once

#include <wccl/platform.h>

namespace wccl {

enum class Reuse { Never, Normal };

/// Starts to fetch a line that will soon be read.
WCCL_DEVICE void prefetch([[maybe_unused]] u64 address) {
#if defined(__CUDA_ARCH__)
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address) : "memory");
#endif
}

/// Stores a result that no release follows. Some AMD GPUs have several L2 caches, and from one of
/// them it could land at the kernel's end, on the ones of a worker that has failed.
template <class T> WCCL_DEVICE void store_through(u64 address, T value) {
#if WCCL_AMDGPU
  store_shared<T, Scope::Device>(address, value);
#else
  store(address, value);
#endif
}

/// A load that nothing waits for until its value is used, or else 0.
template <class T> WCCL_DEVICE T load_if(bool wanted, u64 address) {
  using Bits = typename platform::Bits<sizeof(T)>::Type;
  Bits bits{};
#if WCCL_AMDGPU
  // With a constant here, the first use moves up into the branch, and each load waits alone.
  asm("" : "+v"(bits));
#endif
  if (wanted) bits = load<Bits>(address);
  return bit_cast<T>(bits);
}

/// Comes between loads that were made under conditions and the stores of their values. Otherwise
/// the compiler waits for them again before each store, which on gfx9 waits for the last store too.
WCCL_DEVICE void await_loads() {
#ifdef __GFX9__
  platform::await_memory();
#endif
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

using CacheHint = u64;

WCCL_DEVICE CacheHint cache_hint(Reuse reuse) {
  CacheHint hint;
  if (reuse == Reuse::Never)
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(hint));
  else
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(hint));
  return hint;
}

WCCL_DEVICE Pair load_hinted(u64 address, CacheHint hint) {
  Pair value;
  asm volatile("ld.global.L2::cache_hint.v2.u64 {%0, %1}, [%2], %3;"
               : "=l"(value.first), "=l"(value.second)
               : "l"(address), "l"(hint));
  return value;
}

WCCL_DEVICE void store_hinted(u64 address, Pair value, CacheHint hint) {
  asm volatile("st.global.L2::cache_hint.v2.u64 [%0], {%1, %2}, %3;" ::"l"(address),
               "l"(value.first), "l"(value.second), "l"(hint));
}

WCCL_DEVICE Pair load_hinted_if(bool wanted, u64 address, CacheHint hint) {
  return wanted ? load_hinted(address, hint) : Pair{};
}

#else

struct CacheHint {};
WCCL_DEVICE CacheHint cache_hint(Reuse) { return {}; }
WCCL_DEVICE Pair load_hinted(u64 address, CacheHint) { return load<Pair>(address); }
WCCL_DEVICE Pair load_hinted_if(bool wanted, u64 address, CacheHint) {
  return load_if<Pair>(wanted, address);
}
WCCL_DEVICE void store_hinted(u64 address, Pair value, CacheHint) { store(address, value); }

#endif

} // namespace wccl
