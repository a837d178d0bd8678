// The kernels on the CPU. A block is one thread, so a fold across it is that thread's own value.

#include "kernels.hpp"
#include "module.hpp"

#include <map>

namespace {

constexpr u32 kThreads = 1, kWave = 1;
thread_local u32 block;

u32 block_id() { return block; }
u32 thread_id() { return 0; }
u32 lane_id() { return 0; }
void block_sync() {}

struct Sum {};
struct Min {};
struct Max {};
float warp_reduce(float value, Sum = {}, u32 = kWave) { return value; }
template <class T, u32> struct BlockReduce {
  template <class Op = Sum> static T reduce(T value, Op = {}) { return value; }
};
template <class T, u32> struct BlockScan {
  T exclusive, total;
  static BlockScan scan(T value) { return {0, value}; }
};

#define ON_THE_CPU
#define WCCL_DEVICE inline
#define WCCL_KERNEL(threads)
#define WCCL_ARGS(Type) const Type&
#define WCCL_SHARED
#include "kernels.hip"

template <class Args> Launch grid_of(void (*kernel)(const Args&)) {
  return [=](u32 blocks, const void* args, size_t) {
    for (block = 0; block < blocks; block++) kernel(*static_cast<const Args*>(args));
  };
}

} // namespace

Launch cpu_kernel(const std::string& name) {
  // With no matrix units, a batch goes row by row too.
  const auto tiles = [](u32, const void* args, size_t bytes) {
    const LinearByRows rows{*static_cast<const LinearByTiles*>(args)};
    grid_of(linear_by_rows)(rows.blocks(), &rows, bytes);
  };
  const std::map<std::string, Launch> kernels = {
      {"embed", grid_of(embed)},     {"linear_by_rows", grid_of(linear_by_rows)},
      {"linear_by_tiles", tiles},    {"rotate", grid_of(rotate)},
      {"attend", grid_of(attend)},   {"gate", grid_of(gate)},
      {"advance", grid_of(advance)}, {"sample", grid_of(sample)},
      {"score", grid_of(score)},
  };
  return kernels.at(name);
}
