// A user's kernels: each wave adds a product of 16x32 and 32x16 to its own sums.

#include <wccl/device.h>

using namespace wccl;

constexpr u32 kThreads = 128, kSpace = 1024;

struct Tile {
  u32 offset, stride;
  Order order;
};

/// Each wave has `kSpace` elements of each array.
struct Args {
  const u16* a;
  const u16* b;
  float* c;
  float* d;
  Tile tiles[4];
};

template <class T> WCCL_DEVICE void multiply(const Args& args, const T* left, const T* right) {
  const auto [ta, tb, tc, td] = args.tiles;
  const u32 own = thread_id() / kWave * kSpace;
  Fragment<Operand::A, T, kThreads> a;
  Fragment<Operand::B, T, kThreads> b;
  Fragment<Operand::C, float, kThreads> c, product;
  c.load(args.c + own + tc.offset, tc.stride, tc.order);
  for (u32 k = 0; k < 32; k += 16) {
    a.load(left + own + ta.offset + k * (ta.order == Order::RowMajor ? 1 : ta.stride), ta.stride,
           ta.order);
    b.load(right + own + tb.offset + k * (tb.order == Order::RowMajor ? tb.stride : 1), tb.stride,
           tb.order);
    c.add_product(a, b);
    product.add_product(a, b);
  }
  c.for_each([](u32 row, u32 column, float& sum) { sum += float(1000 * row + 50 * column); });
  c.store(args.d + own + td.offset, td.stride, td.order);
  product.store(args.c + own + tc.offset, tc.stride, tc.order);
}

template <class T> WCCL_DEVICE void through_shared(const Args& args) {
  constexpr u32 kAll = kThreads / kWave * kSpace;
  WCCL_SHARED T tiles[2 * kAll] __attribute__((aligned(16)));
  for (u32 i = thread_id(); i < kAll; i += kThreads)
    tiles[i] = {args.a[i]}, tiles[kAll + i] = {args.b[i]};
  block_sync();
  multiply(args, tiles, tiles + kAll);
}

WCCL_KERNEL(kThreads) void global_f16(WCCL_ARGS(Args) args) {
  multiply(args, (const F16*)args.a, (const F16*)args.b);
}
WCCL_KERNEL(kThreads) void global_bf16(WCCL_ARGS(Args) args) {
  multiply(args, (const Bf16*)args.a, (const Bf16*)args.b);
}
WCCL_KERNEL(kThreads) void shared_f16(WCCL_ARGS(Args) args) { through_shared<F16>(args); }
WCCL_KERNEL(kThreads) void shared_bf16(WCCL_ARGS(Args) args) { through_shared<Bf16>(args); }
