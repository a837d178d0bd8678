// The general path, 8 bytes a lane: lines, any alignment, any type, and what vectors leave over.
#pragma once

#include "math.h"
#include "move.h"

namespace wccl {

constexpr u32 kWordRow = 8 * kWave;

/// A lane's word of an end.
struct Word {
  u64 address;
  u32 flag;
  /// 0 to 8.
  u32 bytes;

  /// `offset` counts from the end of the vectors, if there were any.
  WCCL_DEVICE Word(End end, u32 mode, u32 offset) : flag(end.flag) {
    offset += mode & kVectors ? end.bytes & ~15u : 0;
    address = end.address + (flag ? 2 * offset : offset);
    bytes = offset < end.bytes ? lesser(end.bytes - offset, 8u) : 0;
  }

  WCCL_DEVICE bool is_ragged() const { return flag == 0 && ((u32(address) | bytes) & 3) != 0; }

  /// Starts the load, unless the word is ragged. The data is in the low halves.
  WCCL_DEVICE Pair fetch() const {
    Pair line{u64(flag) << 32, u64(flag) << 32};
    if (flag != 0 && bytes > 0) line = load_shared<Pair>(address);
    const bool whole = flag == 0 && !is_ragged();
    if (whole && bytes >= 4) line.first = load<u32>(address);
    if (whole && bytes == 8) line.second = load<u32>(address + 4);
    return line;
  }

  WCCL_DEVICE u64 load_bytes() const {
    u64 word = 0;
    WCCL_ROLLED
    for (u32 i = 0; i < bytes; i++) word |= u64(load<u8>(address + i)) << 8 * i;
    return word;
  }

  WCCL_DEVICE void put(u64 word) const {
    if (bytes == 0) return;
    if (flag != 0) return store_line(address, flag, u32(word), u32(word >> 32));
    if (bytes == 8 && address % 8 == 0) return store<u64>(address, word);
    if (!is_ragged()) {
      store<u32>(address, u32(word));
      if (bytes == 8) store<u32>(address + 4, u32(word >> 32));
      return;
    }
    WCCL_ROLLED
    for (u32 i = 0; i < bytes; i++) store<u8>(address + i, u8(word >> 8 * i));
  }
};

/// Takes one source's word, and after the last source stores the results. The bias goes round the
/// same loop, so that the code for all types is there only once.
template <class Math>
WCCL_DEVICE void fold_word(Math& math, const Move& move, MoveHead head, u32 source, u32 offset,
                           u64 word) {
  const u32 rounded = head.sources, biased = rounded + 1;
  WCCL_ROLLED
  for (u32 input = source;; input++) {
    const bool scaled = Math::kScales && (head.scaled >> input & 1);
    math.add(word, input == 0 || input == rounded, scaled, scaled ? move.scalars[input] : 0);
    if (input + 1 < rounded) return;
    if (input == rounded) {
      word = Word({move.bias, 0, head.bytes}, head.mode, offset).load_bytes();
      continue;
    }
    const bool divides = input != biased && (head.mode & kDivide);
    // A lone source keeps its bits.
    if (input > 0 || scaled || divides) word = math.finish(divides);
    const u32 late = move.bias != 0 ? head.output : MAX_PORTS;
    WCCL_ROLLED
    for (u32 dest = 0; dest < head.dests; dest++)
      if ((dest == late) == (input == biased)) Word(move.to[dest], head.mode, offset).put(word);
    if (input == biased || move.bias == 0) return;
  }
}

/// A short send or receive, in few instructions. False if the wait for lines was given up.
WCCL_DEVICE bool copy_line_run(const Team& team, End from, End to, Watch watch) {
  constexpr u32 kRows = 8;
  WCCL_ROLLED
  for (u32 base = team.wave * kRows * kWordRow; base < from.bytes;) {
    const u32 at = base + 8 * lane_id();
    u64 words[kRows] = {};
    if (from.flag == 0) {
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (at + row * kWordRow < from.bytes)
          words[row] = load<u64>(from.address + at + row * kWordRow);
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++) {
        if (at + row * kWordRow >= from.bytes) break;
        store_line(to.address + 2 * at + 2 * row * kWordRow, to.flag, u32(words[row]),
                   u32(words[row] >> 32));
      }
    } else {
      Pair lines[kRows] = {};
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (at + row * kWordRow < from.bytes)
          lines[row] = load_shared<Pair>(from.address + 2 * at + 2 * row * kWordRow);
      // Words that have yet to come are stored too, and again once they have.
      u32 missing = 0;
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++) {
        if (at + row * kWordRow >= from.bytes) break;
        missing |= flag_errors(lines[row], from.flag);
        store(to.address + at + row * kWordRow, data_of(lines[row]));
      }
      if (any(missing != 0)) {
        if (!watch.spin()) return false;
        continue;
      }
    }
    base += team.waves * kRows * kWordRow;
  }
  return true;
}

/// Goes through the sources row by row, with several loads in flight. Their headers have come, so
/// lines are on their way. False if the wait for them was given up.
template <class Math>
WCCL_DEVICE bool move_words(const Team& team, const Move& move, MoveHead head, Math math,
                            Watch watch) {
  constexpr u32 kLoads = 8;
  const u32 end = head.mode & kVectors ? 16 : head.bytes, lane = 8 * lane_id();
  u32 source = 0, row = team.wave * kWordRow;
  const auto skip = [&](u32& source, u32& row) __attribute__((always_inline)) {
    const bool wraps = ++source == head.sources;
    source = wraps ? 0 : source;
    row += wraps ? team.waves * kWordRow : 0;
  };
  WCCL_ROLLED
  while (row < end) {
    Pair lines[kLoads] = {};
    u32 flags[kLoads] = {}, next_source = source, next_row = row;
    WCCL_UNROLL
    for (u32 i = 0; i < kLoads; i++) {
      if (next_row >= end) break;
      const Word from(move.from[next_source], head.mode, next_row + lane);
      lines[i] = from.fetch();
      flags[i] = from.flag;
      skip(next_source, next_row);
    }
    bool arrived = true;
    u64 words[kLoads];
    WCCL_UNROLL
    for (u32 i = 0; i < kLoads; i++) {
      arrived &= has_flag(lines[i], flags[i]);
      words[i] = data_of(lines[i]);
    }
    if (!all(arrived)) {
      if (!watch.spin()) return false;
      continue;
    }
    WCCL_ROLLED
    for (u32 i = 0; i < kLoads && row < end; i++) {
      const Word from(move.from[source], head.mode, row + lane);
      const u64 word = from.is_ragged() ? from.load_bytes() : words[0];
      if (!Math::kFolds || !(head.mode & kFold))
        Word(move.to[source], head.mode, row + lane).put(word);
      else if constexpr (Math::kFolds)
        fold_word(math, move, head, source, row + lane, word);
      // Registers cannot be indexed, so the next word moves to the front.
      WCCL_UNROLL
      for (u32 k = 1; k < kLoads; k++) words[k - 1] = words[k];
      skip(source, row);
    }
  }
  return true;
}

} // namespace wccl
