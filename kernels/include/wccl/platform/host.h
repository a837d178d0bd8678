// The host, for tests only: lanes are fibers that the test rigs schedule.
#pragma once

#include "types.h"

#ifndef WCCL_HOST_WAVE
#error "compile this as HIP or CUDA, or set WCCL_HOST_WAVE to 32 or 64 for the test rigs"
#endif

#define WCCL_HOST 1
#define WCCL_DEVICE inline
#define WCCL_KERNEL(max_threads) extern "C" __attribute__((visibility("default")))
#define WCCL_ARGS(Type) const Type&
// The scheduler swaps a module's thread-local storage whenever it changes block.
#define WCCL_SHARED static thread_local
#define WCCL_UNROLL

namespace wccl {

constexpr u32 kWave = WCCL_HOST_WAVE;
using LaneMask = platform::Bits<kWave / 8>::Type;

struct Site {
  const char* file;
  u32 line;
  Site(const char* file = __builtin_FILE(), u32 line = __builtin_LINE()) : file(file), line(line) {}
};

// What the scheduler provides.
#pragma GCC visibility push(default)
namespace fiber {

struct Place {
  u32 thread, block, threads, blocks;
};
enum class Meeting { Ballot, Shuffle, WaveSync, BlockSync, Pause };

__attribute__((const)) const Place& place();
/// Waits for the other lanes. A shuffle gives the `word` of lane `source`; a ballot, the votes.
u64 meet(Meeting meeting, Site site, u32 word = 0, u32 source = 0);
void read(u64 address, void* to, u32 bytes);
void write(u64 address, const void* from, u32 bytes);
void write_shared(u64 address, u64 value, u32 bytes);
u32 fetch_add(u64 address, u32 amount);
void release();
u64 nanoseconds();

} // namespace fiber
#pragma GCC visibility pop

inline u32 thread_id() { return fiber::place().thread; }
inline u32 block_id() { return fiber::place().block; }
inline u32 block_threads() { return fiber::place().threads; }
inline u32 grid_blocks() { return fiber::place().blocks; }
inline u32 lane_id() { return thread_id() % kWave; }

inline LaneMask ballot(bool vote, Site site = Site()) {
  return LaneMask(fiber::meet(fiber::Meeting::Ballot, site, vote));
}
inline u32 count_lanes(LaneMask mask) { return __builtin_popcountll(mask); }
inline u32 lowest_lane(LaneMask mask) { return __builtin_ctzll(mask); }

inline void wave_sync(Site site = Site()) { fiber::meet(fiber::Meeting::WaveSync, site); }
inline void block_sync(Site site = Site()) { fiber::meet(fiber::Meeting::BlockSync, site); }
inline void pause(Site site = Site()) { fiber::meet(fiber::Meeting::Pause, site); }
constexpr u64 kMostTicksPerSecond = 1000000000;
inline u64 clock_ticks() { return fiber::nanoseconds(); }

template <Scope = Scope::System> void release() { fiber::release(); }
template <Scope = Scope::System> void acquire() { __atomic_thread_fence(__ATOMIC_ACQUIRE); }
inline u32 fetch_add(u64 address, u32 amount) { return fiber::fetch_add(address, amount); }

template <class T> const T& read_on_demand(const T& argument) { return argument; }

inline void grid_dependency_wait() {}
inline void grid_dependency_launch() {}

namespace platform {

template <unsigned Bytes> void copy_bytes(void* to, const void* from) {
  __builtin_memcpy(to, from, Bytes);
}

inline u32 shuffle(u32 word, u32 lane, Site site) {
  return u32(fiber::meet(fiber::Meeting::Shuffle, site, word, lane % kWave));
}
inline u32 up(u32 word, u32 distance, Site site) {
  return shuffle(word, lane_id() >= distance ? lane_id() - distance : lane_id(), site);
}
inline u32 down(u32 word, u32 distance, Site site) {
  return shuffle(word, lane_id() + distance < kWave ? lane_id() + distance : lane_id(), site);
}
inline u32 across(u32 word, u32 bits, Site site) { return shuffle(word, lane_id() ^ bits, site); }
inline u32 first(u32 word, Site site) { return shuffle(word, 0, site); }

template <class T> T read(u64 address) {
  T value;
  fiber::read(address, &value, sizeof value);
  return value;
}
template <class T> void write(u64 address, T value) { fiber::write(address, &value, sizeof value); }

template <Scope, class T> void read_shared(u64 address, T& value) { value = read<T>(address); }
template <Scope, class T> void write_shared(u64 address, T value) {
  fiber::write_shared(address, value, sizeof value);
}
// The halves go in opposite orders, so that code which takes a Pair for atomic sees it torn.
template <Scope S> void read_shared(u64 address, Pair& value) {
  read_shared<S>(address + 8, value.second);
  read_shared<S>(address, value.first);
}
template <Scope S> void write_shared(u64 address, Pair value) {
  write_shared<S>(address, value.first);
  write_shared<S>(address + 8, value.second);
}

} // namespace platform
} // namespace wccl
