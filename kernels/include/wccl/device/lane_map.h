// Where the elements of a 16x16x16 matrix product lie in the lanes of this target's wave.
// `wccl_core::primitives::LaneMap` states the same maps for the host.
#pragma once

#include "../platform.h"

namespace wccl {

/// A matrix of `C += A * B`.
enum class Operand { A, B, C };

namespace detail {

enum class LaneMap { RepeatedWmma, SplitWmma, Mfma, Mma };

#if defined(__GFX11__)
constexpr LaneMap kLaneMap = LaneMap::RepeatedWmma;
#elif defined(__gfx1200__) || defined(__gfx1201__) || defined(__gfx12_generic__)
constexpr LaneMap kLaneMap = LaneMap::SplitWmma;
#else
constexpr LaneMap kLaneMap = kWave == 64 ? LaneMap::Mfma : LaneMap::Mma;
#endif

/// How many elements each lane holds, numbered as they are packed into its registers.
template <Operand Role>
constexpr u32 kItems = kLaneMap == LaneMap::RepeatedWmma && Role != Operand::C ? 16 : 256 / kWave;

/// Runs of so many items of a factor are neighbours in a row of A, or in a column of B.
constexpr u32 kRun = kLaneMap == LaneMap::RepeatedWmma ? 8 : kLaneMap == LaneMap::Mma ? 2 : 4;

struct Cell {
  u32 row, column;
};

/// The element that a lane holds as this item.
template <Operand Role> WCCL_DEVICE constexpr Cell cell(u32 lane, u32 item) {
  const u32 line = lane % 16, part = lane / 16;
  constexpr bool kSums = Role == Operand::C;
  Cell at = {lane / 4 + item / 2 % 2 * 8, item / 4 * 8 + lane % 4 * 2 + item % 2};
  if (kLaneMap == LaneMap::RepeatedWmma)
    at = kSums ? Cell{2 * item + part, line} : Cell{line, item};
  if (kLaneMap == LaneMap::SplitWmma)
    at = kSums ? Cell{8 * part + item, line} : Cell{line, item / 4 * 8 + 4 * part + item % 4};
  if (kLaneMap == LaneMap::Mfma)
    at = kSums ? Cell{4 * part + item, line} : Cell{line, 4 * part + item};
  return Role == Operand::B ? Cell{at.column, at.row} : at;
}

} // namespace detail
} // namespace wccl
