// The one-shot all-reduce over lines, where each warp has one tile of whole aligned words.
//
// It speaks the same protocol as the general kernel, so each rank may pick either. It saves two
// trips to memory: the input is loaded along with the tracks, and lines along with their headers.
#pragma once

#include "math.h"
#include "move_words.h"
#include "step.h"

namespace wccl {

/// For up to `Ranks` ranks, `Rows` rows at a time. False if the call failed.
template <class T, u32 Ranks, u32 Rows>
WCCL_DEVICE bool exchange_lines(const Work& work, u32 job, Watch& watch) {
  const Task& task = work.task;
  const Fifo fifo{work.bank, channel_of(work.channels, job)};
  const u32 start = job * task.tile_bytes, lane = lane_id();
  const u32 bytes = lesser(u32(task.total_bytes) - start, task.tile_bytes);
  const bool is_peer = lane < task.ranks && lane != work.own;
  const auto rank = [&] { return lane; };
  const auto has_peer = [&](u32 port) __attribute__((always_inline)) {
    return port < task.ranks && port != work.own;
  };
  u64 mine[Rows] = {};
  const auto load_input = [&](u32 at) __attribute__((always_inline)) {
    WCCL_UNROLL
    for (u32 row = 0; row < Rows; row++)
      if (at + row * kWordRow < bytes)
        mine[row] = load<u64>(task.input + start + at + row * kWordRow);
  };

  grid_dependency_wait();
  Port port;
  Track track = port.open(work, fifo, lane < task.ranks);
  const bool failed = watch.has_failed();
  load_input(8 * lane);
  watch.begin();
  const Signature call{shuffle(track.calls, work.own), task.what, task.count};
  if (job == 0) watch.journal(call);
  if (any(failed)) return false;
  WCCL_ROLLED
  while (any(is_peer && !port.has_room(fifo))) {
    Obstacle obstacle;
    if (is_peer) port.load_credit(fifo);
    if (is_peer && !port.has_room(fifo)) obstacle.wait_for_room();
    if (!watch.spin(obstacle, call, rank)) return false;
  }
  watch.moved();
  port.scrub(fifo, is_peer);

  u32 steps[Ranks];
  WCCL_UNROLL
  for (u32 peer = 0; peer < Ranks; peer++) steps[peer] = shuffle(port.sending(), peer);
  WCCL_ROLLED
  for (u32 base = 0; base < bytes; base += Rows * kWordRow) {
    const u32 at = base + 8 * lane;
    if (base > 0) load_input(at);
    WCCL_UNROLL
    for (u32 peer = 0; peer < Ranks; peer++) {
      const u64 to = work.links[peer].outbox + fifo.lines(steps[peer]) + 2 * at;
      WCCL_UNROLL
      for (u32 row = 0; row < Rows; row++)
        if (has_peer(peer) && at + row * kWordRow < bytes)
          store_line(to + 2 * row * kWordRow, flag_of(steps[peer]), u32(mine[row]),
                     u32(mine[row] >> 32));
    }
  }
  if (is_peer) port.post_header(fifo, call, bytes, 0);

  WCCL_UNROLL
  for (u32 peer = 0; peer < Ranks; peer++) steps[peer] = shuffle(port.receiving(), peer);
  WCCL_ROLLED
  for (u32 base = 0; base < bytes;) {
    const u32 at = base + 8 * lane;
    if (bytes > Rows * kWordRow) load_input(at);
    Pair lines[Ranks][Rows] = {};
    Signed header{};
    if (is_peer) header = Signed::load(port.inbox + fifo.header(port.receiving()));
    WCCL_UNROLL
    for (u32 peer = 0; peer < Ranks; peer++) {
      const u64 from = work.links[peer].inbox + fifo.lines(steps[peer]) + 2 * at;
      WCCL_UNROLL
      for (u32 row = 0; row < Rows; row++)
        if (has_peer(peer) && at + row * kWordRow < bytes)
          lines[peer][row] = load_shared<Pair>(from + 2 * row * kWordRow);
    }
    Obstacle obstacle;
    if (is_peer) obstacle.expect(header, flag_of(port.receiving()), call);
    bool arrived = obstacle.state == 0;
    WCCL_UNROLL
    for (u32 peer = 0; peer < Ranks; peer++) {
      WCCL_UNROLL
      for (u32 row = 0; row < Rows; row++)
        if (has_peer(peer) && at + row * kWordRow < bytes)
          arrived &= has_flag(lines[peer][row], flag_of(steps[peer]));
    }
    if (!all(arrived)) {
      if (!watch.spin(obstacle, call, rank)) return false;
      continue;
    }
    WCCL_UNROLL
    for (u32 row = 0; row < Rows; row++) {
      PlainSum<T> sum;
      WCCL_UNROLL
      for (u32 peer = 0; peer < Ranks; peer++)
        if (peer < task.ranks)
          sum.add(peer == work.own ? mine[row] : data_of(lines[peer][row]), peer == 0);
      if (at + row * kWordRow < bytes)
        store(task.output + start + at + row * kWordRow, sum.finish());
    }
    base += Rows * kWordRow;
  }
  watch.moved();

  if (lane < task.ranks) {
    const u64 tracks = work.links[lane].tracks + fifo.track();
    if (is_peer) {
      port.post_credit(fifo);
      store<u32>(tracks + sizeof(Track), port.received);
    }
    store<u64>(tracks, join(port.sent, track.calls + !is_peer));
  }
  watch.end();
  return true;
}

template <class T> WCCL_DEVICE void small_all_reduce(const Work& work) {
  const Team team(false);
  if (team.worker >= work.executor.workers) return;
  Watch watch(work.executor, team.worker);
  const u32 ranks = work.task.ranks, job = team.worker;
  const WaveLog log{work.executor.trace};
  if (log.handle) {
    // The ring may still be the previous kernel's.
    grid_dependency_wait();
    log.trace("start", channel_of(work.channels, job), 0);
  }
  const bool one_row = work.task.tile_bytes <= kWordRow;
  const bool succeeded = ranks == 2 && one_row ? exchange_lines<T, 2, 1>(work, job, watch)
                         : ranks == 2          ? exchange_lines<T, 2, 8>(work, job, watch)
                         : ranks <= 4 ? exchange_lines<T, 4, 2>(work, job, watch)
                                      : exchange_lines<T, SMALL_RANKS, 2>(work, job, watch);
  if (succeeded && log.handle) log.trace("moved", channel_of(work.channels, job), 0);
  if (!succeeded)
    poison(team, work.executor.workers, watch.fail(), work.task.output, work.output_bytes);
}

} // namespace wccl
