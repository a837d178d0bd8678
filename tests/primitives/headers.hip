// A user's kernels: each applies the device headers to `input` and writes what they return.

#include <wccl/device.h>

using namespace wccl;

struct Args {
  const float* input;
  float* output;
  u32 team;
  u32 variant;
};

template <u32 Threads> WCCL_DEVICE void across_threads(const Args& args) {
  const float value = args.input[thread_id()];
  const u32 lanes = args.team < kWave ? args.team : kWave;
  const float results[] = {
      warp_reduce(value, Sum{}, lanes),
      warp_inclusive_scan(value, Sum{}, lanes),
      warp_exclusive_scan(value, Max{}, lanes),
      BlockReduce<float, Threads>::reduce(value, Sum{}, args.team),
      BlockScan<float, Threads>::inclusive(value, Sum{}, args.team),
      BlockScan<float, Threads>::exclusive(value, Sum{}, args.team),
      BlockScan<float, Threads>::scan(value, Prod{}, args.team).total,
  };
  for (u32 i = 0; i < 7; ++i) args.output[i * Threads + thread_id()] = results[i];
}

WCCL_KERNEL(1024) void threads(WCCL_ARGS(Args) args) {
  if (block_threads() == kWave) across_threads<kWave>(args);
  if (block_threads() == 192) across_threads<192>(args);
  if (block_threads() == 1024) across_threads<1024>(args);
}

/// Writes the forward cumsum, the reverse one and the sums, each a tile apart.
template <u32 Rows, u32 Columns, TileAxis Along>
WCCL_DEVICE void on_tile(const Args& args, float* tile) {
  constexpr u32 kThreads = 128, kSize = Rows * Columns;
  for (u32 turn = 0; turn < 3; ++turn) {
    const Direction direction = turn ? Direction::Reverse : Direction::Forward;
    for (u32 i = thread_id(); i < kSize; i += kThreads) tile[i] = args.input[i];
    if (turn == 2)
      return tile_reduce<kThreads, Rows, Columns, Along>(tile, args.output + 2 * kSize);
    if constexpr (Rows == 1)
      tile_cumsum<kThreads, Columns>(tile, direction);
    else
      tile_cumsum<kThreads, Rows, Columns, Along>(tile, direction);
    for (u32 i = thread_id(); i < kSize; i += kThreads) args.output[turn * kSize + i] = tile[i];
  }
}

WCCL_KERNEL(128) void tiles(WCCL_ARGS(Args) args) {
  WCCL_SHARED float tile[65 * 65];
  switch (args.variant) {
  case 0: return on_tile<1, 31, TileAxis::Columns>(args, tile);
  case 1: return on_tile<1, 1025, TileAxis::Columns>(args, tile);
  case 2: return on_tile<5, 33, TileAxis::Columns>(args, tile);
  case 3: return on_tile<9, 65, TileAxis::Columns>(args, tile);
  case 4: return on_tile<64, 3, TileAxis::Columns>(args, tile);
  case 5: return on_tile<65, 31, TileAxis::Rows>(args, tile);
  case 6: return on_tile<33, 32, TileAxis::Rows>(args, tile);
  case 7: return on_tile<7, 130, TileAxis::Rows>(args, tile);
  case 8: return on_tile<300, 1, TileAxis::Rows>(args, tile);
  }
}
