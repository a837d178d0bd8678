// The ways of waiting for peers. The exchange and the meeting are each written once, for all three.
//
// A short kernel runs from a cold instruction cache, so its time is the instructions on its path,
// and each jump over a rare case is a miss. A quick attempt waits briefly, and has no rare cases.
// On meeting one (a late peer, a mismatch, a full FIFO, a failure) it gives up without having saved
// any count, and the full kernel takes over. Sending the same lines again does no harm.
#pragma once

#include "watch.h"

namespace wccl {

enum class Waiting {
  /// Looks once, and then lets the worker turn to its other jobs.
  Yielding,
  /// Until the peers come, or the call fails.
  Patient,
  /// For a few polls, and tells nobody. A group of lanes tends each port, and splits its notices.
  Brief,
};

enum class Waited { Ready, Blocked, Failed };

template <Waiting How> struct Waiter {
  static constexpr bool kIsBrief = How == Waiting::Brief;
  /// By then the full kernel's start is lost in the wait.
  static constexpr u32 kBriefPolls = 256;

  Watch& watch;
  /// The lane's place in its group.
  u32 place = 0;
  /// Of the lane's peer, for reports.
  u32 rank = 0;

  /// Until `look` finds no obstacle in any lane.
  template <class Look> WCCL_DEVICE Waited until(Signature call, Look look) const {
    WCCL_ROLLED
    for (u32 polls = kBriefPolls;;) {
      const Obstacle obstacle = look();
      if (!any(obstacle.blocks())) break;
      if constexpr (kIsBrief) {
        if (__builtin_expect(--polls == 0, 0)) return Waited::Blocked;
        pause();
      } else {
        if (!watch.spin(obstacle, call, rank)) return Waited::Failed;
        if (How == Waiting::Yielding) return Waited::Blocked;
      }
    }
    if (!kIsBrief) watch.moved();
    return Waited::Ready;
  }

  /// In a quick attempt, a plain load could be put off until others have come, and then cost a
  /// round trip of its own.
  template <class T> WCCL_DEVICE static T fetch(u64 address) {
    if constexpr (kIsBrief)
      return load_shared<T, Scope::Device>(address);
    else
      return load<T>(address);
  }
};

} // namespace wccl
