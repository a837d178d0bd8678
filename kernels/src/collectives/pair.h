// The smallest case of the small kernel: two ranks sum one row for each warp. With one peer every
// lane can tend the same port, so nothing has to pass between lanes.
#pragma once

#include "math.h"
#include "watch.h"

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

/// Whether the phases are those of a one-shot all-reduce between two ranks.
WCCL_DEVICE bool is_pair_sum(const Work& work) {
  return (work.task.ranks == 2) & (work.task.chunks == 1) & (work.reads == work.writes);
}

/// False if the call failed.
template <class T> WCCL_DEVICE bool sum_pair(const Work& work, u32 job, Watch& watch) {
  const Task& task = work.task;
  const Fifo fifo{work.bank, job};
  const u32 peer = 1 - work.own, start = job * task.tile_bytes, at = 8 * lane_id();
  const u32 bytes = lesser(u32(task.total_bytes) - start, task.tile_bytes);
  const bool has_word = at < bytes, leads = lane_id() == 0;
  const bool biased = work.steps[PHASE_FOLD].flags & STEP_BIAS;
  const u64 tracks = work.links[peer].tracks + fifo.track();
  const u64 calls = work.links[work.own].tracks + fifo.track() + __builtin_offsetof(Track, calls);
  const auto rank = [&] { return peer; };
  Port port{work.links[peer].inbox, work.links[peer].outbox};

  grid_dependency_wait();
  const u64 mine = has_word ? load<u64>(task.input + start + at) : 0;
  port.sent = load<u32>(tracks);
  port.load_credit(fifo);
  port.received = load<u32>(tracks + sizeof(Track));
  const Signature call{load<u32>(calls), task.what, task.count};
  const bool failed = watch.has_failed();
  const u64 bias = has_word && biased ? load<u64>(task.bias + start + at) : 0;
  watch.begin();
  if (job == 0) watch.journal(call);
  if (any(failed) || !wait_for_room(port, fifo, leads, watch, call, rank)) return false;
  if (has_word)
    store_line(port.outbox + fifo.lines(port.sending()) + 2 * at, flag_of(port.sending()),
               u32(mine), u32(mine >> 32));
  if (leads) port.post_header(fifo, call, bytes, 0);

  const u32 flag = flag_of(port.receiving());
  const u64 header = port.inbox + fifo.header(port.receiving());
  const u64 line = has_word ? port.inbox + fifo.lines(port.receiving()) + 2 * at : header;
  Pair theirs;
  WCCL_ROLLED
  for (;;) {
    theirs = load_shared<Pair>(line);
    Obstacle obstacle;
    obstacle.expect(Signed::load(header), flag, call);
    if (!any(obstacle.state != 0 || !has_flag(theirs, flag))) break;
    if (!watch.spin(obstacle, call, rank)) return false;
  }
  grid_dependency_launch();

  PlainSum<T> sum;
  sum.add(mine, true);
  sum.add(data_of(theirs), false);
  if (biased) {
    sum.add(sum.finish(), true);
    sum.add(bias, false);
  }
  if (has_word) store(task.output + start + at, sum.finish());
  if (leads) {
    port.post_credit(fifo);
    store(tracks, port.sent);
    store(tracks + sizeof(Track), port.received);
    store(calls, call.sequence + 1);
  }
  watch.moved();
  watch.end();
  return true;
}

} // namespace wccl
