// Instructions in which a lane's number matters.
#include "operands.h"

namespace amdgpu {
namespace {

void read_first_lane(Wave& wave, const Instruction& instruction) {
  const unsigned lane = wave.exec() == 0 ? 0 : std::countr_zero(wave.exec());
  write_scalar(wave, instruction.operands[0], wave.vectors[instruction.operands[1].index][lane]);
}

// These two do not look at EXEC.
void read_lane(Wave& wave, const Instruction& instruction) {
  const auto& [to, from, lane, _3, _4] = instruction.operands;
  write_scalar(wave, to, wave.vectors[from.index][read_scalar<u32>(wave, lane) % wave.lanes]);
}

void write_lane(Wave& wave, const Instruction& instruction) {
  const auto& [to, from, lane, _3, _4] = instruction.operands;
  wave.vectors[to.index][read_scalar<u32>(wave, lane) % wave.lanes] = read_scalar<u32>(wave, from);
}

/// Adds how many bits of one half of a mask belong to lower lanes.
template <unsigned First> void count_below(Wave& wave, const Instruction& instruction) {
  const Source<u32> mask(wave, instruction.operands[1]), base(wave, instruction.operands[2]);
  Lanes<u32> counts;
  for (unsigned lane = 0; lane < wave.lanes; lane++)
    counts[lane] = base[lane] + std::popcount(mask[lane] & u32(((u64(1) << lane) - 1) >> First));
  write_lanes(wave, instruction.operands[0], counts);
}

/// Each lane names another by a byte address. One that is not active gives 0.
void gather(Wave& wave, const Instruction& instruction) {
  const Source<u32> address(wave, instruction.operands[1]), data(wave, instruction.operands[2]);
  const u64 exec = wave.exec();
  Lanes<u32> gathered;
  for (unsigned lane = 0; lane < wave.lanes; lane++) {
    const unsigned from = (address[lane] + instruction.offsets[0]) / 4 & (wave.lanes - 1);
    gathered[lane] = exec >> from & 1 ? data[from] : 0;
  }
  write_lanes(wave, instruction.operands[0], gathered);
  wave.issue(kShared, {Access::Nothing, instruction.operands[0]});
}

} // namespace

void define_cross_lane(Table& table) {
  table.define("v_readfirstlane_b32", {read_first_lane, 2});
  table.define("v_readlane_b32", {read_lane, 3});
  table.define("v_writelane_b32", {write_lane, 3});
  table.define("v_mbcnt_lo_u32_b32", {count_below<0>, 3});
  table.define("v_mbcnt_hi_u32_b32", {count_below<32>, 3});
  table.define("ds_bpermute_b32", {gather, 3, [](Decoding& decoding) {
                                     decoding.instruction.offsets[0] =
                                         decoding.take_number("offset");
                                     decoding.instruction.loaded = 1;
                                   }});
}

} // namespace amdgpu
