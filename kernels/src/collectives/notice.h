// What a rank posts for another to read: a signature in two lines, then a line for each further
// word. Headers, offers and the journal's entries are all notices.
#pragma once

#include "fifo.h"

namespace wccl {

/// What keeps one lane from going on. Each part is 0 if it does not.
struct Obstacle {
  /// Its peer's notice has not come, or is of another call.
  u32 late = 0, wrong = 0;
  /// Its peer has no free slot.
  u32 full = 0;
  /// Some lines are still on their way, which is nobody's fault.
  u32 lacking = 0;
  Signature theirs{};

  WCCL_DEVICE bool blocks() const { return (late | wrong | full | lacking) != 0; }

  /// As `REPORT_` bits.
  WCCL_DEVICE u32 state() const {
    return late    ? REPORT_READING | REPORT_WAITING
           : wrong ? REPORT_READING | REPORT_MISMATCH
           : full  ? REPORT_WAITING
                   : 0;
  }
};

/// One lane handles all the lines. If it is `Split`, the lanes of a group take a line each, by
/// their `place`, so that a wave posts or reads the notice in one access.
template <u32 Lines, bool Split> class Notice {
  static constexpr u32 kHeld = Split ? 1 : Lines;
  /// A header keeps its payload's length above the count.
  static constexpr u32 kCountBits = 48;

  const u32 place;
  Pair held[kHeld] = {};

  WCCL_DEVICE u32 line(u32 index) const { return Split ? lesser(place, Lines - 1) : index; }

public:
  WCCL_DEVICE explicit Notice(u32 place = 0) : place(place) {}

  WCCL_DEVICE void post(u64 at, u32 flag, Signature call, u32 bytes = 0, u64 third = 0,
                        u64 fourth = 0) const {
    const u64 length = u64((bytes + 7) / 8) << kCountBits;
    const u64 first = join(call.sequence, call.kind), second = call.count | length;
    WCCL_UNROLL
    for (u32 index = 0; index < kHeld; index++) {
      const u32 n = line(index);
      const u64 early = n == 0 ? first : second, late = n == 2 ? third : fourth;
      if (!Split || place < Lines) store_line(at + 16 * n, flag, n < 2 ? early : late);
    }
  }

  /// Starts the loads.
  WCCL_DEVICE void fetch(u64 at) {
    WCCL_UNROLL
    for (u32 index = 0; index < kHeld; index++)
      held[index] = load_shared<Pair>(at + 16 * line(index));
  }

  /// Only a lane that has all the lines can tell what the other call was.
  WCCL_DEVICE Obstacle check(u32 flag, Signature ours) const {
    constexpr u64 kCount = (u64(1) << kCountBits) - 1;
    Obstacle obstacle;
    WCCL_UNROLL
    for (u32 index = 0; index < kHeld; index++) {
      const u32 n = line(index);
      const u64 expected = n == 0 ? join(ours.sequence, ours.kind) : ours.count;
      const u64 errors = (data_of(held[index]) ^ expected) & (n == 0   ? ~u64(0)
                                                              : n == 1 ? kCount
                                                                       : 0);
      obstacle.late |= flag_errors(held[index], flag);
      obstacle.wrong |= u32(errors) | u32(errors >> 32);
    }
    if constexpr (!Split)
      obstacle.theirs = {u32(held[0].first), u32(held[0].second), data_of(held[1]) & kCount};
    return obstacle;
  }

  WCCL_DEVICE bool holds(u32 line) const { return !Split || place == line; }
  WCCL_DEVICE u64 word(u32 line) const { return data_of(held[Split ? 0 : line]); }
};

} // namespace wccl
