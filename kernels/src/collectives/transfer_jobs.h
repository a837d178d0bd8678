// Sends and receives, as one job for each channel of each route.
#pragma once

#include "exchange.h"
#include "fences.h"
#include "poison.h"

namespace wccl {

/// Numbers and journals the collective that a batch carries out.
WCCL_DEVICE void announce(const Batch& batch, const Watch& watch) {
  const u64 calls = batch.collectives + __builtin_offsetof(Track, calls);
  const u32 sequence = uniform(load<u32>(calls));
  watch.journal({sequence, batch.kind, batch.count});
  if (lane_id() == 0) store<u32>(calls, sequence + 1);
}

/// For the leading wave, whose first lane tends the route's peer.
class TransferJobs {
  const Batch& batch;
  const Watch& watch;
  Exchange<Waiting::Yielding> exchange;
  u32 direction = 0, end = 0;
  u64 track_address = 0;
  Track track{};
  Transfer transfer{};

  template <class T> WCCL_DEVICE T fetch(const T* listed, u64 staged_offset, u32 index) const {
    if (batch.staged == 0) return listed[index];
    struct {
      Pair pairs[3];
    } parts;
    WCCL_UNROLL
    for (u32 i = 0; i < 3; i++)
      parts.pairs[i] = load<Pair>(batch.staged + staged_offset + index * sizeof(T) + 16 * i);
    return bit_cast<T>(parts);
  }

  WCCL_DEVICE Transfer transfer_at(u32 index) const {
    return fetch(batch.transfers, batch.route_count * sizeof(Route), index);
  }

  /// Moves on to the route's first transfer from `index` that uses this channel.
  WCCL_DEVICE void seek(u32 index) {
    WCCL_ROLLED
    for (; index < end; index++) {
      transfer = transfer_at(index);
      if (channel() < transfer.channels) break;
    }
    track.position = index < end ? index : POSITION_DONE;
  }

  WCCL_DEVICE u32 channel() const { return exchange.fifo.channel; }
  WCCL_DEVICE Signature call() const { return {track.calls, transfer.kind, transfer.count}; }
  WCCL_DEVICE u64 tile() const { return channel() + u64(track.round) * transfer.channels; }

  WCCL_DEVICE u64 offset() const { return tile() * transfer.tile_bytes; }
  WCCL_DEVICE u32 bytes() const {
    return u32(lesser<u64>(transfer.bytes - offset(), transfer.tile_bytes));
  }

  WCCL_DEVICE void describe(bool sends, bool receives, Move& move) const {
    const bool lines = transfer.kind & KIND_LINES;
    // The unused one of input and output is 0, and tiles and slots are aligned.
    const u32 places = u32(transfer.input | transfer.output);
    u32 mode = places % 16 != 0 ? kWords : kVectors | (bytes() % 16 != 0 ? kWords : 0);
    if (!lines)
      mode |= bulk_mode(receives, sends);
    else if (sends || receives)
      mode = (places | bytes()) % 4 != 0 ? kWords : kLineRun;
    if (lane_id() != 0) return;
    // Not by `?:`, since a choice between whole structs puts them in scratch memory.
    End from{transfer.input + offset(), 0, bytes()}, to{transfer.output + offset(), 0, bytes()};
    if (receives) from = exchange.incoming(bytes(), lines);
    if (sends) to = exchange.outgoing(bytes(), lines);
    move.from[0] = from;
    move.to[0] = to;
    move.head = {mode, 1, 1, bytes(), 0, MAX_PORTS};
  }

public:
  static constexpr bool kIsPlan = false, kVisits = false;

  WCCL_DEVICE TransferJobs(const Batch& batch, u32, Watch& watch)
      : batch(batch), watch(watch), exchange({batch.banks, 0}, {watch}) {}
  WCCL_DEVICE u32 count() const { return batch.route_count * batch.channels; }
  WCCL_DEVICE bool is_done() const { return track.position == POSITION_DONE; }
  WCCL_DEVICE u32 traced_channel() const { return channel(); }
  WCCL_DEVICE u32 traced_step() const { return track.round; }

  WCCL_DEVICE void open(u32 job, bool starts) {
    exchange.fifo.channel = job / batch.route_count;
    const u32 index = job - channel() * batch.route_count;
    const Route route = fetch(batch.routes, 0, index);
    exchange.fifo.bank = &batch.banks[uniform(index) - batch.second_from < batch.second_routes];
    direction = route.direction;
    end = route.end;
    track_address = exchange.track_of(route);
    track = uniform(exchange.open(route));
    if (starts) track.round = 0;
    seek(starts ? route.first : track.position);
  }

  WCCL_DEVICE void journal() const {
    if (batch.collectives != 0) announce(batch, watch);
  }

  WCCL_DEVICE void save() {
    track.steps = exchange.steps(direction);
    if (lane_id() == 0) store(track_address, track);
  }

  /// Describes the next move if it is ready.
  WCCL_DEVICE Waited attempt(Move& move) {
    const bool sends = direction == ROUTE_SEND, receives = direction == ROUTE_RECEIVE;
    const Waited waited =
        exchange.begin(call(), receives && lane_id() == 0, sends && lane_id() == 0);
    if (waited == Waited::Ready) describe(sends, receives, move);
    return waited;
  }

  WCCL_DEVICE bool complete() {
    exchange.end(call(), bytes());
    track.round++;
    if (offset() < transfer.bytes) return true;
    track.calls++;
    track.round = 0;
    seek(track.position + 1);
    return true;
  }

  WCCL_DEVICE void poison_outputs(const Team& team, Shares shares) const {
    WCCL_ROLLED
    for (u32 index = 0; index < batch.transfer_count; index++) {
      const Transfer failed = transfer_at(index);
      if (failed.output != 0)
        poison({team.wave, team.waves}, batch.executor.workers, shares, failed.output,
               failed.bytes);
    }
  }
};

} // namespace wccl
