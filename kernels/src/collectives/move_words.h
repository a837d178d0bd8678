// The general path, 8 bytes a lane: lines, any alignment, any type, and what vectors leave over.
#pragma once

#include "caching.h"
#include "math.h"
#include "move.h"

namespace wccl {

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
    if (flag != 0) return store_line(address, flag, word);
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

template <class Math>
WCCL_DEVICE void fold_word(Math& math, const Move& move, MoveHead head, u32 source, u32 offset,
                           u64 word) {
  u32 halves[2] = {u32(word), u32(word >> 32)};
  const auto load_bias = [&]() WCCL_INLINED {
    const u64 bias = Word({move.bias, 0, head.bytes}, head.mode, offset).load_bytes();
    halves[0] = u32(bias);
    halves[1] = u32(bias >> 32);
  };
  const u32 in_tile = offset + (head.mode & kVectors ? head.bytes & ~15u : 0);
  fold_source(math, move, head, source, in_tile, halves, load_bias, [&](u32 dest) WCCL_INLINED {
    Word(move.to[dest], head.mode, offset).put(join(halves[0], halves[1]));
  });
}

/// Goes through the sources row by row, with several loads in flight. Their headers have come, so
/// lines are on their way. False if the wait for them was given up.
template <class Math>
WCCL_DEVICE bool move_words(Split split, const Move& move, MoveHead head, Math math, Watch watch) {
  // As many bytes in flight in a wave of either width.
  constexpr u32 kLoads = 256 / kWave;
  const u32 end = head.mode & kVectors ? 16 : head.bytes, lane = 8 * lane_id();
  const u32 stride = split.waves * kWordRow;
  Cursor cursor{0, split.wave * kWordRow};
  WCCL_ROLLED
  while (cursor.offset < end) {
    Pair lines[kLoads] = {};
    u32 flags[kLoads] = {};
    Cursor ahead = cursor;
    WCCL_UNROLL
    for (u32 i = 0; i < kLoads; i++) {
      if (ahead.offset >= end) break;
      const Word from(move.from[ahead.source], head.mode, ahead.offset + lane);
      lines[i] = from.fetch();
      flags[i] = from.flag;
      ahead.advance(head, stride);
    }
    await_loads();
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
    for (u32 i = 0; i < kLoads && cursor.offset < end; i++) {
      const u32 source = cursor.source, row = cursor.offset;
      const Word from(move.from[source], head.mode, row + lane);
      const u64 word = from.is_ragged() ? from.load_bytes() : words[0];
      if (!Math::kFolds || !(head.mode & kFold))
        Word(move.to[source], head.mode, row + lane).put(word);
      else if constexpr (Math::kFolds)
        fold_word(math, move, head, source, row + lane, word);
      // Registers cannot be indexed, so the next word moves to the front.
      WCCL_UNROLL
      for (u32 k = 1; k < kLoads; k++) words[k - 1] = words[k];
      cursor.advance(head, stride);
    }
  }
  return true;
}

} // namespace wccl
