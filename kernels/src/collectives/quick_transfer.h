// The quick attempt at a batch with one transfer on each route, and one run of lines for each warp.
#pragma once

#include "line_run.h"
#include "transfer_jobs.h"

namespace wccl {

/// False if it gave up.
WCCL_DEVICE bool try_quick_transfer(const Batch& batch) {
  const u32 job = Team(false).worker;
  const u32 channel = job / batch.route_count, index = job - channel * batch.route_count;
  const Route& route = batch.routes[index];
  const Transfer& transfer = batch.transfers[index];
  Watch watch(batch.executor, job);
  if (channel >= transfer.channels) {
    // After a failure, even a worker without a job has a share of the outputs to fill.
    grid_dependency_wait();
    return !any(watch.has_failed());
  }
  const bool receives = route.direction == ROUTE_RECEIVE, sends = route.direction == ROUTE_SEND;
  const u32 start = channel * transfer.tile_bytes;
  const u32 bytes = lesser(u32(transfer.bytes) - start, transfer.tile_bytes);
  Exchange<Waiting::Brief> exchange({batch.banks, channel}, {watch, lane_id()});
  const u64 track_at = exchange.track_of(route);
  LineRun run(0, bytes);

  prefetch(track_at);
  grid_dependency_wait();
  const Signature call{exchange.open(route).calls, transfer.kind, transfer.count};
  const bool failed = watch.begin();
  if (!receives) run.read(transfer.input + start);
  exchange.begin(call, receives, sends);
  if (__builtin_expect(any(failed || exchange.is_stuck()), 0)) return false;

  if (sends) {
    const End slot = exchange.outgoing(bytes);
    run.send(slot.address, slot.flag);
    // ptxas miscompiles a branch that ends in a store by some lanes: see scripts/divergence.py.
    wave_sync();
  } else {
    const End slot = exchange.incoming(bytes);
    const auto fetch = [&]() WCCL_INLINED { run.fetch(slot.address, slot.flag); };
    const auto take = [&]() WCCL_INLINED { return run.take(slot.flag); };
    if (receives && !exchange.receive(call, fetch, take)) return false;
    run.write(transfer.output + start);
  }
  exchange.end(call, bytes);
  if (lane_id() == 0) store(track_at, join(exchange.steps(route.direction), call.sequence + 1));
  if (job == 0 && batch.collectives != 0) announce(batch, watch);
  watch.end_quick();
  return true;
}

} // namespace wccl
