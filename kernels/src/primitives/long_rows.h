// The forward cumsum of long rows of f32.
//
// There every tile waits for the slowest before it, and memory idles for a moment each time the
// resident tiles are done. So these tiles are twice the size, half of each in registers, and go
// from there straight back to memory.
#pragma once

#include "cumsum.h"

namespace wccl::primitives {

/// One thread's vectors of a long tile. A wave has a run of the row, and its lanes alternate.
struct Stripe {
  static constexpr u32 kVectors = 2 * kShare, kApart = 16 * kWave;
  u64 input, output;
  /// Bytes from this thread's first vector to the end of the tile's part of the row.
  i32 left;
  bool is_whole;

  WCCL_DEVICE Stripe(const CumsumLaunch& launch, const Window& window) {
    const u32 own = thread_id() / kWave * kVectors * kApart + 16 * lane_id();
    input = Area(window, launch.tiling.input, launch.tiling.pitch).start + own;
    output = Area(window, launch.output, launch.output_pitch).start + own;
    left = i32(window.row_bytes - own);
    is_whole = window.row_bytes == 2 * kTileBytes && (input | output) % 16 == 0;
  }

  WCCL_DEVICE bool has(u32 index, u32 word) const { return i32(index * kApart + 4 * word) < left; }

  WCCL_DEVICE Vector read_words(u32 index) const {
    Vector vector{};
    WCCL_UNROLL
    for (u32 word = 0; word < 4; ++word)
      if (has(index, word)) vector.words[word] = load<u32>(input + index * kApart + 4 * word);
    return vector;
  }

  WCCL_DEVICE void write(u32 index, Vector vector) const {
    if (is_whole) return store_once(output + index * kApart, vector);
    WCCL_UNROLL
    for (u32 word = 0; word < 4; ++word)
      if (has(index, word)) store(output + index * kApart + 4 * word, vector.words[word]);
  }
};

WCCL_DEVICE float total_of(Vector vector) {
  float values[4];
  unpack(Number<float>{}, vector.words, values);
  return values[0] + values[1] + values[2] + values[3];
}

/// The running sums of a vector from each lane. `before` moves past all of them.
WCCL_DEVICE Vector scan_wave(Vector vector, float& before, bool exclusive) {
  const float upto = warp_inclusive_scan(total_of(vector)), lower = shuffle_up(upto, 1);
  float values[4], sum = lane_id() ? before + lower : before;
  before += shuffle(upto, kWave - 1);
  unpack(Number<float>{}, vector.words, values);
  WCCL_UNROLL
  for (float& value : values) value = advance(sum, value, exclusive);
  pack(Number<float>{}, values, vector.words);
  return vector;
}

WCCL_DEVICE void cumsum_long_rows(const CumsumLaunch& launch) {
  WCCL_SHARED Vector parked[kShare][kThreads];
  WCCL_SHARED u64 answers[kRowSeats];
  const auto late = [&](u32 index) -> Vector& { return parked[index][thread_id()]; };
  Vector early[kShare];

  const Place place = take_ticket<2 * kTileBytes>(launch);
  const Stripe stripe(launch, window_at(launch, place));
  if (stripe.is_whole) {
    WCCL_UNROLL
    for (u32 index = 0; index < kShare; ++index)
      start_copy(late(index), stripe.input + (kShare + index) * Stripe::kApart);
    WCCL_UNROLL
    for (u32 index = 0; index < kShare; ++index)
      early[index] = load_once(stripe.input + index * Stripe::kApart);
  } else {
    const auto park = [&](u32 first) {
#pragma unroll 1
      for (u32 index = 0; index < kShare; ++index) late(index) = stripe.read_words(first + index);
    };
    park(0);
    WCCL_UNROLL
    for (u32 index = 0; index < kShare; ++index) early[index] = late(index);
    park(kShare);
  }

  float own = 0;
  WCCL_UNROLL
  for (const Vector& vector : early) own += total_of(vector);
  finish_copies();
#pragma unroll 2
  for (u32 index = 0; index < kShare; ++index) own += total_of(late(index));
  const Scanned<float> scanned = BlockScan<float, kThreads>::scan(own);
  float before = look_back<LaneEach>(launch, place, row_role(), scanned.total, answers);
  before += shuffle(scanned.exclusive, 0);

  WCCL_UNROLL
  for (u32 index = 0; index < kShare; ++index)
    stripe.write(index, scan_wave(early[index], before, launch.exclusive));
#pragma unroll 4
  for (u32 index = 0; index < kShare; ++index)
    stripe.write(kShare + index, scan_wave(late(index), before, launch.exclusive));
}

} // namespace wccl::primitives
