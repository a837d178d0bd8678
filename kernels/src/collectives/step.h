// One step on one tile, for the leading wave: see that it can run, describe it, tell the peers.
// `wccl_core::executor` does the same on the CPU.
#pragma once

#include "describe.h"
#include "fences.h"
#include <wccl/number.h>

namespace wccl {

/// `Scales` is for the kernels that may premultiply.
template <bool Scales> struct Stepper {
  Port port;
  /// Of the step under way: what this lane's port has to be told afterwards.
  bool owes_header = false, owes_credit = false;
  u32 bytes = 0;

  /// What keeps this lane's port from the step.
  WCCL_DEVICE Obstacle poll(Fifo fifo, Step step, u32 own, Signature call, Move& move) {
    Obstacle obstacle;
    const bool writes = has_lane(step.dests & ~(1u << own));
    if (writes && !port.has_room(fifo)) port.load_credit(fifo);
    if (has_lane(step.sources & ~(1u << own))) {
      const u64 header = port.inbox + fifo.header(port.receiving());
      const Pair scalar = Scales ? load_shared<Pair>(header + 32) : Pair{};
      obstacle.expect(Signed::load(header), flag_of(port.receiving()), call);
      if constexpr (Scales) {
        if (!has_flag(scalar, flag_of(port.receiving())))
          obstacle.state = REPORT_READING | REPORT_WAITING;
        move.scalars[place_in(step.sources)] = data_of(scalar);
      }
    }
    if (writes && !port.has_room(fifo)) obstacle.wait_for_room();
    return obstacle;
  }

  WCCL_DEVICE void describe(Fifo fifo, const Task& task, Step step, u32 own, u64 tile, Move& move) {
    const u32 peers = ~(1u << own), chunk = chunk_for(step, lane_id());
    const bool reads = has_lane(step.sources & peers), writes = has_lane(step.dests & peers);
    const u64 offset = tile * task.tile_bytes;
    bytes = tile_length(task, chunk, offset, task.tile_bytes);
    End from{task.input + chunk * task.input_stride + offset, 0, bytes};
    End to{task.output + chunk * task.output_stride + offset, 0, bytes};
    u32 mode = 0;
    if (task.what & WHAT_LINES) {
      if (reads)
        from = {port.inbox + fifo.lines(port.receiving()), flag_of(port.receiving()), bytes};
      if (writes) to = {port.outbox + fifo.lines(port.sending()), flag_of(port.sending()), bytes};
    } else {
      if (reads) from.address = port.inbox + fifo.bulk(port.receiving());
      if (writes) to.address = port.outbox + fifo.bulk(port.sending());
      mode |= fences_for(step.sources & peers, step.dests & peers);
      if (step.dests & peers) mode |= kToSlots;
    }
    owes_header = writes;
    owes_credit = reads && !(step.flags & STEP_KEEP);
    port.scrub(fifo, owes_header);
    if (Scales && premultiplies(task) && has_lane(step.sources & ~peers))
      move.scalars[place_in(step.sources)] = scalar_of(task);
    write_down<Scales>(task, step, own, from, to, mode, move);
  }

  /// After the move.
  WCCL_DEVICE void post(Fifo fifo, Signature call, u64 scalar) {
    if (owes_header) port.post_header(fifo, call, bytes, scalar);
    if (owes_credit) port.post_credit(fifo);
  }

  WCCL_DEVICE static u64 scalar_of(const Task& task) {
    if (!Scales || task.scalar_address == 0) return Scales ? task.scalar : 0;
    u32 size = 0;
    with_number(type_of(task),
                [&](auto number) { size = sizeof(typename decltype(number)::Element); });
    u64 bits = 0;
    WCCL_ROLLED
    for (u32 i = 0; i < size; i++) bits |= u64(load<u8>(task.scalar_address + i)) << 8 * i;
    return bits;
  }
};

} // namespace wccl
