#include "../../../kernels/src/collectives/team.h"

using namespace wccl;

struct Args {
  u64 words;
  u64 wide;
  ChannelMask mask;
};

// Each wave writes down the channel that its team owns.
WCCL_KERNEL(512) void own_channels(WCCL_ARGS(Args) args) {
  const Team team(args.wide != 0);
  const u32 wave = (block_id() * block_threads() + thread_id()) / kWave;
  if (lane_id() == 0) store<u32>(args.words + 4 * wave, channel_of(args.mask, team.worker));
}
