// The smallest case of the small kernel: a one-shot all-reduce of one row for each warp. Each peer
// has a group of lanes, which all tend its port and split the row, so peers cost few instructions.
#pragma once

#include "math.h"
#include "move_words.h"

namespace wccl {

/// Waits until the lanes that `writes` have a slot, and scrubs it if that is due.
template <class Rank>
WCCL_DEVICE bool wait_for_room(Port& port, Fifo fifo, bool writes, Watch& watch, Signature call,
                               Rank rank) {
  if (__builtin_expect(!any(writes && (!port.has_room(fifo) || port.is_scrubbed(fifo))), 1))
    return true;
  WCCL_ROLLED
  for (;;) {
    Obstacle obstacle;
    if (writes) port.load_credit(fifo);
    if (writes && !port.has_room(fifo)) obstacle.wait_for_room();
    if (!any(obstacle.state != 0)) break;
    if (!watch.spin(obstacle, call, rank)) return false;
  }
  watch.moved();
  port.scrub(fifo, writes);
  return true;
}

/// Whether the phases are those of a one-shot all-reduce.
WCCL_DEVICE bool is_one_shot_sum(const Work& work) {
  return (work.task.chunks == 1) & (work.reads == work.writes) &
         (work.steps[PHASE_GATHER].repeat == 0);
}

/// Where the groups' words meet the lanes that sum them.
struct PeerRows {
  u64 words[SMALL_RANKS][kWave];
};

/// For up to `Groups` peers. False if the call failed.
template <class T, u32 Groups>
WCCL_DEVICE bool sum_one_row(const Work& work, u32 job, Watch& watch, PeerRows& rows) {
  constexpr u32 kGroup = kWave / Groups, kStride = 8 * kGroup;
  constexpr u32 kMostRanks = Groups < SMALL_RANKS ? Groups + 1 : SMALL_RANKS;
  const Task& task = work.task;
  const Fifo fifo{work.bank, job};
  const u32 peers = Groups == 1 ? 1 : task.ranks - 1, group = lane_id() / kGroup % Groups;
  const u32 peer = lesser(group + (group >= work.own), peers - (work.own == peers));
  const u32 start = job * task.tile_bytes,
            all_bytes = lesser(u32(task.total_bytes) - start, task.tile_bytes);
  // The lane's word in the sum, and its first in the group's row. A spare group has none.
  const u32 summed = 8 * lane_id(), at = 8 * (lane_id() % kGroup),
            bytes = group < peers ? all_bytes : 0;
  const bool sums = summed < all_bytes, leads = at == 0 && group < peers;
  const bool biased = work.steps[PHASE_FOLD].flags & STEP_BIAS;
  const u64 input = task.input + start, tracks = work.links[peer].tracks + fifo.track();
  const u64 calls = work.links[work.own].tracks + fifo.track() + __builtin_offsetof(Track, calls);
  const auto rank = [&] { return peer; };
  Port port{work.links[peer].inbox, work.links[peer].outbox};

  grid_dependency_wait();
  port.sent = load<u32>(tracks);
  u64 words[Groups] = {};
  WCCL_UNROLL
  for (u32 i = 0; i < Groups; i++)
    if (at + i * kStride < bytes) words[i] = load<u64>(input + at + i * kStride);
  port.load_credit(fifo);
  port.received = load<u32>(tracks + sizeof(Track));
  const Signature call{load<u32>(calls), task.what, task.count};
  const bool failed = watch.has_failed();
  const u64 mine = Groups == 1 ? words[0] : sums ? load<u64>(input + summed) : 0;
  const u64 bias = sums && biased ? load<u64>(task.bias + start + summed) : 0;
  watch.begin();
  if (job == 0) watch.journal(call);
  if (any(failed) || !wait_for_room(port, fifo, leads, watch, call, rank)) return false;
  const u64 to = port.outbox + fifo.lines(port.sending()) + 2 * at;
  WCCL_UNROLL
  for (u32 i = 0; i < Groups; i++)
    if (at + i * kStride < bytes)
      store_line(to + 2 * i * kStride, flag_of(port.sending()), u32(words[i]), u32(words[i] >> 32));
  if (leads) port.post_header(fifo, call, bytes, 0);

  const u32 flag = flag_of(port.receiving());
  const u64 header = port.inbox + fifo.header(port.receiving());
  const u64 from = port.inbox + fifo.lines(port.receiving()) + 2 * at;
  Pair lines[Groups];
  WCCL_UNROLL
  for (Pair& line : lines) line = {join(0, flag), join(0, flag)};
  WCCL_ROLLED
  for (;;) {
    WCCL_UNROLL
    for (u32 i = 0; i < Groups; i++)
      if (at + i * kStride < bytes) lines[i] = load_shared<Pair>(from + 2 * i * kStride);
    Obstacle obstacle;
    obstacle.expect(Signed::load(header), flag, call);
    u32 missing = obstacle.state;
    WCCL_UNROLL
    for (const Pair& line : lines) missing |= flag_errors(line, flag);
    if (!any(missing != 0)) break;
    if (!watch.spin(obstacle, call, rank)) return false;
  }
  grid_dependency_launch();

  PlainSum<T> sum;
  if constexpr (Groups == 1) {
    sum.add(mine, true);
    sum.add(data_of(lines[0]), false);
  } else {
    WCCL_UNROLL
    for (u32 i = 0; i < Groups; i++)
      if (group < peers) rows.words[peer][lane_id() % kGroup + i * kGroup] = data_of(lines[i]);
    rows.words[work.own][lane_id()] = mine;
    wave_sync();
    WCCL_UNROLL
    for (u32 source = 0; source < kMostRanks; source++)
      if (source < task.ranks) sum.add(rows.words[source][lane_id()], source == 0);
  }
  if (biased) {
    sum.add(sum.finish(), true);
    sum.add(bias, false);
  }
  if (sums) store(task.output + start + summed, sum.finish());
  if (leads) {
    port.post_credit(fifo);
    store(tracks, port.sent);
    store(tracks + sizeof(Track), port.received);
  }
  if (lane_id() == 0) store(calls, call.sequence + 1);
  watch.moved();
  watch.end();
  return true;
}

} // namespace wccl
