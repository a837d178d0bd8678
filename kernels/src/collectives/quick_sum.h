// The quick attempt at a one-shot all-reduce of one row for each warp. Each port has a group of
// lanes, which split the row, so ports cost few instructions.
#pragma once

#include "caching.h"
#include "exchange.h"
#include "math.h"

namespace wccl {

/// Where the groups' words meet the lanes that sum them.
struct PortRows {
  u64 words[SMALL_PORTS][kWave];
};

/// For up to `Ports` ports. False if it gave up.
template <class Sum, u32 Ports>
WCCL_DEVICE bool try_quick_sum(const Work& work, u32 job, Watch& watch, PortRows& rows) {
  using Brief = Waiter<Waiting::Brief>;
  // A lone peer has all the lanes.
  constexpr bool kPair = Ports == 2;
  constexpr u32 kGroups = kPair ? 1 : Ports, kGroup = kWave / kGroups, kStride = 8 * kGroup;
  const Task& task = work.task;
  const Fifo fifo{&work.bank, job};
  const u32 port = kPair ? work.own ^ 1 : lane_id() / kGroup, place = lane_id() % kGroup;
  const bool takes_part = kPair || port < work.ports,
             is_peer = kPair || (takes_part && port != work.own);
  const u32 first = job * task.tile, start = first << task.element_shift, at = 8 * place;
  const u32 bytes = lesser(u32(task.total) - first, task.tile) << task.element_shift;
  // Whether this lane's word with this index lies within so many bytes of the row.
  const auto has = [&](u32 index, u32 bytes)
                       WCCL_INLINED { return int(index * kStride) < int(bytes - at); };
  const u32 summed = start + 8 * lane_id();
  const bool sums = 8 * lane_id() < bytes;
  const Link link = work.links[takes_part ? port : 0];
  const u64 input = task.input + (start + at), bias_at = task.epilogue.bias;
  const u64 calls_at = own_track(work, fifo) + __builtin_offsetof(Track, calls);
  Exchange<Waiting::Brief> exchange(fifo, {watch, place});

  prefetch(link.tracks + fifo.track());
  grid_dependency_wait();
  u64 words[kGroups] = {};
  WCCL_UNROLL
  for (u32 i = 0; i < kGroups; i++)
    if (has(i, bytes)) words[i] = Brief::fetch<u64>(input + i * kStride);
  const u32 opened = exchange.open(link, is_peer).calls;
  const u32 calls = kPair ? Brief::fetch<u32>(calls_at) : opened;
  const bool failed = watch.begin();

  exchange.begin({}, false, is_peer & !failed);
  const End to = exchange.outgoing(bytes);
  WCCL_UNROLL
  for (u32 i = 0; i < kGroups; i++)
    if (has(i, to.bytes)) store_line(to.address + 2 * at + 2 * i * kStride, to.flag, words[i]);
  const Signature call{kPair ? calls : shuffle(calls, work.own * kGroup), task.kind, task.count};
  exchange.end(call, bytes);
  if (__builtin_expect(any(failed | exchange.is_stuck()), 0)) return false;
  if (job == 0) watch.journal(call);
  const u64 bias = sums && bias_at != 0 ? Brief::fetch<u64>(bias_at + summed) : 0;

  exchange.begin(call, is_peer, false);
  const End from = exchange.incoming(bytes);
  // Lines that are not fetched pass the check. Were that to skip them, each load would be checked,
  // and so awaited, before the next was made.
  Pair lines[kGroups];
  WCCL_UNROLL
  for (Pair& line : lines) line = {join(0, from.flag), join(0, from.flag)};
  const auto fetch = [&]() WCCL_INLINED {
    WCCL_UNROLL
    for (u32 i = 0; i < kGroups; i++)
      if (has(i, from.bytes)) lines[i] = load_shared<Pair>(from.address + 2 * at + 2 * i * kStride);
  };
  const auto lacking = [&]() WCCL_INLINED {
    u32 errors = 0;
    WCCL_UNROLL
    for (const Pair& line : lines) errors |= flag_errors(line, from.flag);
    return errors;
  };
  if (!exchange.receive(call, fetch, lacking)) return false;
  admit_next_kernel(work);

  Sum sum;
  if constexpr (kPair) {
    sum.add(words[0], true);
    sum.add(data_of(lines[0]), false);
  } else {
    WCCL_UNROLL
    for (u32 i = 0; i < kGroups; i++)
      rows.words[port][place + i * kGroup] = is_peer ? data_of(lines[i]) : words[i];
    wave_sync();
    WCCL_UNROLL
    for (u32 source = 0; source < Ports; source++)
      if (source < work.ports) sum.add(rows.words[source][lane_id()], source == 0);
  }
  const u64 result = bias_at != 0 ? through_epilogue<Sum>(sum.finish(), bias) : sum.finish();
  if (sums) store_through(task.output + summed, result);
  exchange.end(call, 0);
  if (is_peer) exchange.save(link);
  if (lane_id() == 0) store(calls_at, call.sequence + 1);
  watch.end_quick();
  return true;
}

} // namespace wccl
