// What `wccl perf` runs on the device: making and checking its data, and a load to run beside.
// cli/src/perf/pattern.rs explains the data, and does the same for host memory.
#include <wccl/number.h>

using namespace wccl;

namespace {

enum Action : u32 { kFill, kSpoil, kCheck };
enum OperatorCode : u32 { kProd = 1, kAvg = 4, kPreMulSum = 5 };
constexpr u32 kNoBias = ~0u;

} // namespace

struct Pattern {
  u64 address, count, source_offset, seed;
  u64 wrong; // a u32 counter
  u32 action, data_type, operator_code, ranks;
  u32 first_source, sources, bias_source;
  u32 limit, stride;
  float tolerance;
};
static_assert(sizeof(Pattern) == 80);

namespace {

WCCL_DEVICE u64 random_bits(u64 seed, u32 source, u64 index) {
  u64 bits = (seed + (u64(source) << 44) + index) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 32) * 0xd6e8feb86659fd93;
  return bits ^ bits >> 32;
}

template <class Wide> WCCL_DEVICE Wide value_of(const Pattern& pattern, u32 source, u64 index) {
  const u64 bits = random_bits(pattern.seed, source, index);
  const bool product = pattern.operator_code == kProd;
  if constexpr (detail::kIsFloat<Wide>) {
    if (product && u32(index) % pattern.ranks != source) return bits & 1 ? -1 : 1;
    if (pattern.stride > 1 && (u32(index) + source) % pattern.stride != 0) return 0;
    return Wide(int((bits >> 32) * (2 * pattern.limit + 1) >> 32) - int(pattern.limit));
  } else {
    return Wide(bits | product);
  }
}

template <class T>
WCCL_DEVICE T expected(const Pattern& pattern, const Number<T>& number, u64 index) {
  using Wide = typename Number<T>::Wide;
  const u32 code = pattern.operator_code;
  Wide result = 0;
  for (u32 nth = 0; nth < pattern.sources; nth++) {
    const u32 source = pattern.first_source + nth;
    Wide value = value_of<Wide>(pattern, source, index);
    if (code == kPreMulSum) value = Prod{}(value, Wide(1 + source % 2));
    result = nth == 0 ? value : combine(code, result, value);
  }
  const T reduced = number.narrow(code == kAvg ? divide(result, pattern.sources) : result);
  if (pattern.bias_source == kNoBias) return reduced;
  const Wide bias = value_of<Wide>(pattern, pattern.bias_source, index);
  return number.narrow(combine(code, number.widen(reduced), bias));
}

/// Acts on one element, and says whether it was found wrong.
template <class T> WCCL_DEVICE bool visit(const Pattern& pattern, const Number<T>& number, u64 at) {
  using Wide = typename Number<T>::Wide;
  using Bits = typename platform::Bits<sizeof(T)>::Type;
  const u64 address = pattern.address + at * sizeof(T), index = pattern.source_offset + at;
  if (pattern.action == kFill) {
    store<T>(address, number.narrow(value_of<Wide>(pattern, pattern.first_source, index)));
    return false;
  }
  const T right = expected(pattern, number, index);
  if (pattern.action == kSpoil) {
    store<Bits>(address, Bits(~bit_cast<Bits>(right)));
    return false;
  }
  const Wide found = number.widen(load<T>(address)), wanted = number.widen(right);
  if constexpr (detail::kIsFloat<Wide>)
    return !(found - wanted <= pattern.tolerance && wanted - found <= pattern.tolerance);
  else
    return found != wanted;
}

} // namespace

WCCL_KERNEL(256) void wccl_perf_pattern(WCCL_ARGS(Pattern) pattern) {
  const u64 first = u64(block_id()) * block_threads() + thread_id();
  const u64 step = u64(grid_blocks()) * block_threads();
  u32 wrong = 0;
  with_number(pattern.data_type, [&](auto number) {
    for (u64 at = first; at < pattern.count; at += step) wrong += visit(pattern, number, at);
  });
  if (wrong != 0) fetch_add(pattern.wrong, wrong);
}

/// Square f32 matrices, whose side is a multiple of 64.
struct Product {
  u64 left, right, result;
  u32 side, depth;
};

/// A plain tiled matrix product over the first `depth` columns of `left`. Each block of 256
/// threads makes one 64 by 64 tile.
WCCL_KERNEL(256) void wccl_perf_product(WCCL_ARGS(Product) product) {
  constexpr u32 kTile = 64, kStep = 16;
  WCCL_SHARED float left[kStep][kTile + 1], right[kStep][kTile];
  const u32 side = product.side, x = thread_id() % 16, y = thread_id() / 16;
  const u32 top = block_id() / (side / kTile) * kTile, edge = block_id() % (side / kTile) * kTile;
  const auto at = [=](u64 matrix, u32 row, u32 column) {
    return matrix + 4 * (u64(row) * side + column);
  };
  float sums[4][4] = {};
  for (u32 k = 0; k < product.depth; k += kStep) {
    WCCL_UNROLL
    for (u32 i = 0; i < kTile; i += 16) {
      left[x][y + i] = load<float>(at(product.left, top + y + i, k + x));
      right[y][x + i] = load<float>(at(product.right, k + y, edge + x + i));
    }
    block_sync();
    for (u32 step = 0; step < kStep; step++) {
      WCCL_UNROLL
      for (u32 i = 0; i < 16; i++)
        sums[i / 4][i % 4] += left[step][y + i / 4 * 16] * right[step][x + i % 4 * 16];
    }
    block_sync();
  }
  WCCL_UNROLL
  for (u32 i = 0; i < 16; i++)
    store<float>(at(product.result, top + y + i / 4 * 16, edge + x + i % 4 * 16),
                 sums[i / 4][i % 4]);
}
