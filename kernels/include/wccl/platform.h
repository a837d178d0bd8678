// What a kernel needs from the machine, the same on AMD, on NVIDIA and in the host build.
//
//   WCCL_KERNEL(256) void fill(WCCL_ARGS(Fill) args) { store<u32>(args.to + 4 * thread_id(), 0); }
//
// Grids and blocks are one-dimensional. Whatever takes a `Site` must be reached by every lane of
// the wave together; the host build checks that, and names the site when it is not so.
#pragma once

#include "platform/types.h"

#if defined(__HIP__)
#include "platform/amdgpu.h"
#elif defined(__CUDA__) || defined(__CUDACC__)
#include "platform/nvptx.h"
#else
#include "platform/host.h"
#endif

namespace wccl {

/// The bits of `from`, as a `To` of the same size.
template <class To, class From> WCCL_DEVICE To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From), "bit_cast needs types of one size");
  To to;
  platform::copy_bytes<sizeof(To)>(&to, &from);
  return to;
}

namespace platform {

// Lanes exchange 32-bit words, so other sizes are padded or split.
template <class T, class Move> WCCL_DEVICE T each_word(const T& value, Move move) {
  u32 words[(sizeof(T) + 3) / 4] = {};
  copy_bytes<sizeof(T)>(words, &value);
  WCCL_UNROLL
  for (u32 i = 0; i < (sizeof(T) + 3) / 4; i++) words[i] = move(words[i]);
  T moved;
  copy_bytes<sizeof(T)>(&moved, words);
  return moved;
}

} // namespace platform

/// A mask with every lane of a wave.
constexpr LaneMask kAllLanes = ~LaneMask(0) >> (8 * sizeof(LaneMask) - kWave);

WCCL_DEVICE bool all(bool vote, Site site = Site()) { return ballot(vote, site) == kAllLanes; }
WCCL_DEVICE bool any(bool vote, Site site = Site()) { return ballot(vote, site) != 0; }

/// The value that `lane` holds.
template <class T> WCCL_DEVICE T shuffle(T value, u32 lane, Site site = Site()) {
  return platform::each_word(value, [=](u32 w) { return platform::shuffle(w, lane, site); });
}

/// The value `distance` lanes below; a lane that has none keeps its own.
template <class T> WCCL_DEVICE T shuffle_up(T value, u32 distance, Site site = Site()) {
  return platform::each_word(value, [=](u32 w) { return platform::up(w, distance, site); });
}

/// The value `distance` lanes above; a lane that has none keeps its own.
template <class T> WCCL_DEVICE T shuffle_down(T value, u32 distance, Site site = Site()) {
  return platform::each_word(value, [=](u32 w) { return platform::down(w, distance, site); });
}

/// The value of lane `lane_id() ^ bits`.
template <class T> WCCL_DEVICE T shuffle_xor(T value, u32 bits, Site site = Site()) {
  return platform::each_word(value, [=](u32 w) { return platform::across(w, bits, site); });
}

/// Lane 0's value, which the compiler may then keep in a scalar register.
template <class T> WCCL_DEVICE T uniform(T value, Site site = Site()) {
  return platform::each_word(value, [=](u32 w) { return platform::first(w, site); });
}

/// A plain load of 1, 2, 4, 8 or 16 bytes of global memory, aligned to their size.
template <class T> WCCL_DEVICE T load(u64 address) {
  return bit_cast<T>(platform::read<typename platform::Bits<sizeof(T)>::Type>(address));
}

/// A plain store. Other blocks and ranks are sure to see it only after `release`.
template <class T> WCCL_DEVICE void store(u64 address, T value) {
  platform::write(address, bit_cast<typename platform::Bits<sizeof(T)>::Type>(value));
}

/// A relaxed load of a u32, u64 or Pair that someone else writes while the kernel runs.
template <class T, Scope S = Scope::System> WCCL_DEVICE T load_shared(u64 address) {
  T value;
  platform::read_shared<S>(address, value);
  return value;
}

/// A relaxed store of a u32, u64 or Pair that someone else reads while the kernel runs.
template <class T, Scope S = Scope::System> WCCL_DEVICE void store_shared(u64 address, T value) {
  platform::write_shared<S>(address, value);
}

} // namespace wccl
