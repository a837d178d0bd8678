#include "room.h"

#include <atomic>

namespace machine {
namespace {

std::atomic<unsigned>& resident_threads(unsigned gpu) {
  static auto* const counts = new std::atomic<unsigned>[gpus().size()]();
  return counts[gpu];
}

} // namespace

bool take_room(unsigned gpu, unsigned threads) {
  auto& resident = resident_threads(gpu);
  for (unsigned seen = resident; seen + threads <= gpus()[gpu].compute_units * kThreadsPerUnit;)
    if (resident.compare_exchange_weak(seen, seen + threads)) return true;
  return false;
}

void give_room(unsigned gpu, unsigned threads) { resident_threads(gpu) -= threads; }

} // namespace machine
