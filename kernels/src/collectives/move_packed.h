// Sums whose slots are packed, as `Fold::run_packed` in the core.
#pragma once

#include "math.h"
#include "packing.h"
#include "ragged.h"

namespace wccl {

/// A lane's run in one of the rank's own buffers, of f16, bf16 or f32.
class OwnRun {
  const u32 type, shift, start, end;

  WCCL_DEVICE u32 bytes_at(u32 at) const { return lesser(end - lesser(at, end), 16u); }

public:
  WCCL_DEVICE OwnRun(const Task& task, u32 first, u32 tile_bytes)
      : type(type_of(task)), shift(task.element_shift), start(first << shift), end(tile_bytes) {}

  WCCL_DEVICE void read(u64 buffer, Run& values) const {
    Pair vectors[4] = {};
    WCCL_UNROLL
    for (u32 index = 0, at = start; index < 4; index++, at += 16)
      if (index < 2 || shift == 2) vectors[index] = load_vector<true>(buffer + at, bytes_at(at));
    await_loads();
    with_hot_number(type, [&](auto number) WCCL_INLINED {
      u32 words[4 * sizeof(typename decltype(number)::Element)];
      platform::copy_bytes<sizeof words>(words, vectors);
      unpack(number, words, values);
    });
  }

  /// Uses up the values. A `bias` that is not 0 is added once they are rounded.
  WCCL_DEVICE void write(u64 buffer, u64 bias, Run& values) const {
    WCCL_ROLLED
    for (u32 done = 0; done < kRun << shift; done += 16) {
      const u32 at = start + done;
      Pair vector{};
      if (bias != 0) vector = load_vector<true>(bias + at, bytes_at(at));
      with_hot_number(type, [&](auto number) WCCL_INLINED {
        using T = typename decltype(number)::Element;
        u32 words[4];
        pack(number, values, words);
        const Pair rounded = bit_cast<Pair>(words);
        vector = bias != 0 ? PlainSum<T>::of(rounded, vector) : rounded;
        // Registers cannot be indexed, so the next values move to the front.
        WCCL_UNROLL
        for (u32 i = 16 / sizeof(T); i < kRun; i++) values[i - 16 / sizeof(T)] = values[i];
      });
      store_vector<true>(buffer + at, vector, bytes_at(at));
      wave_sync();
    }
  }
};

WCCL_DEVICE void move_packed(const Task& task, Split split, const Move& move, MoveHead head) {
  // A slot may lie across PCIe, so the loads of several are in flight, if registers allow.
#if defined(__gfx942__) || defined(__gfx950__)
  constexpr u32 kLoads = 1;
#else
  constexpr u32 kLoads = kWave == 32 ? 4 : 2;
#endif
  constexpr u32 kRow = kRun * kWave;
  const Packing packing(head.mode & kInt4 ? Wire::Int4 : Wire::Int8);
  const u32 count = head.bytes >> task.element_shift, stride = split.waves * kRow;
  const auto has_block = [&](u32 first) WCCL_INLINED { return (first & -PACKED_BLOCK) < count; };
  const bool sends = head.dests > 1 || (head.dests == 1 && move.to[0].flag == kPackedEnd);
  Run sums = {};
  Cursor cursor{0, split.wave * kRow};
  WCCL_ROLLED
  while (cursor.offset < count) {
    Packed fetched[kLoads];
    Cursor ahead = cursor;
    WCCL_UNROLL
    for (Packed& packed : fetched) {
      const End from = move.from[ahead.source];
      const u32 first = ahead.offset + kRun * lane_id();
      packed = packing.fetch(from.flag == kPackedEnd && has_block(first), from.address, first);
      if (from.flag != kPackedEnd && first < count)
        prefetch(from.address + (first << task.element_shift));
      ahead.advance(head, stride);
    }
    await_loads();
    WCCL_ROLLED
    for (u32 i = 0; i < kLoads && cursor.offset < count; i++, cursor.advance(head, stride)) {
      const u32 first = cursor.offset + kRun * lane_id();
      const OwnRun own(task, first, head.bytes);
      const End from = move.from[cursor.source];
      const bool is_last = cursor.source + 1 == head.sources;
      Packed packed = Packing::picked(fetched[0]);
      // Registers cannot be indexed, so the next run moves to the front.
      WCCL_UNROLL
      for (u32 k = 1; k < kLoads; k++) fetched[k - 1] = fetched[k];
      Run values = {};
      bool encodes = from.flag != kPackedEnd, restarts = cursor.source == 0;
      if (encodes) own.read(from.address, values);
      // A sum that is passed on takes a second turn, so that the code is here only once.
      WCCL_ROLLED
      for (bool again = is_last && sends && !restarts;; again = false, encodes = restarts = true) {
        if (encodes) packed = packing.encode(values);
        if (head.sources == 1 && head.dests == 1 && sends) break;
        WCCL_UNROLL
        for (float& sum : sums) sum = restarts ? -0.f : sum;
        packing.decode(packed, sums);
        if (!again) break;
        platform::copy_bytes<sizeof values>(values, sums);
      }
      WCCL_ROLLED
      for (u32 dest = 0; is_last && dest < head.dests; dest++) {
        const End to = move.to[dest];
        if (to.flag == kPackedEnd)
          packing.put(has_block(first), to.address, first, packed);
        else
          own.write(to.address, move.bias, sums);
      }
    }
  }
}

} // namespace wccl
