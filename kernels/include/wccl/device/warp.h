// Reduce and scan across the lanes of a wave. Every lane must make the call.
//
// `op` gets the value of the lower lanes first, so it need only be associative. `team`, a power of
// two, cuts the wave into runs of that many lanes which are each treated alone.
#pragma once

#include "../number/operators.h"

namespace wccl {

/// Gives every lane the fold of its team's values.
template <class T, class Op = Sum>
WCCL_DEVICE T warp_reduce(T value, Op op = {}, u32 team = kWave) {
  WCCL_UNROLL
  for (u32 distance = 1; distance < kWave; distance *= 2) {
    if (distance >= team) continue;
    const T other = shuffle_xor(value, distance);
    const bool is_upper = lane_id() & distance;
    value = op(is_upper ? other : value, is_upper ? value : other);
  }
  return value;
}

/// Gives each lane the fold of its team's values up to its own.
template <class T, class Op = Sum>
WCCL_DEVICE T warp_inclusive_scan(T value, Op op = {}, u32 team = kWave) {
  WCCL_UNROLL
  for (u32 distance = 1; distance < kWave; distance *= 2) {
    const T lower = shuffle_up(value, distance);
    if ((lane_id() & (team - 1)) >= distance) value = op(lower, value);
  }
  return value;
}

/// Gives each lane the fold of its team's values before its own; the first, `Op::identity<T>()`.
template <class T, class Op = Sum>
WCCL_DEVICE T warp_exclusive_scan(T value, Op op = {}, u32 team = kWave) {
  const T lower = shuffle_up(warp_inclusive_scan(value, op, team), 1);
  return lane_id() & (team - 1) ? lower : Op::template identity<T>();
}

} // namespace wccl
