// Keeps the kernel's arguments in scalar loads on AMD. A vector load takes a trip to memory, and on
// gfx9 the wait for it covers every store before it. Elsewhere these change nothing.
#pragma once

#include "../descriptor.h"

namespace wccl {

#if WCCL_AMDGPU

/// A part of the arguments, read as whole words: scalar loads have no smaller size, and the
/// compiler would read a field of 8 or 16 bits alone. Words that are not used are not read.
template <class T> WCCL_DEVICE T in_words(const T& part) {
  u32 words[sizeof(T) / 4];
  WCCL_UNROLL
  for (u32 i = 0; i < sizeof(T) / 4; i++) {
    words[i] = reinterpret_cast<const u32*>(&part)[i];
    asm("" : "+s"(words[i]));
  }
  return bit_cast<T>(words);
}

/// As `shuffle`, from a lane that the whole wave names. The compiler then knows that all agree.
template <class T> WCCL_DEVICE T broadcast(T value, u32 lane) {
  return platform::each_word(value, [=](u32 w) { return __builtin_amdgcn_readlane(w, lane); });
}

/// Each lane has its own, so it takes a vector load. That is made once, and not at each use.
using LaneLink = const Link;

#else

template <class T> WCCL_DEVICE const T& in_words(const T& part) { return part; }

template <class T> WCCL_DEVICE T broadcast(T value, u32 lane, Site site = Site()) {
  return shuffle(value, lane, site);
}

using LaneLink = const Link&;

#endif

/// Two fields of a `Work` that share a word. The compiler reads the low one well by itself.
struct alignas(4) Halves {
  u16 low, high;
};
WCCL_DEVICE u32 ports_read(const Work& work) {
  return in_words(reinterpret_cast<const Halves&>(work.own)).high;
}
WCCL_DEVICE u32 step_count(const Work& work) {
  return in_words(reinterpret_cast<const Halves&>(work.writes)).high;
}
static_assert(__builtin_offsetof(Work, reads) == __builtin_offsetof(Work, own) + 2 &&
              __builtin_offsetof(Work, step_count) == __builtin_offsetof(Work, writes) + 2);

} // namespace wccl
