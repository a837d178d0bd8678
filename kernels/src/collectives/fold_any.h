// Folds aligned plain memory of every type, with every operator.
#pragma once

#include "move_vectors.h"

namespace wccl {

/// The loads are unrolled, and the code that folds them is not.
template <class T>
WCCL_DEVICE void fold_typed_vectors(const Task& task, Number<T> number, Split split,
                                    const Move& move, MoveHead head, Caching caching) {
  // As many as fit in the registers.
  constexpr u32 kLoads = kWave == 32 ? 8 : sizeof(T) == 1 ? 2 : 4;
  constexpr u32 kRows = sizeof(T) == 1 ? 1 : kLoads / (sizeof(T) == 2 ? 4 : 2);
  constexpr u32 kPieces = kLoads / kRows, kHalves = 4 * kRows, kPiece = kRows * kVectorRow;
  struct Piece {
    u32 halves[kHalves];
  };
  const auto load_piece = [&](u64 from, u32 offset) WCCL_INLINED {
    Pair rows[kRows];
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++)
      rows[row] = load_hinted_if(offset + row * kVectorRow + 16 <= head.bytes,
                                 from + offset + row * kVectorRow, caching.read);
    return bit_cast<Piece>(rows);
  };
  TypedMath<T, kHalves> math{task, number};
  Cursor cursor{0, split.wave * kPiece};
  const u32 lane = 16 * lane_id(), stride = split.waves * kPiece;
  WCCL_ROLLED
  while (cursor.offset < head.bytes) {
    Piece pieces[kPieces];
    Cursor ahead = cursor;
    WCCL_UNROLL
    for (Piece& piece : pieces) {
      piece = load_piece(move.from[ahead.source].address, ahead.offset + lane);
      ahead.advance(head, stride);
    }
    await_loads();
    WCCL_ROLLED
    for (u32 i = 0; i < kPieces && cursor.offset < head.bytes; i++) {
      const u32 offset = cursor.offset + lane;
      const auto put = [&](u32 dest) WCCL_INLINED {
        const u32* halves = pieces[0].halves;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++, halves += 4)
          if (offset + row * kVectorRow + 16 <= head.bytes)
            store_hinted(move.to[dest].address + offset + row * kVectorRow,
                         {join(halves[0], halves[1]), join(halves[2], halves[3])},
                         caching.written(head, dest));
      };
      fold_source(
          math, move, head, cursor.source, offset, pieces[0].halves,
          [&]() WCCL_INLINED {
            pieces[0] = load_piece(move.bias, offset);
            await_loads();
          },
          put);
      // Registers cannot be indexed, so the next piece moves to the front.
      WCCL_UNROLL
      for (u32 k = 1; k < kPieces; k++) pieces[k - 1] = pieces[k];
      cursor.advance(head, stride);
    }
  }
}

WCCL_DEVICE void fold_any_vectors(const Task& task, Split split, const Move& move, MoveHead head,
                                  Caching caching) {
  with_number(type_of(task), [&](auto number) WCCL_INLINED {
    fold_typed_vectors(task, number, split, move, head, caching);
  });
}

} // namespace wccl
