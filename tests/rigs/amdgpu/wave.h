// The state of a wave and of its block.
#pragma once

#include "cache.h"
#include "instruction.h"

#include <bit>
#include <list>
#include <random>

namespace amdgpu {

constexpr unsigned kMostLanes = 64;
/// Where flat addresses reach the block's shared memory. No host address is this high.
constexpr u64 kSharedAperture = u64(1) << 60;
/// The interpreter has one vector register of its own, before v0.
constexpr u16 kSpare = 0, kFirstVector = 1;
/// How many follow from v0. CDNA has as many accumulators, from a0, which come after them here.
constexpr u16 kVectors = 256;

template <class T> struct alignas(64) Lanes : std::array<T, kMostLanes> {};

/// `Counts` in src/interpreter.rs says what these are.
struct Counts {
  u64 instructions = 0, waits = 0, scalar_waits = 0, releases = 0, acquires = 0;

  void operator+=(const Counts& more) {
    instructions += more.instructions;
    waits += more.waits;
    scalar_waits += more.scalar_waits;
    releases += more.releases;
    acquires += more.acquires;
  }
};

/// The counters that a wait can name. gfx9 counts stores with loads, and only gfx12 counts scalar
/// loads apart from shared memory.
enum Counter { kLoads, kStores, kShared, kScalarLoads, kCounters };

/// An access that a wave has issued and not yet waited for.
struct Access {
  /// `Nothing` is counted, but takes no trip to memory.
  enum Kind : u8 { Nothing, Load, ScalarLoad, Store, WriteBack } kind;
  Operand destination = {};
  /// What a store has yet to make visible, and in how many of the wave's turns it will.
  std::vector<u64> lines = {};
  unsigned turns = 0;
  /// Whether a store goes past a cache that would keep it.
  bool passes = true;
  /// Whether a write-back was still under way when its wave reached a barrier.
  bool announced = false;
  /// The wave's count of waits when it was issued.
  u64 issued_at = 0;
};

struct Block;

struct Wave {
  enum State { Running, Sleeping, AtBarrier, Ended } state = Running;
  Block* block;
  const Instruction* next;
  unsigned lanes;
  bool scc = false;
  std::array<u32, kScalars> scalars;
  std::vector<Lanes<u32>> vectors;

  std::array<std::vector<Access>, kCounters> in_flight = {};
  /// For each scalar register and then each vector register, the loads that have yet to fill it.
  std::array<u8, kScalars + kFirstVector + 2 * kVectors> awaited = {};
  unsigned awaited_loads = 0;

  Counts counts = {};
  /// Its stores and barriers so far: what others could notice.
  u64 effects = 0;
  /// Sleeps since the last of those.
  unsigned spins = 0;

  u64 mask(u16 index) const {
    return scalars[index] | (lanes == 64 ? u64(scalars[index + 1]) << 32 : 0);
  }
  void set_mask(u16 index, u64 mask) {
    scalars[index] = mask;
    if (lanes == 64) scalars[index + 1] = mask >> 32;
  }
  u64 exec() const { return mask(kExec); }

  template <class Visit> void for_active(Visit visit) const {
    for (u64 rest = exec(); rest != 0; rest &= rest - 1) visit(unsigned(std::countr_zero(rest)));
  }

  /// Runs one instruction.
  void step();
  void issue(Counter counter, Access access);
  /// Completes the oldest accesses, until `left` are in flight.
  void wait(Counter counter, size_t left);
  /// Lets `turns` pass for the stores in flight. Says whether any is still not visible.
  bool age_stores(unsigned turns);
  /// Fails if an operand is still being loaded.
  void check_arrived(const Instruction& instruction) const;
  /// Fails if a release that a flag would announce has yet to complete.
  void check_released() const;
  /// Ends the process, naming the instruction that is running.
  [[noreturn]] void fail(const std::string& what) const;
};

class Program;

struct Block {
  const Program& program;
  const Launch& launch;
  std::minstd_rand& random;
  Cache cache, scalar_cache;
  std::vector<char> shared;
  std::list<Wave> waves = {};
};

} // namespace amdgpu
