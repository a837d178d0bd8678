// The sum of all earlier tiles of a line, in an order that does not depend on timing.
//
// Tiles are the leaves of a tree. Each publishes its total, and the last tile of a full group of
// siblings also publishes the group's, one level up. What precedes a tile is then its earlier
// siblings at each level. A total waits only for lower levels, so there is no chain along the line.
// Tiles start in the order of their tickets, so whatever one waits for is already running.
#pragma once

#include "tile.h"

namespace wccl::primitives {

/// A total on its way between blocks. Each word holds 32 bits of it and a flag; the host clears
/// them.
template <class Wide> struct Slot {
  static constexpr u32 kWords = (sizeof(Wide) + 3) / 4;
  static constexpr u32 kBytes = 8 * kWords;
  static constexpr u64 kFlag = u64(1) << 32;
  u64 words[2] = {kFlag, kFlag};

  WCCL_DEVICE static void publish(u64 address, Wide value) {
    const u64 bits = detail::to_bits(value);
    for (u32 word = 0; word < kWords; ++word)
      store_shared<u64, Scope::Device>(address + 8 * word, u32(bits >> 32 * word) | kFlag);
  }
  WCCL_DEVICE void poll(u64 address) {
    for (u32 word = 0; word < kWords; ++word)
      words[word] = load_shared<u64, Scope::Device>(address + 8 * word);
  }
  WCCL_DEVICE bool is_ready() const { return words[0] & words[1] & kFlag; }
  WCCL_DEVICE Wide value() const { return from_word<Wide>(u32(words[0]) | words[1] << 32); }
};

/// For one sum a tile: a wave reads the siblings, a lane each.
struct LaneEach {
  static constexpr u32 kSiblings = ROW_RADIX;

  template <class Wide> WCCL_DEVICE static Wide sum(u64 first, u32 pitch, u32 count) {
    Slot<Wide> slot;
    while (true) {
      if (lane_id() < count) slot.poll(first + lane_id() * pitch);
      if (all(slot.is_ready())) return warp_reduce(slot.value());
      pause();
    }
  }
};

/// For a sum a column: each thread reads all the siblings of its own.
struct ThreadEach {
  static constexpr u32 kSiblings = COLUMN_RADIX;

  template <class Wide> WCCL_DEVICE static Wide sum(u64 first, u32 pitch, u32 count) {
    // As many at once as there are registers for.
    constexpr u32 kBatch = sizeof(Wide) == 8 ? 2 : kSiblings - 1;
    Wide sum = 0;
#pragma unroll 1
    for (u32 done = 0; done < kSiblings - 1;) {
      Slot<Wide> slots[kBatch];
      WCCL_UNROLL
      for (u32 next = 0; next < kBatch; ++next)
        if (done + next < count) slots[next].poll(first + (done + next) * pitch);
      Wide further = sum;
      bool is_ready = true;
      WCCL_UNROLL
      for (const Slot<Wide>& slot : slots) {
        further = Sum{}(further, slot.value());
        is_ready &= slot.is_ready();
      }
      if (all(is_ready)) {
        sum = further;
        done += kBatch;
      } else {
        pause();
      }
    }
    return sum;
  }
};

/// A tile's place among those of one launch.
struct Place {
  u32 line, step;
};

/// A thread's part in a look-back. A trip to memory is slow while memory is saturated, so two or
/// more *seats* of threads read different levels at the same time.
struct Role {
  u32 seat, seats;
  /// Which of the tile's totals it works on.
  u32 column, columns;
  /// Whether it speaks for its seat and column.
  bool writes;
};

/// Returns the sum of the levels that this thread's seat reads. Seat 0 publishes `total`, and reads
/// only the levels that it publishes on.
template <class Reader, class Wide>
WCCL_DEVICE Wide read_levels(const CumsumLaunch& launch, Place place, Role role, Wide total) {
  constexpr u32 kBits = __builtin_ctz(Reader::kSiblings), kLevels = 30 / kBits;
  const u32 pitch = role.columns * Slot<Wide>::kBytes;
  const u64 leaves = launch.slots + u64(place.line) * launch.slots_per_line * pitch +
                     role.column * Slot<Wide>::kBytes;
  const u32 highest = __builtin_ctz(~place.step) / kBits;
  const bool publishes = role.seat == 0 && launch.steps > 1;
  u32 level = publishes ? 0 : role.seat < role.seats ? highest + role.seat : kLevels;
  Wide before = 0;
  if (role.seat == 1 && launch.carry_in) before = load<Wide>(launch.carry_in + 8 * role.column);
  while (true) {
    const u32 index = level < kLevels ? place.step >> kBits * level : 0;
    const bool is_due = publishes && level <= highest;
    if (!any(index > 0 || is_due)) return before;
    u32 slot = index;
#pragma unroll 1
    for (u32 lower = 0; lower < level && lower < kLevels; ++lower)
      slot += launch.steps >> kBits * lower;
    const u64 own = leaves + slot * pitch;
    if (is_due && role.writes) Slot<Wide>::publish(own, Sum{}(before, total));
    const u32 earlier = index % Reader::kSiblings;
    before = Sum{}(Reader::template sum<Wide>(own - earlier * pitch, pitch, earlier), before);
    level = !publishes ? level + role.seats - 1 : level < highest ? level + 1 : kLevels;
  }
}

/// Publishes a tile's totals, which seat 0 holds, and gives every thread the sum of all the earlier
/// tiles in its column. The whole block calls it. `answers` is shared memory for a word a thread.
template <class Reader, class Wide>
WCCL_DEVICE Wide look_back(const CumsumLaunch& launch, Place place, Role role, Wide total,
                           u64* answers) {
  const Wide own = read_levels<Reader>(launch, place, role, total);
  if (role.writes) answers[role.seat * role.columns + role.column] = detail::to_bits(own);
  block_sync();
  Wide before = 0;
#pragma unroll 1
  for (u32 seat = 0; seat < role.seats; ++seat)
    before = Sum{}(before, from_word<Wide>(answers[seat * role.columns + role.column]));
  if (role.seat == 0 && role.writes && launch.carry_out && place.step == launch.steps - 1)
    store(launch.carry_out + 8 * role.column, Sum{}(before, total));
  return before;
}

} // namespace wccl::primitives
