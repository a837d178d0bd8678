// The blocks of a launch, and the turns that their waves take.
#pragma once

#include "program.h"
#include "wave.h"

namespace amdgpu {

inline void Wave::step() {
  const Instruction& instruction = *next++;
  const Program& program = block->program;
  // Other processes share the record, so it is written no more than it has to be.
  if (u8& ran = program.ran[&instruction - program.instructions.data()]; !ran) ran = 1;
  if (awaited_loads != 0) check_arrived(instruction);
  counts.instructions++;
  instruction.run(*this, instruction);
}

class Grid {
public:
  Grid(const Launch& launch, u32 seed);

  /// Starts the blocks that have room, and lets `turn` run each wave that can run.
  void round(const std::function<void(Wave&)>& turn);
  bool has_ended() const { return started_ == launch_.blocks && blocks_.empty(); }

  std::minstd_rand random;
  /// Of the waves that have ended.
  Counts counts;

private:
  void start_block();

  const Launch& launch_;
  const Program& program_;
  const machine::KernelDescriptor& descriptor_;
  std::list<Block> blocks_;
  /// What ended blocks have not released stays in these until the grid ends.
  std::list<Cache> left_behind_;
  unsigned started_ = 0;
};

/// If grids are being counted, runs this one with the others and returns true.
bool run_counted(const Launch& launch);

} // namespace amdgpu
