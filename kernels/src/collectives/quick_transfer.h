// The quick attempt at a batch with one transfer on each route, and one run of lines for each warp.
#pragma once

#include "line_run.h"
#include "quick.h"
#include "transfer_jobs.h"

namespace wccl {

/// False if it gave up.
WCCL_DEVICE bool try_quick_transfer(const Batch& batch) {
  const u32 job = Team(false).worker;
  const u32 channel = job / batch.route_count, index = job - channel * batch.route_count;
  const Route& route = batch.routes[index];
  const Transfer& transfer = batch.transfers[index];
  const Watch watch(batch.executor, job);
  if (channel >= transfer.channels) {
    // After a failure, even a worker without a job has a share of the outputs to fill.
    grid_dependency_wait();
    return !any(watch.has_failed());
  }
  const Fifo fifo{batch.bank, channel};
  const bool receives = route.direction == ROUTE_RECEIVE, sends = route.direction == ROUTE_SEND;
  const u32 start = channel * transfer.tile_bytes;
  const u32 bytes = lesser(u32(transfer.bytes) - start, transfer.tile_bytes);
  const u64 track_at = route.link.tracks + fifo.track() + (receives ? sizeof(Track) : 0);
  Port port{route.link.inbox, route.link.outbox};
  LineRun run(0, bytes);

  prefetch(track_at);
  grid_dependency_wait();
  const u64 counts = load<u64>(track_at);
  if (sends) port.load_credit(fifo);
  const bool failed = watch.begin();
  if (!receives) run.read(transfer.input + start);
  port.sent = port.received = u32(counts);
  if (__builtin_expect(any(failed || (sends && !port.can_send_at_once(fifo))), 0)) return false;

  const u32 step = port.sending(), flag = flag_of(step), calls = u32(counts >> 32);
  const HeaderLine header(lane_id(), {calls, transfer.what, transfer.count}, bytes);
  if (sends) {
    run.send(port.outbox + fifo.lines(step), flag);
    if (lane_id() < 3) header.send(port.outbox + fifo.header(step), flag);
  } else {
    const u64 slot = port.inbox + fifo.lines(step), header_at = port.inbox + fifo.header(step);
    const auto poll = [&]() WCCL_INLINED {
      return header.errors(header_at, flag) | run.receive(slot, flag);
    };
    if (receives && !arrives(poll)) return false;
    run.write(transfer.output + start);
    if (receives && lane_id() == 0) port.post_credit(fifo);
  }
  if (lane_id() == 0) store(track_at, join(u32(counts) + 1, calls + 1));
  if (job == 0 && batch.collectives != 0) announce(batch, watch);
  watch.end();
  return true;
}

} // namespace wccl
