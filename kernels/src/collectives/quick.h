// What the quick attempts share.
//
// A short kernel runs from a cold instruction cache, so its time is the instructions on its path,
// and each jump over a rare case is a miss. A quick attempt has no rare cases. On meeting one (a
// late peer, a mismatch, a full FIFO, a failure) it gives up without having advanced any count, and
// the full kernel takes over. Sending the same lines again does no harm.
#pragma once

#include "caching.h"
#include "watch.h"

namespace wccl {

/// Polls after which an attempt gives up. By then the full kernel's start is lost in the wait.
constexpr u32 kQuickPolls = 256;

/// Whether `poll` returned 0 in every lane in time.
template <class Poll> WCCL_DEVICE bool arrives(Poll poll) {
  WCCL_ROLLED
  for (u32 polls = kQuickPolls; any(poll() != 0); pause())
    if (__builtin_expect(--polls == 0, 0)) return false;
  return true;
}

/// A plain load could be put off until the counts have come, and then cost a round trip of its own.
template <class T> WCCL_DEVICE T load_now(u64 address) {
  return load_shared<T, Scope::Device>(address);
}

/// One of a header's three lines, so that a wave sends or checks a header in one access.
class HeaderLine {
  u32 offset, low, high;

public:
  /// Lanes 0 to 2 of a group cover the header, and the rest repeat the last line.
  WCCL_DEVICE HeaderLine(u32 lane, Signature call, u32 bytes)
      : offset(16 * lesser(lane, 2u)), low(lane == 0   ? call.sequence
                                           : lane == 1 ? u32(call.count)
                                                       : 0),
        high(lane == 0   ? call.what
             : lane == 1 ? call.last_value(bytes)
                         : 0) {}

  WCCL_DEVICE void send(u64 header, u32 flag) const {
    store_line(header + offset, flag, low, high);
  }

  /// Returns 0 if the line has come, and is of this call.
  WCCL_DEVICE u32 errors(u64 header, u32 flag) const {
    const Pair line = load_shared<Pair>(header + offset);
    return flag_errors(line, flag) | (u32(line.first) ^ low) | (u32(line.second) ^ high);
  }
};

} // namespace wccl
