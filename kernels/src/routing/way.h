// What a kernel knows of its calls when it is built. A short call's time is the instructions on its
// path, so the usual calls have code that leaves out all other cases.
#pragma once

#include "../collectives/move.h"
#include "../collectives/waiting.h"

namespace wccl {

/// A `Simple` call has at most `Ports` ranks, a worker for each job, one round, and aligned
/// buffers. Any other takes its ranks so many at a time.
template <bool Lines, bool Simple, u32 Ports> struct Way {
  static constexpr bool kLines = Lines, kSimple = Simple;
  /// Such a call over lines is a quick attempt: see `Waiting`.
  static constexpr bool kIsQuick = Lines && Simple;
  static constexpr Waiting kWaiting = kIsQuick ? Waiting::Brief : Waiting::Patient;
  static constexpr u32 kPorts = Ports;
  /// What a lane holds of each port's row, if that travels as lines.
  static constexpr u32 kWords = Simple ? (RUN_BYTES / Ports + kWordRow - 1) / kWordRow : 1;
  /// The lanes that tend a rank. The last of them speaks for it.
  static constexpr u32 kGroup = kIsQuick ? 4 : 1;

  WCCL_DEVICE static u32 tended() { return lane_id() / kGroup; }
  WCCL_DEVICE static bool speaks() { return lane_id() % kGroup == kGroup - 1; }
  WCCL_DEVICE static u32 speaker(u32 rank) { return rank * kGroup + kGroup - 1; }
  /// Whether a ballot has the rank's vote.
  WCCL_DEVICE static bool has(u32 lanes, u32 rank) { return lanes >> speaker(rank) & 1; }

  /// Calls `body` with the first of each few ranks, for as long as it returns true.
  template <class Body> WCCL_DEVICE static bool each_few(u32 ranks, Body body) {
    if constexpr (Simple) return body(0);
    WCCL_ROLLED
    for (u32 base = 0; base < ranks; base += Ports)
      if (!body(base)) return false;
    return true;
  }
};

} // namespace wccl
