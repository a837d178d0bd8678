// The quick attempt at a one-shot all-reduce of one row for each warp. Each rank has a group of
// lanes, which all tend its port and split the row, so ranks cost few instructions.
#pragma once

#include "math.h"
#include "move_words.h"
#include "quick.h"

namespace wccl {

/// Where the groups' words meet the lanes that sum them.
struct RankRows {
  u64 words[SMALL_RANKS][kWave];
};

/// For up to `Ranks` ranks. False if it gave up.
template <class Sum, u32 Ranks>
WCCL_DEVICE bool try_quick_sum(const Work& work, u32 job, const Watch& watch, RankRows& rows) {
  // A lone peer has all the lanes.
  constexpr bool kPair = Ranks == 2;
  constexpr u32 kGroups = kPair ? 1 : Ranks, kGroup = kWave / kGroups, kStride = 8 * kGroup;
  const Task& task = work.task;
  const Fifo fifo{work.bank, job};
  const u32 rank = kPair ? work.own ^ 1 : lane_id() / kGroup, place = lane_id() % kGroup;
  const bool takes_part = kPair || rank < task.ranks,
             is_peer = kPair || (takes_part && rank != work.own);
  const u32 start = job * task.tile_bytes, at = 8 * place;
  const u32 bytes = lesser(u32(task.total_bytes) - start, task.tile_bytes);
  // What is left of the row from this lane's first word on, and of that what it exchanges.
  const int left = int(bytes - at), exchanged = is_peer ? left : 0;
  const u32 summed = start + 8 * lane_id();
  const bool sums = 8 * lane_id() < bytes;
  const Link& link = work.links[takes_part ? rank : 0];
  const u64 input = task.input + (start + at), tracks = link.tracks + fifo.track();
  const u64 own_tracks = work.links[work.own].tracks + fifo.track();
  Port port{link.inbox, link.outbox};

  prefetch(tracks);
  grid_dependency_wait();
  u64 words[kGroups] = {};
  WCCL_UNROLL
  for (u32 i = 0; i < kGroups; i++)
    if (int(i * kStride) < left) words[i] = load_now<u64>(input + i * kStride);
  port.received = load_now<u32>(tracks + sizeof(Track));
  const u64 counts = load_now<u64>(tracks);
  const u32 own_calls =
      kPair ? load_now<u32>(own_tracks + __builtin_offsetof(Track, calls)) : u32(counts >> 32);
  if (is_peer) port.load_credit(fifo);
  const bool failed = watch.begin();
  port.sent = u32(counts);

  // With a branch here, the addresses would be worked out after the loads instead of during them.
  const bool is_ready = port.can_send_at_once(fifo), can_send = is_ready & !failed;
  const int sent = can_send ? exchanged : 0;
  const u64 to = port.outbox + (fifo.lines(port.sending()) + 2 * at);
  WCCL_UNROLL
  for (u32 i = 0; i < kGroups; i++)
    if (int(i * kStride) < sent)
      store_line(to + 2 * i * kStride, flag_of(port.sending()), words[i]);
  const Signature call{kPair ? own_calls : shuffle(own_calls, work.own * kGroup), task.what,
                       task.count};
  const HeaderLine header(place, call, bytes);
  if (can_send & is_peer & (place < 3))
    header.send(port.outbox + fifo.header(port.sending()), flag_of(port.sending()));
  if (__builtin_expect(any(is_peer & !can_send), 0)) return false;
  if (job == 0) watch.journal(call);
  const u64 bias = sums && task.bias != 0 ? load_now<u64>(task.bias + summed) : 0;

  const u32 flag = flag_of(port.receiving());
  const u64 header_at = port.inbox + fifo.header(port.receiving());
  const u64 from = port.inbox + (fifo.lines(port.receiving()) + 2 * at);
  Pair lines[kGroups] = {};
  const auto poll = [&]() WCCL_INLINED {
    WCCL_UNROLL
    for (u32 i = 0; i < kGroups; i++)
      if (int(i * kStride) < exchanged) lines[i] = load_shared<Pair>(from + 2 * i * kStride);
    u32 missing = is_peer ? header.errors(header_at, flag) : 0;
    WCCL_UNROLL
    for (u32 i = 0; i < kGroups; i++)
      if (int(i * kStride) < exchanged) missing |= flag_errors(lines[i], flag);
    return missing;
  };
  if (!arrives(poll)) return false;
  admit_next_kernel(work);

  Sum sum;
  if constexpr (kPair) {
    sum.add(words[0], true);
    sum.add(data_of(lines[0]), false);
  } else {
    WCCL_UNROLL
    for (u32 i = 0; i < kGroups; i++)
      rows.words[rank][place + i * kGroup] = is_peer ? data_of(lines[i]) : words[i];
    wave_sync();
    WCCL_UNROLL
    for (u32 source = 0; source < Ranks; source++)
      if (source < task.ranks) sum.add(rows.words[source][lane_id()], source == 0);
  }
  if (task.bias != 0) {
    sum.add(sum.finish(), true);
    sum.add(bias, false);
  }
  if (sums) store_through(task.output + summed, sum.finish());
  if (is_peer & (place == 0)) {
    port.post_credit(fifo);
    store(tracks, port.sent + 1);
    store(tracks + sizeof(Track), port.received);
  }
  if (lane_id() == 0) store(own_tracks + __builtin_offsetof(Track, calls), call.sequence + 1);
  watch.end();
  return true;
}

} // namespace wccl
