// Sends and receives, as one job for each channel of each route.
#pragma once

#include "poison.h"
#include "step.h"
#include "worker.h"

namespace wccl {

/// Numbers and journals the collective that a batch carries out.
WCCL_DEVICE void announce(const Batch& batch, const Watch& watch) {
  const u64 calls = batch.collectives + __builtin_offsetof(Track, calls);
  const u32 sequence = uniform(load<u32>(calls));
  watch.journal({sequence, batch.what, batch.count});
  if (lane_id() == 0) store<u32>(calls, sequence + 1);
}

class TransferJobs {
  /// A transfer's one step names two ports.
  static constexpr u32 kOwn = 1, kPeerPort = 1, kOwnPort = 1 << kOwn;

  const Batch& batch;
  Stepper<false> stepper;
  u32 channel = 0, direction = 0, end = 0, peer = 0;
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
      if (channel < transfer.channels) break;
    }
    track.position = index < end ? index : POSITION_DONE;
  }

  WCCL_DEVICE Fifo fifo() const { return {batch.bank, channel}; }
  WCCL_DEVICE Signature call() const { return {track.calls, transfer.what, transfer.count}; }
  WCCL_DEVICE u64 tile() const { return channel + u64(track.round) * transfer.channels; }

  /// As `Stepper::describe`, for a step with one source and one destination.
  WCCL_DEVICE void describe(Move& move) {
    const Port& port = stepper.port;
    const bool sends = direction == ROUTE_SEND, receives = direction == ROUTE_RECEIVE;
    const u64 offset = tile() * transfer.tile_bytes;
    const u32 bytes = u32(lesser<u64>(transfer.bytes - offset, transfer.tile_bytes));
    End from{transfer.input + offset, 0, bytes}, to{transfer.output + offset, 0, bytes};
    // The unused one of input and output is 0, and tiles and slots are aligned.
    const u32 places = u32(transfer.input | transfer.output);
    u32 mode = places % 16 != 0 ? kWords : kVectors | (bytes % 16 != 0 ? kWords : 0);
    if (direction != ROUTE_LOCAL) {
      const u32 number = sends ? port.sending() : port.receiving();
      End slot{sends ? port.outbox : port.inbox, 0, bytes};
      if (transfer.what & WHAT_LINES) {
        slot = {slot.address + fifo().lines(number), flag_of(number), bytes};
        mode = (places | bytes) % 4 != 0 ? kWords : kLineRun;
      } else {
        slot.address += fifo().bulk(number);
        mode |= fences_for(!sends, sends) | (sends ? kToSlots : 0);
      }
      // By fields: a choice between whole structs puts them in scratch memory.
      from = {receives ? slot.address : transfer.input + offset, receives ? slot.flag : 0, bytes};
      to = {sends ? slot.address : transfer.output + offset, sends ? slot.flag : 0, bytes};
    }
    stepper.bytes = bytes;
    stepper.owes_header = sends && lane_id() == 0;
    stepper.owes_credit = receives && lane_id() == 0;
    port.scrub(fifo(), stepper.owes_header);
    if (lane_id() != 0) return;
    move.from[0] = from;
    move.to[0] = to;
    move.head = {mode, 1, 1, bytes, 0, MAX_PORTS};
  }

public:
  static constexpr bool kIsPlan = false;

  WCCL_DEVICE TransferJobs(const Batch& batch, u32) : batch(batch) {}
  WCCL_DEVICE u32 count() const { return batch.route_count * batch.channels; }
  WCCL_DEVICE bool is_done() const { return track.position == POSITION_DONE; }
  WCCL_DEVICE u32 traced_channel() const { return channel; }
  WCCL_DEVICE u32 traced_step() const { return track.round; }

  WCCL_DEVICE void open(u32 job, bool starts, const Watch& watch) {
    channel = job / batch.route_count;
    const Route route = fetch(batch.routes, 0, job - channel * batch.route_count);
    direction = route.direction;
    end = route.end;
    peer = u32(route.link.rank);
    track_address =
        route.link.tracks + fifo().track() + (direction == ROUTE_RECEIVE ? sizeof(Track) : 0);
    Port& port = stepper.port;
    port.inbox = route.link.inbox;
    port.outbox = route.link.outbox;
    if (direction == ROUTE_SEND) port.load_credit(fifo());
    track = uniform(load<Track>(track_address));
    port.sent = port.received = track.steps;
    if (starts) track.round = 0;
    if (starts && job == 0 && batch.collectives != 0) announce(batch, watch);
    seek(starts ? route.first : track.position);
  }

  WCCL_DEVICE void save() {
    track.steps = direction == ROUTE_SEND ? stepper.port.sent : stepper.port.received;
    if (lane_id() == 0) store(track_address, track);
  }

  WCCL_DEVICE Attempt attempt(Watch& watch, Move& move) {
    const Step step{u16(direction == ROUTE_RECEIVE ? kPeerPort : kOwnPort),
                    u16(direction == ROUTE_SEND ? kPeerPort : kOwnPort), 0, 0, 1};
    const Obstacle obstacle = stepper.poll(fifo(), step, kOwn, call(), move);
    if (any(obstacle.state != 0))
      return watch.spin(obstacle, call(), [&] { return peer; }) ? Attempt::Blocked
                                                                : Attempt::Failed;
    describe(move);
    return Attempt::Described;
  }

  WCCL_DEVICE void complete() {
    stepper.post(fifo(), call(), 0);
    track.round++;
    if (tile() * transfer.tile_bytes < transfer.bytes) return;
    track.calls++;
    track.round = 0;
    seek(track.position + 1);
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
