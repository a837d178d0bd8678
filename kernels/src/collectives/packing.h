// Blocks of values as small integers. `wccl_core::packing` explains them, and gives the same bits.
#pragma once

#include "team.h"
#include <wccl/number.h>

namespace wccl {

/// A lane has half of a block.
constexpr u32 kRun = PACKED_BLOCK / 2;
using Run = float[kRun];

/// A run as it lies in a slot. Four-bit codes take only the first half.
struct Packed {
  Pair codes;
  u32 scale;
};

/// One of the two packed forms. Every method that encodes is for the whole wave.
class Packing {
  static constexpr u32 kScaleShift = 15, kNormalScale = 256, kInfinite = 0x7F800000;
  static constexpr u64 kLowHalves = 0x0F0F0F0F0F0F0F0F;
  static constexpr float kBoost = 0x1p64f, kRounder = 3 << 22;

  /// Whether codes have four bits.
  const bool is_short;

  WCCL_DEVICE static float top_of(u32 scale) {
    return bit_cast<float>(scale < kNormalScale ? 1u << scale % 32 : scale << kScaleShift);
  }
  WCCL_DEVICE static u32 magnitude(float value) { return bit_cast<u32>(value) & ~(1u << 31); }
  WCCL_DEVICE int not_finite() const { return is_short ? -8 : -128; }

  WCCL_DEVICE u64 group(u64 slot, u32 first) const { return slot + bytes(first & -PACKED_GROUP); }
  /// Of the word that the scale shares with its neighbour's.
  WCCL_DEVICE u64 scale_at(u64 slot, u32 first) const {
    return group(slot, first) + first % PACKED_GROUP / (2 * PACKED_BLOCK) * 4;
  }
  WCCL_DEVICE u64 codes_at(u64 slot, u32 first) const {
    return group(slot, first) + (GROUP_SCALE_BYTES + (first % PACKED_GROUP >> is_short));
  }

public:
  WCCL_DEVICE explicit Packing(Wire wire) : is_short(wire == Wire::Int4) {}

  WCCL_DEVICE u32 bytes(u32 elements) const {
    return (elements + PACKED_GROUP - 1) / PACKED_GROUP * GROUP_SCALE_BYTES +
           (((elements + PACKED_BLOCK - 1) & -PACKED_BLOCK) >> is_short);
  }

  /// Starts to load the run that begins at element `first`. Its scale is yet to be `picked`.
  WCCL_DEVICE Packed fetch(bool wanted, u64 slot, u32 first) const {
    Packed packed{};
    if (wanted && is_short) packed.codes.first = load<u64>(codes_at(slot, first));
    if (wanted && !is_short) packed.codes = load<Pair>(codes_at(slot, first));
    if (wanted) packed.scale = load<u32>(scale_at(slot, first));
    return packed;
  }
  WCCL_DEVICE static Packed picked(Packed fetched) {
    return {fetched.codes, lane_id() & 2 ? fetched.scale >> 16 : fetched.scale & 0xFFFF};
  }

  WCCL_DEVICE void put(bool wanted, u64 slot, u32 first, Packed packed) const {
    const u32 scales = packed.scale | shuffle_xor(packed.scale, 2) << 16;
    if (wanted && lane_id() % 4 == 0) store(scale_at(slot, first), scales);
    if (wanted && is_short) store(codes_at(slot, first), packed.codes.first);
    if (wanted && !is_short) store(codes_at(slot, first), packed.codes);
    wave_sync();
  }

  WCCL_DEVICE Packed encode(const Run& values) const {
    u32 largest = 0;
    WCCL_UNROLL
    for (float value : values)
      largest = Max{}(largest, magnitude(value) < kInfinite ? magnitude(value) : 0);
    largest = Max{}(largest, shuffle_xor(largest, 1));
    u32 scale = largest >> kScaleShift;
    if (scale < kNormalScale) scale = 31 - __builtin_clz(2 * largest + 1);
    const float top = top_of(scale), boost = top < 1 / kBoost ? kBoost : 1;
    const float inverse = (is_short ? 7.f : 127.f) / Prod{}(top, boost);
    u32 words[4] = {};
    WCCL_UNROLL
    for (u32 i = 0; i < kRun; i++) {
      const u32 rounded = bit_cast<u32>(Prod{}(Prod{}(values[i], boost), inverse) + kRounder);
      const u8 code = magnitude(values[i]) < kInfinite ? rounded : not_finite();
      words[i / 4] |= u32(code) << i % 4 * 8;
    }
    Pair codes = bit_cast<Pair>(words);
    if (is_short) codes.first = (codes.first & kLowHalves) | (codes.second & kLowHalves) << 4;
    return {codes, scale};
  }

  /// Adds the values to `sums`.
  WCCL_DEVICE void decode(Packed packed, Run& sums) const {
    // A short code moves to the high half of its byte, and so counts 16 times.
    const u64 halves = packed.codes.first;
    if (is_short) packed.codes = {halves << 4 & ~kLowHalves, halves & ~kLowHalves};
    const float top = top_of(packed.scale), part = is_short ? 1.f / 7 / 16 : 1.f / 127;
    u32 words[4];
    platform::copy_bytes<16>(words, &packed.codes);
    WCCL_UNROLL
    for (u32 i = 0; i < kRun; i++) {
      const int code = i8(words[i / 4] >> i % 4 * 8);
      sums[i] += code == -128 ? detail::quiet_nan<float>() : Prod{}(Prod{}(float(code), part), top);
    }
  }
};

} // namespace wccl
