// Reduce and scan across a block of exactly `Threads` threads. Every thread must make the call.
//
// Each call brings its own shared memory and barriers, so calls may follow each other freely.
// `team` is the whole block, or a power of two that divides it into runs which are treated alone.
#pragma once

#include "warp.h"

namespace wccl {
namespace detail {

/// Refuses a block whose lanes would shuffle with lanes that do not exist.
template <u32 Threads> struct WholeWaves {
  static_assert(Threads >= kWave,
                "wccl: the block has fewer threads than a wavefront of this target");
  static_assert(Threads < kWave || Threads % kWave == 0,
                "wccl: the block ends in a partial wavefront on this target");
  static_assert(Threads <= 1024, "wccl: a block has at most 1024 threads");
  static constexpr u32 kWaves = Threads < kWave ? 1 : Threads / kWave;
};

template <class T> struct WaveFolds {
  /// Of the team's waves before this one. It means nothing in the first wave.
  T before;
  T all;
  bool is_first;
};

/// Folds, in order, the values that the last lanes of this team's waves hold.
template <class T, u32 Threads, class Op>
WCCL_DEVICE WaveFolds<T> fold_waves(T value, Op op, u32 team) {
  // Bytes, because shared memory cannot hold a type that has a constructor.
  struct alignas(T) Slot {
    u8 bytes[sizeof(T)];
  };
  WCCL_SHARED Slot totals[WholeWaves<Threads>::kWaves];
  const u32 wave = thread_id() / kWave, waves = team / kWave;
  const u32 first = team == Threads ? 0 : wave & ~(waves - 1);
  if (lane_id() == kWave - 1) totals[wave] = bit_cast<Slot>(value);
  block_sync();
  T all = bit_cast<T>(totals[first]), before = all;
#pragma unroll 1
  for (u32 later = 1; later < waves; ++later) {
    if (first + later == wave) before = all;
    all = op(all, bit_cast<T>(totals[first + later]));
  }
  block_sync();
  return {before, all, wave == first};
}

} // namespace detail

template <class T, u32 Threads> struct BlockReduce : detail::WholeWaves<Threads> {
  /// Gives every thread the fold of its team's values.
  template <class Op = Sum> WCCL_DEVICE static T reduce(T value, Op op = {}, u32 team = Threads) {
    value = warp_reduce(value, op, team < kWave ? team : kWave);
    return team > kWave ? detail::fold_waves<T, Threads>(value, op, team).all : value;
  }
};

/// What one thread gets from a scan.
template <class T> struct Scanned {
  T exclusive, inclusive, total;
};

template <class T, u32 Threads> struct BlockScan : detail::WholeWaves<Threads> {
  /// Gives each thread the fold of its team's values up to its own.
  template <class Op = Sum>
  WCCL_DEVICE static T inclusive(T value, Op op = {}, u32 team = Threads) {
    return scan_from(value, value, op, team).inclusive;
  }

  /// Gives each thread the fold of its team's values before its own; the first,
  /// `Op::identity<T>()`.
  template <class Op = Sum>
  WCCL_DEVICE static T exclusive(T value, Op op = {}, u32 team = Threads) {
    return scan(value, op, team).exclusive;
  }

  /// Both scans and the team's total, for the price of one.
  template <class Op = Sum>
  WCCL_DEVICE static Scanned<T> scan(T value, Op op = {}, u32 team = Threads) {
    return scan_from(Op::template identity<T>(), value, op, team);
  }

private:
  template <class Op> WCCL_DEVICE static Scanned<T> scan_from(T nothing, T value, Op op, u32 team) {
    const u32 lanes = team < kWave ? team : kWave;
    const bool is_first_lane = (lane_id() & (lanes - 1)) == 0;
    const T inclusive = warp_inclusive_scan(value, op, lanes), lower = shuffle_up(inclusive, 1);
    const T exclusive = is_first_lane ? nothing : lower;
    if (team <= kWave) return {exclusive, inclusive, shuffle(inclusive, lane_id() | (lanes - 1))};
    const auto waves = detail::fold_waves<T, Threads>(inclusive, op, team);
    if (waves.is_first) return {exclusive, inclusive, waves.all};
    return {is_first_lane ? waves.before : op(waves.before, lower), op(waves.before, inclusive),
            waves.all};
  }
};

} // namespace wccl
