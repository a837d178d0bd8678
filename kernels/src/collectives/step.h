// One step on one tile, for the leading wave: see that it can run, describe it, tell the peers.
// `wccl_core::executor` does the same on the CPU.
#pragma once

#include "move.h"
#include <wccl/number.h>

namespace wccl {

WCCL_DEVICE bool has_lane(u32 ports) { return lane_id() < MAX_PORTS && (ports >> lane_id() & 1); }

/// This lane's place among the members of a set.
WCCL_DEVICE u32 place_in(u32 ports) { return __builtin_popcount(ports & ((1u << lane_id()) - 1)); }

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

  /// Writes down the move. With an `in_place_tile`, peers' ports stand for the buffers in
  /// `move.offers`.
  WCCL_DEVICE void describe(Fifo fifo, const Task& task, Step step, u32 own, u64 tile,
                            u32 in_place_tile, u32 mode, Move& move) {
    const bool in_place = in_place_tile != 0;
    const u32 lane = lane_id(), peers = ~(1u << own);
    const bool each = step.flags & STEP_EACH, folds = step.flags & STEP_REDUCE;
    const bool reads = has_lane(step.sources & peers), writes = has_lane(step.dests & peers);
    const u32 chunk = each ? lane : step.chunk;
    const u32 tile_bytes = in_place ? in_place_tile : task.tile_bytes;
    const u64 offset = tile * tile_bytes;
    const auto length = [&](u32 chunk) __attribute__((always_inline)) {
      const u64 start = chunk * task.chunk_bytes;
      const u64 in_chunk =
          start < task.total_bytes ? lesser(task.total_bytes - start, task.chunk_bytes) : 0;
      return offset < in_chunk ? u32(lesser<u64>(in_chunk - offset, tile_bytes)) : 0;
    };
    bytes = length(chunk);
    const u64 to_offset = chunk * task.output_stride + offset;
    End from{task.input + chunk * task.input_stride + offset, 0, bytes};
    End to{task.output + to_offset, 0, bytes};
    if (in_place) {
      if (reads) from.address = move.offers[lane].input + step.chunk * task.input_stride + offset;
      if (writes) to.address = move.offers[lane].output + to_offset;
    } else if (task.what & WHAT_LINES) {
      if (reads)
        from = {port.inbox + fifo.lines(port.receiving()), flag_of(port.receiving()), bytes};
      if (writes) to = {port.outbox + fifo.lines(port.sending()), flag_of(port.sending()), bytes};
    } else {
      if (reads) from.address = port.inbox + fifo.bulk(port.receiving());
      if (writes) to.address = port.outbox + fifo.bulk(port.sending());
      if ((step.sources | step.dests) & peers) mode |= kAcquire | kRelease;
      if (step.dests & peers) mode |= kToSlots;
    }
    owes_header = writes && !in_place;
    owes_credit = reads && !in_place && !(step.flags & STEP_KEEP);
    port.scrub(fifo, owes_header);

    u32 sources = step.sources, dests = step.dests;
    if (!folds) {
      if (!each) from = shuffle(from, __builtin_ctz(sources));
      const bool moves =
          has_lane(each ? sources | dests : dests) && bytes > 0 && from.address != to.address;
      sources = dests = u32(ballot(moves));
    } else if (sources == 0) {
      // An empty source reads as zeros.
      sources = 1;
      from = {1, 0, 0};
    }
    if (has_lane(sources)) move.from[place_in(sources)] = from;
    if (has_lane(dests)) move.to[place_in(dests)] = to;

    const u64 bias = step.flags & STEP_BIAS && dests >> own & 1 ? task.bias + to_offset : 0;
    const u32 source_count = __builtin_popcount(sources);
    const bool plain = (!has_lane(sources) || (from.flag | (u32(from.address | bias) & 15)) == 0) &&
                       (!has_lane(dests) || (to.flag | (u32(to.address) & 15)) == 0);
    const bool vectors =
        all(plain) && !(folds && (Scales || source_count + (bias != 0) > MAX_PORTS));
    const bool leftover = any(has_lane(dests) && bytes % 16 != 0);
    mode |= (folds ? kFold : 0) | (vectors ? kVectors : 0) | (leftover || !vectors ? kWords : 0);
    mode |= step.flags & STEP_FINISH ? kDivide : 0;

    u32 scaled = 0;
    if constexpr (Scales) {
      if (folds && (task.what >> WHAT_OPERATOR_SHIFT & 7) == OPERATOR_PREMULTIPLIED) {
        const u32 mine = __builtin_popcount(sources & ((1u << own) - 1));
        scaled =
            step.flags & STEP_PARTIAL ? (sources >> own & 1) << mine : (1u << source_count) - 1;
        if (lane == own && has_lane(sources)) move.scalars[mine] = scalar_of(task);
      }
    }
    // Chunk 0, and so lane 0's, is never shorter than another.
    if (lane == 0) {
      const u16 output =
          u16(dests >> own & 1 ? __builtin_popcount(dests & ((1u << own) - 1)) : MAX_PORTS);
      move.head = {mode,
                   u16(source_count),
                   u16(__builtin_popcount(dests)),
                   sources ? bytes : 0,
                   u16(scaled),
                   output};
      move.bias = bias;
    }
  }

  /// After the move.
  WCCL_DEVICE void post(Fifo fifo, Signature call, u64 scalar) {
    if (owes_header) port.post_header(fifo, call, bytes, scalar);
    if (owes_credit) port.post_credit(fifo);
  }

  WCCL_DEVICE static u64 scalar_of(const Task& task) {
    if (!Scales || task.scalar_address == 0) return Scales ? task.scalar : 0;
    u32 size = 0;
    with_number(task.what >> WHAT_TYPE_SHIFT & 15,
                [&](auto number) { size = sizeof(typename decltype(number)::Element); });
    u64 bits = 0;
    WCCL_ROLLED
    for (u32 i = 0; i < size; i++) bits |= u64(load<u8>(task.scalar_address + i)) << 8 * i;
    return bits;
  }
};

} // namespace wccl
