// The sum of all earlier tiles of a line, in an order that does not depend on timing.
//
// Tiles are the leaves of a tree. Each publishes its total, and the last tile of a full group of
// siblings also publishes the group's, one level up. What precedes a tile is then its earlier
// siblings at each level. A total waits only for lower levels, so there is no chain along the line.
// Tiles start in the order of their tickets, so whatever one waits for is already running.
#pragma once

#include "tile.h"

#ifndef CB
#define CB 7
#endif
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

  template <class Wide> WCCL_DEVICE static Wide sum(u64 first, u32, u32 count, bool) {
    Slot<Wide> slot;
    while (true) {
      if (lane_id() < count) slot.poll(first + lane_id() * Slot<Wide>::kBytes);
      if (all(slot.is_ready())) return warp_reduce(slot.value());
      pause();
    }
  }
};

/// For a sum a column: each active thread reads all the siblings of its own.
struct ThreadEach {
  static constexpr u32 kSiblings = COLUMN_RADIX;

  template <class Wide> WCCL_DEVICE static Wide sum(u64 first, u32 pitch, u32 count, bool active) {
    // As many at once as there are registers for.
    constexpr u32 kBatch = sizeof(Wide) == 8 ? 2 : CB;
    Wide sum = 0;
    for (u32 done = 0; done < count;) {
      Slot<Wide> slots[kBatch];
      WCCL_UNROLL
      for (u32 next = 0; next < kBatch; ++next)
        if (active && done + next < count) slots[next].poll(first + (done + next) * pitch);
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

/// Publishes one of a tile's `columns` totals and returns the sum of all before it. Whole waves
/// call it; only `active` lanes own a total.
template <class Reader, class Wide>
WCCL_DEVICE Wide look_back(const CumsumLaunch& launch, Place place, u32 column, u32 columns,
                           Wide total, bool active) {
  const Sum add;
  const u32 pitch = columns * Slot<Wide>::kBytes;
  u64 level =
      launch.slots + u64(place.line) * launch.slots_per_line * pitch + column * Slot<Wide>::kBytes;
  Wide before = 0, group = total;
  bool ends_group = true;
  for (u32 index = place.step, count = launch.steps;
       launch.steps > 1 && (index > 0 || ends_group);) {
    if (ends_group && active) Slot<Wide>::publish(level + u64(index) * pitch, group);
    const u32 earlier = index % Reader::kSiblings;
    const u64 first = level + u64(index - earlier) * pitch;
    const Wide siblings = Reader::template sum<Wide>(first, pitch, earlier, active);
    before = add(siblings, before);
    group = add(siblings, group);
    ends_group &= earlier == Reader::kSiblings - 1;
    level += u64(count) * pitch;
    index /= Reader::kSiblings;
    count /= Reader::kSiblings;
  }
  if (active && launch.carry_in) before = add(load<Wide>(launch.carry_in + 8 * column), before);
  if (active && launch.carry_out && place.step == launch.steps - 1)
    store(launch.carry_out + 8 * column, add(before, total));
  return before;
}

} // namespace wccl::primitives
