// The fast path: aligned plain memory, 16 bytes a lane, with up to 16 loads in flight in each.
#pragma once

#include "caching.h"
#include "math.h"
#include "move.h"

namespace wccl {

/// As many bytes in flight in a wave of either width. More would spill on gfx906.
constexpr u32 kVectorLoads = 512 / kWave;

/// Buffers stream through the cache, so that slots stay in it until their reader comes.
struct Caching {
  CacheHint read = cache_hint(Reuse::Never), output = read, slot = cache_hint(Reuse::Normal);

  WCCL_DEVICE CacheHint written(MoveHead head, u32 dest) const {
    return head.mode & kToSlots && dest != head.output ? slot : output;
  }
};

/// Copies each source to its destination. The loads of several run side by side, since one
/// peer's tile alone may be too short to hide the latency.
WCCL_DEVICE void copy_vectors(Split split, const Move& move, MoveHead head, u32 unroll,
                              Caching caching) {
  constexpr u32 kRows = 4, kPieces = 4, kPiece = kRows * kVectorRow;
  Cursor cursor{0, split.wave * kPiece + 16 * lane_id()};
  WCCL_ROLLED
  while (cursor.offset < head.bytes) {
    Pair values[kPieces][kRows] = {};
    Cursor ahead = cursor;
    WCCL_UNROLL
    for (u32 piece = 0; piece < kPieces; piece++) {
      if (piece >= unroll) break;
      const End from = move.from[ahead.source];
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (ahead.offset + row * kVectorRow + 16 <= from.bytes)
          values[piece][row] =
              load_hinted(from.address + ahead.offset + row * kVectorRow, caching.read);
      ahead.advance(head, split.waves * kPiece);
    }
    await_loads();
    WCCL_UNROLL
    for (u32 piece = 0; piece < kPieces; piece++) {
      if (piece >= unroll) break;
      const End to = move.to[cursor.source];
      const CacheHint hint = caching.written(head, cursor.source);
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (cursor.offset + row * kVectorRow + 16 <= to.bytes)
          store_hinted(to.address + cursor.offset + row * kVectorRow, values[piece][row], hint);
      cursor.advance(head, split.waves * kPiece);
    }
  }
}

/// How the waves split a fold of up to `Inputs` inputs. Some may be in the quick attempt and others
/// not, so both go by this.
template <u32 Inputs> struct Spans {
  /// Of each input, as the registers hold them.
  static constexpr u32 kRows = Inputs < kVectorLoads ? kVectorLoads / Inputs : 1;
  u32 bytes, first, stride;

  WCCL_DEVICE Spans(Split split, u32 unroll)
      : bytes((kRows * unroll + 3) / 4 * kVectorRow), first(split.wave * bytes),
        stride(split.waves * bytes) {}
};

/// The sum of one row of the first `count` inputs.
template <class Sum, u32 Inputs, u32 Rows>
WCCL_DEVICE Pair sum_row(const Pair (&values)[Inputs][Rows], u32 row, u32 count) {
  Sum low, high;
  WCCL_UNROLL
  for (u32 input = 0; input < Inputs; input++) {
    if (input > 0 && input >= count) break;
    low.add(values[input][row].first, input == 0);
    high.add(values[input][row].second, input == 0);
  }
  return {low.finish(), high.finish()};
}

/// Folds up to `Inputs` sources, the bias counting as the last.
template <class Math, u32 Inputs>
WCCL_DEVICE void fold_vectors_of(Split split, const Move& move, MoveHead head, u32 unroll,
                                 Caching caching) {
  constexpr u32 kRows = Spans<Inputs>::kRows;
  const Spans<Inputs> spans(split, unroll);
  const u64 bias = move.bias;
  WCCL_ROLLED
  for (u32 start = spans.first; start < head.bytes; start += spans.stride) {
    const u32 offset = start + 16 * lane_id(), end = lesser(head.bytes, start + spans.bytes);
    const auto has = [&](u32 row) WCCL_INLINED { return offset + row * kVectorRow + 16 <= end; };
    Pair values[Inputs][kRows] = {};
    WCCL_UNROLL
    for (u32 input = 0; input < Inputs; input++) {
      const bool is_bias = input == Inputs - 1 && bias != 0;
      if (input >= head.sources && !is_bias) continue;
      const u64 from = (is_bias ? bias : move.from[input].address) + offset;
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        values[input][row] = load_hinted_if(has(row), from + row * kVectorRow, caching.read);
    }
    await_loads();
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++) {
      if (!has(row)) break;
      values[0][row] = sum_row<Math>(values, row, head.sources);
    }
    WCCL_ROLLED
    for (u32 dest = 0; dest < head.dests; dest++) {
      const u64 to = move.to[dest].address + offset;
      const CacheHint hint = caching.written(head, dest);
      if (bias != 0 && dest == head.output) continue;
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (has(row)) store_hinted(to + row * kVectorRow, values[0][row], hint);
    }
    if (bias == 0) continue;
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++) {
      if (!has(row)) break;
      const Pair rounded = values[0][row], added = values[Inputs - 1][row];
      store(move.to[head.output].address + offset + row * kVectorRow,
            Pair{through_epilogue<Math>(rounded.first, added.first),
                 through_epilogue<Math>(rounded.second, added.second)});
    }
  }
}

template <class Math>
WCCL_DEVICE void fold_vectors(Split split, const Move& move, MoveHead head, u32 unroll,
                              Caching caching) {
  const u32 inputs = head.sources + (move.bias != 0);
  if (inputs <= 2) return fold_vectors_of<Math, 2>(split, move, head, unroll, caching);
  if (inputs <= 4) return fold_vectors_of<Math, 4>(split, move, head, unroll, caching);
  if (inputs <= 8) return fold_vectors_of<Math, 8>(split, move, head, unroll, caching);
  fold_vectors_of<Math, 16>(split, move, head, unroll, caching);
}

} // namespace wccl
