// Writes down a step's move from the ends that the lanes hold, one for each port.
#pragma once

#include "move.h"
#include "tile.h"

namespace wccl {

/// A port's place among the members of a set.
WCCL_DEVICE u32 place_in(u32 ports, u32 port = lane_id()) {
  return __builtin_popcount(ports & ((1u << port) - 1));
}

WCCL_DEVICE bool premultiplies(const Task& task) {
  return operator_of(task) == OPERATOR_PREMULTIPLIED;
}

WCCL_DEVICE bool is_packed(Wire wire) { return wire == Wire::Int8 || wire == Wire::Int4; }

/// `Scales` is for the kernel that has all arithmetic.
template <bool Scales>
WCCL_DEVICE void write_down(const Task& task, Step step, u32 own, End from, End to, u32 most_bytes,
                            u32 mode, Move& move) {
  const bool each = step.flags & STEP_EACH, biased = step.flags & STEP_EPILOGUE;
  const u32 bytes = to.bytes;
  const Wire wire = is_packed(step.incoming) ? step.incoming : step.outgoing;
  const bool packs = Scales && is_packed(wire);
  u32 sources = step.sources, dests = step.dests;
  if (packs && lane_id() != own) {
    if (has_lane(sources)) from.flag = kPackedEnd;
    if (has_lane(dests)) to.flag = kPackedEnd;
  }
  if (!(step.flags & STEP_REDUCE)) {
    if (!each) from = shuffle(from, __builtin_ctz(sources));
    const bool changes = biased || from.address != to.address;
    const bool moves = has_lane(each ? sources | dests : dests) && bytes > 0 && changes;
    sources = dests = u32(ballot(moves));
  } else if (sources == 0) {
    // An empty source reads as zeros, and its odd address keeps it from the vectors.
    sources = 1;
    from = {1, 0, 0};
  }
  if (has_lane(sources)) move.from[place_in(sources)] = from;
  if (has_lane(dests)) move.to[place_in(dests)] = to;

  const bool folds = step.flags & (STEP_REDUCE | STEP_EPILOGUE);
  const u64 bias_shift = biased ? task.epilogue.bias - task.output : 0;
  u32 source_count = __builtin_popcount(sources), dest_count = __builtin_popcount(dests);
  const bool plain =
      (!has_lane(sources) || (from.flag | (u32(from.address | bias_shift) & 15)) == 0) &&
      (!has_lane(dests) || (to.flag | (u32(to.address) & 15)) == 0);
  const bool vectors = all(plain) && !(folds && source_count + biased > MAX_PORTS);
  const bool leftover = any(has_lane(dests) && bytes % 16 != 0);
  if (packs)
    mode |= wire == Wire::Int8 ? kInt8 : kInt4;
  else
    mode |= (folds ? kFold : 0) | (vectors ? kVectors : 0) | (leftover || !vectors ? kWords : 0);
  mode |= step.flags & STEP_FINISH ? kDivide : 0;

  u32 scaled = 0;
  if constexpr (Scales) {
    mode |=
        (step.incoming == Wire::Sums ? kFromSums : 0) | (step.outgoing == Wire::Sums ? kToSums : 0);
    if (step.flags & STEP_REDUCE && premultiplies(task)) {
      const u32 peers = step.flags & STEP_PARTIAL ? sources & ~(1u << own) : 0;
      scaled = (1u << source_count) - 1;
      if (peers != 0) scaled &= ~(1u << place_in(sources, __builtin_ctz(peers)));
    }
  }
  // With a bias or packing, each pair of ends is a fold of its own.
  const bool parts = each && (biased || packs) && dests != 0;
  // The first destination's lane has a fold's length, and the output's the bias.
  const u32 first = dests != 0 ? __builtin_ctz(dests) : 0, output = parts ? first : own;
  const bool has_output = dests >> output & 1;
  if (lane_id() == output) move.bias = biased && has_output ? to.address + bias_shift : 0;
  if (lane_id() != first) return;
  if (parts) {
    move.parts = dest_count - 1;
    mode |= dest_count > 1 ? kMoreParts : 0;
    source_count = dest_count = 1;
  }
  move.head = {mode,
               u16(source_count),
               u16(dest_count),
               dests == 0                 ? 0
               : each && !folds && !packs ? most_bytes
                                          : bytes,
               u16(scaled),
               u16(has_output ? place_in(dests, output) : MAX_PORTS)};
}

} // namespace wccl
