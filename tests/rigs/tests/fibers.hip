// Kernels that show what the host build gets right, and which mistakes it catches.
#include <wccl/platform.h>

using namespace wccl;

struct Args {
  u64 words;
  u32 variant;
};

/// Each thread writes its lane's view of the wave operations and of its block's shared memory.
WCCL_KERNEL(256) void exchange(WCCL_ARGS(Args) args) {
  WCCL_SHARED u32 shared[256];
  const u32 id = block_id() * block_threads() + thread_id();
  shared[thread_id()] = id;
  pause();
  block_sync();
  const u32 seen[] = {shuffle(id, 5),
                      shuffle_up(id, 3),
                      shuffle_down(id, 3),
                      u32(shuffle_xor(u64(id) << 32, kWave / 2) >> 32),
                      uniform(id),
                      count_lanes(ballot(lane_id() % 4 == 0)),
                      shared[block_threads() - 1 - thread_id()]};
  for (u32 i = 0; i < 7; i++) store<u32>(args.words + 4 * (7 * id + i), seen[i]);
}

/// The last block sends the first a word for each lane. Variant 0 is right; 1 forgets the release;
/// 2 has only lane 0 release, with no barrier before it; 3 is right through that barrier.
WCCL_KERNEL(64) void hand_over(WCCL_ARGS(Args) args) {
  const u64 flag = args.words, answer = flag + 4, word = flag + 16 + 16 * lane_id();
  if (block_id() == grid_blocks() - 1) {
    store<u32>(word, 1);
    if (args.variant == 3) wave_sync();
    if (args.variant == 0 || (args.variant >= 2 && lane_id() == 0)) release();
    wave_sync();
    if (lane_id() == 0) store_shared<u32>(flag, 1);
    while (!all(load_shared<u32>(answer) != 0)) pause();
  } else if (block_id() == 0) {
    while (!all(load_shared<u32>(flag) != 0)) pause();
    acquire();
    const u32 arrived = count_lanes(ballot(load<u32>(word) == 1));
    if (lane_id() == 0) store_shared<u32>(answer, 1 + arrived);
  }
}

WCCL_KERNEL(64) void misbehave(WCCL_ARGS(Args) args) {
  if (args.variant == 0 && lane_id() == 0)
    while (load_shared<u32>(args.words) == 0) pause();
  if (args.variant == 1 && lane_id() == 0)
    while (load_shared<u32>(args.words) == 0) continue;
  if (args.variant == 2) load<u64>(args.words + 4);
  if (args.variant == 4)
    while (!all(load_shared<u32>(args.words) != 0)) pause();
  wave_sync();
}
