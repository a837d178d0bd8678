// Counts what the kernels of one call do, the same every time.
//
// All ranks' grids run on one thread, in a fixed order. A wave that would spin is put back to
// where it began to look, so in the end each finds its peers ready at the first attempt.
#include "grid.h"

#include <condition_variable>
#include <mutex>
#include <utility>

namespace amdgpu {
namespace {

std::mutex mutex;
auto& ended = *new std::condition_variable;
unsigned expected, calls;
auto& launches = *new std::multimap<unsigned, const Launch*>;
Counts total;

void run_without_spinning(Wave& wave) {
  // The wave and its block's shared memory, before its first poll since anything showed.
  static Wave before;
  static std::vector<char> shared;
  bool can_go_back = false;
  while (wave.state == Wave::Running) {
    if (wave.next->polls && !can_go_back) {
      before = wave;
      shared = wave.block->shared;
      can_go_back = true;
    }
    wave.step();
    can_go_back &= wave.effects == before.effects;
  }
  if (wave.state == Wave::Sleeping && can_go_back) {
    wave = before;
    wave.block->shared = shared;
  }
}

void run_together() {
  std::list<Grid> grids;
  for (const auto& [gpu, launch] : launches) grids.emplace_back(*launch, 1);
  while (!grids.empty()) {
    grids.remove_if([](Grid& grid) {
      grid.round(run_without_spinning);
      if (grid.has_ended()) total += grid.counts;
      return grid.has_ended();
    });
  }
}

} // namespace

bool run_counted(const Launch& launch) {
  std::unique_lock lock(mutex);
  if (expected == 0) return false;
  launches.emplace(launch.gpu, &launch);
  if (launches.size() < expected) {
    ended.wait(lock, [call = calls] { return calls != call; });
    return true;
  }
  run_together();
  launches.clear();
  expected = 0;
  calls++;
  ended.notify_all();
  return true;
}

/// Gives the sum over the grids last counted, and has the next `grids` wait for each other.
extern "C" __attribute__((visibility("default"))) void wccl_rig_count(unsigned grids,
                                                                      Counts* last) {
  const std::lock_guard lock(mutex);
  *last = std::exchange(total, {});
  expected = grids;
}

} // namespace amdgpu
