// A short call's rows travel as lines, which need no fence. Its cells have one token.
#pragma once

#include "../collectives/ragged.h"
#include "job.h"

namespace wccl {

/// A lane's words of a piece.
struct Words {
  static constexpr u32 kCount = RUN_BYTES / 2 / kWordRow;
  u64 of[kCount];

  WCCL_DEVICE static u32 offset(u32 word) { return 8 * lane_id() + word * kWordRow; }
};

/// Where those words lie in the rank's inputs, or in its outputs.
class Spots {
  u64 starts[Words::kCount] = {};
  u32 strides[Words::kCount] = {}, lengths[Words::kCount] = {};
  u32 places = 0;

  WCCL_DEVICE u64 address(u32 row, u32 word) const {
    return starts[word] + u64(row) * strides[word];
  }

public:
  WCCL_DEVICE Spots(const Routed& work, Piece piece, u64 Field::* buffer) {
    WCCL_ROLLED
    for (const Field& field : work.fields) {
      if (field.start >= piece.start + piece.bytes) break;
      places |= u32(field.*buffer) | field.bytes;
      WCCL_UNROLL
      for (u32 word = 0; word < Words::kCount; word++) {
        const u32 at = piece.start + Words::offset(word) - field.start;
        const bool is_here = at < field.bytes && Words::offset(word) < piece.bytes;
        starts[word] = is_here ? field.*buffer + at : starts[word];
        strides[word] = is_here ? field.bytes : strides[word];
        lengths[word] = is_here ? lesser(field.bytes - at, 8u) : lengths[word];
      }
    }
  }

  WCCL_DEVICE bool is_ragged() const { return places % 8 != 0; }

  WCCL_DEVICE Words load_whole(bool wanted, u32 row) const {
    Words words;
    WCCL_UNROLL
    for (u32 word = 0; word < Words::kCount; word++)
      words.of[word] = load_if<u64>(wanted && lengths[word] != 0, address(row, word));
    return words;
  }

  WCCL_DEVICE Words load_row(bool wanted, u32 row) const {
    if (__builtin_expect(!is_ragged() || !wanted, 1)) return load_whole(wanted, row);
    Words words{};
    WCCL_UNROLL
    for (u32 word = 0; word < Words::kCount; word++) {
      WCCL_ROLLED
      for (u32 left = lengths[word]; left > 0; left--)
        words.of[word] = words.of[word] << 8 | load<u8>(address(row, word) + left - 1);
    }
    return words;
  }

  WCCL_DEVICE void store_row(u32 row, const Words& words) const {
    const auto put = [&]<bool Ragged>() WCCL_INLINED {
      WCCL_UNROLL
      for (u32 word = 0; word < Words::kCount; word++)
        store_vector<Ragged, u64>(address(row, word), {words.of[word], 0}, lengths[word]);
    };
    __builtin_expect(is_ragged(), 0) ? put.template operator()<true>()
                                     : put.template operator()<false>();
    wave_sync();
  }
};

/// Into the outgoing slot of this lane's peer.
WCCL_DEVICE void put_lines(const RoutedJob& job, u32 lane, const Words& words) {
  const End ours = job.exchange.outgoing(0);
  const u64 slot = broadcast(ours.address, lane);
  const u32 flag = broadcast(ours.flag, lane);
  WCCL_UNROLL
  for (u32 word = 0; word < Words::kCount; word++)
    if (Words::offset(word) < job.piece.bytes)
      store_line(slot + 2 * Words::offset(word), flag, words.of[word]);
}

/// Gives `take` each of these lanes and its row, in order. False after a failure.
template <class Take>
WCCL_DEVICE bool take_lines(RoutedJob& job, LaneMask lanes, const Words& own, Take take) {
  constexpr u32 kRows = 2;
  const End ours = job.exchange.incoming(0);
  const LaneMask own_lane = LaneMask(1) << job.work.own;
  Words held[kRows] = {};
  u32 holding = 0;
  WCCL_ROLLED
  for (; lanes != 0; lanes &= lanes - 1) {
    const u32 lane = lowest_lane(lanes);
    if (lane != job.work.own && holding == 0) {
      u32 lacking;
      const auto fetch = [&]() WCCL_INLINED {
        Pair lines[kRows][Words::kCount];
        u32 flags[kRows];
        LaneMask left = lanes & ~own_lane;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++, left &= left - 1) {
          // Looking at a line twice does no harm, and takes no branch.
          const u32 peer = left != 0 ? lowest_lane(left) : lane;
          const u64 slot = broadcast(ours.address, peer);
          flags[row] = broadcast(ours.flag, peer);
          WCCL_UNROLL
          for (u32 word = 0; word < Words::kCount; word++)
            lines[row][word] =
                load_shared<Pair>(slot + 2 * lesser(Words::offset(word), job.piece.bytes - 8));
        }
        await_loads();
        lacking = 0;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++) {
          WCCL_UNROLL
          for (u32 word = 0; word < Words::kCount; word++) {
            lacking |= flag_errors(lines[row][word], flags[row]);
            held[row].of[word] = data_of(lines[row][word]);
          }
        }
      };
      WCCL_ROLLED
      while (fetch(), any(lacking != 0))
        if (!job.watch.spin()) return false;
      holding = kRows;
    }
    Words words = own;
    if (lane != job.work.own) {
      // Registers cannot be indexed, so the next row moves to the front.
      words = held[0], holding--;
      WCCL_UNROLL
      for (u32 row = 1; row < kRows; row++) held[row - 1] = held[row];
    }
    take(lane, words);
  }
  return true;
}

} // namespace wccl
