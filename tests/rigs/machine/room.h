// How grids share a GPU, and the host's cores.
#pragma once

#include "machine.h"

#include <algorithm>
#include <chrono>
#include <thread>

namespace machine {

/// All the launches of a process compete for a GPU's room, so grids that cannot be resident
/// together hang here as they would on silicon.
__attribute__((visibility("default"))) bool take_room(unsigned gpu, unsigned threads);
__attribute__((visibility("default"))) void give_room(unsigned gpu, unsigned threads);

/// A grid that only waits gets a shrinking share of its core.
class Backoff {
  using Clock = std::chrono::steady_clock;
  using Microseconds = std::chrono::microseconds;

public:
  void reset() { idle_since_ = awake_since_ = Clock::now(); }

  void idle() {
    const auto now = Clock::now();
    if (now - idle_since_ < Microseconds(200)) return std::this_thread::yield();
    if (now - awake_since_ < Microseconds(30)) return;
    std::this_thread::sleep_for(std::min<Clock::duration>((now - idle_since_) / 8, kLongestSleep));
    awake_since_ = Clock::now();
  }

private:
  static constexpr Microseconds kLongestSleep{500};
  Clock::time_point idle_since_ = Clock::now(), awake_since_ = idle_since_;
};

} // namespace machine
