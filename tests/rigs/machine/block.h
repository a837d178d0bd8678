// One block of a grid. Each lane is a fiber that runs until it has to meet the others of its wave.
#pragma once

#include "held_stores.h"
#include "machine.h"

// The scheduler serves both widths, and uses nothing of the header that depends on one.
#define WCCL_HOST_WAVE 64
#include <wccl/platform.h>

namespace machine {

struct Lane {
  void* stack_pointer;
  wccl::fiber::Place place;
  bool ended;
  // What it waits for.
  wccl::fiber::Meeting meeting;
  wccl::Site site;
  uint32_t word, source;
  uint64_t answer;
};

struct Wave {
  enum class State { Running, AtBarrier, Ended } state = State::Running;
  uint64_t synced_at = 0;
  bool backwards = false;
};

class Block {
public:
  Block(const Launch& launch, unsigned wave_width, unsigned id);
  ~Block();
  Block(const Block&) = delete;

  /// Runs until the block has ended, or every wave of it waits. Says whether it has ended.
  bool run();
  /// Whether the last `run` changed anything that another block or rank may be waiting for.
  bool signalled() const { return signalled_; }

  // For the lane that is running.
  const wccl::fiber::Place& place() const { return lane_->place; }
  uint64_t meet(wccl::fiber::Meeting meeting, wccl::Site site, uint32_t word, uint32_t source);
  void read(uint64_t address, void* to, uint32_t bytes);
  void write(uint64_t address, const void* from, uint32_t bytes);
  void write_shared(uint64_t address, uint64_t value, uint32_t bytes);
  uint32_t fetch_add(uint64_t address, uint32_t amount);
  void release();

private:
  static void start_lane();
  bool step(unsigned wave);
  void check_together(const Lane* lanes) const;
  void check_aligned(uint64_t address, uint32_t bytes) const;
  void check_writable(uint64_t address, uint32_t bytes) const;
  const char* kernel_name() const;

  const Launch& launch_;
  const unsigned width_;
  char* const stacks_;
  std::vector<Lane> lanes_;
  std::vector<Wave> waves_;
  HeldStores held_;
  uint64_t time_ = 1, synced_at_ = 0;
  bool signalled_ = false;

  Lane* lane_ = nullptr;
  void* scheduler_stack_pointer_ = nullptr;
  uint64_t polled_address_ = 0;
  unsigned polls_ = 0;
};

} // namespace machine
