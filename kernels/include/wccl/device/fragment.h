// Products of 16x16 matrices that are spread over the lanes of a wave. Every lane must make each
// call, with the same arguments.
//
//   Fragment<Operand::A, Bf16, 256> a;   a.load(x, 64);
//   Fragment<Operand::B, Bf16, 256> b;   b.load(w, 64, Order::ColumnMajor);
//   Fragment<Operand::C, float, 256> c;  c.add_product(a, b);
//   c.store(y, 16);
#pragma once

#include "block.h"
#include "product.h"

namespace wccl {

/// How a tile lies in memory. Reading it in the other order transposes it.
enum class Order { RowMajor, ColumnMajor };

/// One wave's matrix, in a block of `Threads` threads. It starts as zeros.
///
/// A tile is in shared or global memory, and its `stride` is the number of elements from one row
/// to the next, or from one column. Loads and stores bring no barrier.
template <Operand Role, class T, u32 Threads> class Fragment : detail::WholeWaves<Threads> {
  static constexpr bool kIsFactor = Role != Operand::C;
  static_assert(!kIsFactor || detail::kIsSame<T, F16> || detail::kIsSame<T, Bf16>,
                "wccl: a product's factors are F16 or Bf16");
  static_assert(kIsFactor || detail::kIsSame<T, float>, "wccl: a product's sums are float");

public:
  WCCL_DEVICE void load(const T* tile, u32 stride, Order order = Order::RowMajor) {
    if ((u64(tile) | stride * sizeof(T)) % (detail::kRun * sizeof(T)) == 0)
      load_aligned(tile, stride, order);
    else
      read<1>(tile, stride, order);
  }

  /// Saves `load` its test, for a tile whose rows or columns all start at multiples of 16 bytes.
  WCCL_DEVICE void load_aligned(const T* tile, u32 stride, Order order = Order::RowMajor) {
    if ((Role == Operand::A) == (order == Order::RowMajor))
      read<kIsFactor ? detail::kRun : 1>(tile, stride, order);
    else
      read<1>(tile, stride, order);
  }

  WCCL_DEVICE void store(T* tile, u32 stride, Order order = Order::RowMajor) const {
    WCCL_UNROLL
    for (u32 item = 0; item < kItems; ++item) tile[offset(item, stride, order)] = get(item);
  }

  /// Adds `a` times `b` to these sums.
  template <class Factor>
  WCCL_DEVICE void add_product(const Fragment<Operand::A, Factor, Threads>& a,
                               const Fragment<Operand::B, Factor, Threads>& b) {
    static_assert(!kIsFactor, "wccl: only Operand::C holds sums");
    detail::product<Factor>(words_, a.words_, b.words_);
  }

  /// Calls `visit(row, column, sum)` once for each of the sums, in the lane that holds it. The sum
  /// may be taken by reference and changed.
  template <class Visit> WCCL_DEVICE void for_each(Visit visit) {
    static_assert(!kIsFactor, "wccl: only Operand::C holds sums");
    WCCL_UNROLL
    for (u32 item = 0; item < kItems; ++item) {
      const detail::Cell at = detail::cell<Role>(lane_id(), item);
      T sum = get(item);
      visit(at.row, at.column, sum);
      words_[item] = detail::to_bits(sum);
    }
  }

private:
  template <Operand, class, u32> friend class Fragment;
  static constexpr u32 kItems = detail::kItems<Role>;

  WCCL_DEVICE static u64 offset(u32 item, u64 stride, Order order) {
    const detail::Cell at = detail::cell<Role>(lane_id(), item);
    return order == Order::RowMajor ? at.row * stride + at.column : at.column * stride + at.row;
  }

  WCCL_DEVICE T get(u32 item) const {
    if constexpr (kIsFactor)
      return {u16(words_[item / 2] >> item % 2 * 16)};
    else
      return detail::as_float(words_[item]);
  }

  template <u32 Run> WCCL_DEVICE void read(const T* tile, u32 stride, Order order) {
    constexpr u32 kBytes = Run * sizeof(T), kEach = kBytes < 4 ? 2 : Run;
    WCCL_UNROLL
    for (u32 item = 0; item < kItems; item += kEach) {
      const T* from = tile + offset(item, stride, order);
      u32* to = words_ + item * sizeof(T) / 4;
      if constexpr (kBytes < 4)
        *to = from->bits | u32(tile[offset(item + 1, stride, order)].bits) << 16;
      else
        platform::copy_bytes<kBytes>(to, __builtin_assume_aligned(from, kBytes));
    }
  }

  u32 words_[kItems * sizeof(T) / 4] = {};
};

} // namespace wccl
