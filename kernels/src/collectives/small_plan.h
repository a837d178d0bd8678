// A plan over lines in which each warp has one tile of aligned words, as three phases that
// may each be missing: send, fold, gather. `Work::phases` in the core says which plans fit.
//
// It speaks the same protocol as the general kernel, so each rank may pick either. It takes fewer
// instructions, and loads lines along with their headers.
#pragma once

#include "caching.h"
#include "describe.h"
#include "math.h"
#include "move_words.h"

namespace wccl {

/// The peers of one phase, in order. Places that are left over hold no bytes.
struct PeerEnds {
  End from[SMALL_RANKS], to[SMALL_RANKS];
};

/// A plain sum needs whole aligned words. Any other `Math` takes halves, and has no bias.
template <class Math> class SmallPlan {
  static constexpr bool kWhole = Math::kIsPlainSum;

  const Work& work;
  const Task& task;
  Watch& watch;
  PeerEnds& ends;
  const Fifo fifo;
  /// Of the tile, in every chunk.
  const u32 start;
  Port port;
  Signature call{};

  WCCL_DEVICE u32 peers() const { return ~(1u << work.own); }

  WCCL_DEVICE u32 length(u32 chunk) const {
    return tile_length(task, chunk, start, task.tile_bytes);
  }
  WCCL_DEVICE u64 input(u32 chunk) const {
    return task.input + (chunk * u32(task.input_stride) + start);
  }
  WCCL_DEVICE u64 output(u32 chunk) const {
    return task.output + (chunk * u32(task.output_stride) + start);
  }

  /// The members of a set take the first places, and the other lanes clear the rest.
  WCCL_DEVICE void list(End* places, u32 ports, End end) const {
    const u32 lane = lane_id(), below = place_in(ports);
    if (lane >= SMALL_RANKS) return;
    const bool member = ports >> lane & 1;
    end.bytes = member ? end.bytes : 0;
    places[member ? below : __builtin_popcount(ports) + lane - below] = end;
  }

  WCCL_DEVICE End incoming(u32 bytes) const {
    return {port.inbox + fifo.lines(port.receiving()), flag_of(port.receiving()), bytes};
  }
  WCCL_DEVICE End outgoing(u32 bytes) const {
    return {port.outbox + fifo.lines(port.sending()), flag_of(port.sending()), bytes};
  }

  /// Waits until each of `ports` has a slot, and scrubs it if that is due.
  WCCL_DEVICE bool make_room(u32 ports) {
    const bool writes = has_lane(ports);
    if (__builtin_expect(!any(writes && !port.can_send_at_once(fifo)), 1)) return true;
    WCCL_ROLLED
    for (;;) {
      Obstacle obstacle;
      if (writes) port.load_credit(fifo);
      if (writes && !port.has_room(fifo)) obstacle.wait_for_room();
      if (!any(obstacle.state != 0)) break;
      if (!watch.spin(obstacle, call, lane_id)) return false;
    }
    watch.moved();
    port.scrub(fifo, writes);
    return true;
  }

  /// Waits for the headers of `ports`, and for their words from `at` on.
  template <u32 Peers, u32 Rows>
  WCCL_DEVICE bool receive(u32 ports, u32 at, u64 (&words)[Peers][Rows]) {
    const u64 header_at = port.inbox + fifo.header(port.receiving());
    WCCL_ROLLED
    for (;;) {
      Pair lines[Peers][Rows] = {};
      Signed header{};
      End from[Peers];
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        from[peer] = ends.from[peer];
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++)
          if (at + row * kWordRow < from[peer].bytes)
            lines[peer][row] = load_shared<Pair>(from[peer].address + 2 * at + 2 * row * kWordRow);
      }
      if (has_lane(ports)) header = Signed::load(header_at);
      Obstacle obstacle;
      obstacle.expect(header, flag_of(port.receiving()), call);
      if (!has_lane(ports)) obstacle.state = 0;
      u32 missing = obstacle.state;
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++) {
          const u32 flag = at + row * kWordRow < from[peer].bytes ? from[peer].flag : 0;
          missing |= flag_errors(lines[peer][row], flag);
          words[peer][row] = data_of(lines[peer][row]);
        }
      }
      await_loads();
      if (!any(missing != 0)) break;
      if (!watch.spin(obstacle, call, lane_id)) return false;
    }
    watch.moved();
    return true;
  }

  /// The word in `row`, counting from `at`, of a tile of `bytes`. It is 0 past the end.
  WCCL_DEVICE static u64 get(u64 tile, u32 at, u32 row, u32 bytes) {
    const u32 offset = at + row * kWordRow;
    const u64 address = tile + at + row * kWordRow;
    if constexpr (kWhole) return offset < bytes ? load<u64>(address) : 0;
    return join(load_if<u32>(offset < bytes, address),
                load_if<u32>(offset + 4 < bytes, address + 4));
  }

  WCCL_DEVICE void put(u64 tile, u32 at, u32 row, u32 bytes, u64 word, Step step) const {
    const u32 offset = at + row * kWordRow;
    const u64 address = tile + at + row * kWordRow;
    if (offset >= bytes) return;
    if constexpr (kWhole) {
      if (__builtin_expect(step.flags & STEP_BIAS, 0)) {
        Math sum;
        sum.add(word, true);
        sum.add(load<u64>(address - task.output + task.bias), false);
        word = sum.finish();
      }
      store_through(address, word);
    } else {
      store_through(address, u32(word));
      if (offset + 4 < bytes) store_through(address + 4, u32(word >> 32));
    }
  }

  /// Folds one row of `count` peers, with the rank's own after `place` of them.
  template <u32 Peers, u32 Rows>
  WCCL_DEVICE u64 fold_row(const u64 (&words)[Peers][Rows], const u64 (&mine)[Rows], u32 row,
                           u32 count, u32 place, Step step) const {
    Math math(work);
    if constexpr (kWhole) {
      WCCL_UNROLL
      for (u32 peer = 0; peer <= Peers; peer++) {
        if (peer == place) math.add(mine[row], false);
        if (peer < Peers && peer < count) math.add(words[peer][row], false);
      }
      return math.finish();
    }
    u32 halves[2];
    WCCL_ROLLED
    for (u32 input = 0; input < count + (place <= count); input++) {
      // Registers cannot be indexed.
      const u32 wanted = input == place ? Peers : input - (input > place);
      u64 word = 0;
      WCCL_UNROLL
      for (u32 index = 0; index < (Peers + 1) * Rows; index++)
        if (index == wanted * Rows + row)
          word = index < Peers * Rows ? words[index / Rows][index % Rows] : mine[index % Rows];
      math.add({u32(word), u32(word >> 32)}, input == 0, false, 0);
    }
    math.finish(halves, step.flags & STEP_FINISH);
    return join(halves[0], halves[1]);
  }

  /// The input's loads are under way while `ready` waits for the tracks.
  template <u32 Peers, u32 Rows, class Ready> WCCL_DEVICE bool send(Step step, Ready ready) {
    const u32 ports = step.dests & peers(), chunk = chunk_for(step, lane_id());
    const u32 bytes = length(chunk), longest = length(step.chunk);
    list(ends.from, ports, {input(chunk), 0, bytes});
    wave_sync();
    u32 base = 0;
    WCCL_ROLLED
    do {
      const u32 at = base + 8 * lane_id();
      u64 words[Peers][Rows] = {};
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        const End from = ends.from[peer];
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++)
          words[peer][row] = get(from.address, at, row, from.bytes);
      }
      if (base == 0) {
        if (!ready() || !make_room(ports)) return false;
        list(ends.to, ports, outgoing(bytes));
        wave_sync();
      }
      await_loads();
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        const End to = ends.to[peer];
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++)
          if (at + row * kWordRow < to.bytes)
            store_line(to.address + 2 * at + 2 * row * kWordRow, to.flag, words[peer][row]);
      }
      base += Rows * kWordRow;
    } while (base < longest);
    if (has_lane(ports)) port.post_header(fifo, call, bytes, 0);
    wave_sync();
    return true;
  }

  template <u32 Peers, u32 Rows> WCCL_DEVICE bool fold(Step step) {
    const u32 reads = step.sources & peers(), writes = step.dests & peers(),
              bytes = length(step.chunk);
    const u32 count = __builtin_popcount(reads), dests = __builtin_popcount(writes);
    // The rank's own input goes in after this many peers, or never.
    const u32 place = step.sources >> work.own & 1 ? place_in(reads, work.own) : ~0u;
    if (writes != 0) {
      if (!make_room(writes)) return false;
      list(ends.to, writes, outgoing(bytes));
    }
    list(ends.from, reads, incoming(bytes));
    wave_sync();
    u32 base = 0;
    WCCL_ROLLED
    do {
      const u32 at = base + 8 * lane_id();
      u64 mine[Rows] = {}, words[Peers][Rows];
      WCCL_UNROLL
      for (u32 row = 0; row < Rows; row++) mine[row] = get(input(step.chunk), at, row, bytes);
      if (!receive(reads, at, words)) return false;
#pragma unroll kWhole ? Rows : 1
      for (u32 row = 0; row < Rows; row++) {
        const u32 offset = at + row * kWordRow;
        if (offset >= bytes) break;
        const u64 word = fold_row(words, mine, row, count, place, step);
        WCCL_ROLLED
        for (u32 dest = 0; dest < dests; dest++)
          store_line(ends.to[dest].address + 2 * offset, ends.to[dest].flag, word);
        if (step.dests >> work.own & 1) put(output(step.chunk), at, row, bytes, word, step);
      }
      base += Rows * kWordRow;
    } while (base < bytes);
    if (has_lane(writes)) port.post_header(fifo, call, bytes, 0);
    if (has_lane(reads)) port.post_credit(fifo);
    wave_sync();
    return true;
  }

  template <u32 Peers, u32 Rows> WCCL_DEVICE bool gather(Step step) {
    const u32 ports = step.sources & peers(), chunk = chunk_for(step, lane_id());
    const u32 bytes = length(chunk), longest = length(step.chunk);
    list(ends.from, ports, incoming(bytes));
    list(ends.to, ports, {output(chunk), 0, bytes});
    wave_sync();
    u32 base = 0;
    WCCL_ROLLED
    do {
      const u32 at = base + 8 * lane_id();
      u64 words[Peers][Rows];
      if (!receive(ports, at, words)) return false;
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        const End to = ends.to[peer];
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++)
          put(to.address, at, row, to.bytes, words[peer][row], step);
      }
      base += Rows * kWordRow;
    } while (base < longest);
    if (has_lane(ports)) port.post_credit(fifo);
    return true;
  }

  /// Copies the rank's own chunk, or its only one, from input to output.
  WCCL_DEVICE void copy_own() const {
    constexpr u32 kRows = 4;
    const u32 chunk = task.chunks > 1 ? work.own : 0, bytes = length(chunk);
    WCCL_ROLLED
    for (u32 at = 8 * lane_id(); at < bytes; at += kRows * kWordRow) {
      u64 words[kRows] = {};
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++) words[row] = get(input(chunk), at, row, bytes);
      await_loads();
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++) put(output(chunk), at, row, bytes, words[row], {});
    }
  }

public:
  WCCL_DEVICE SmallPlan(const Work& work, u32 job, Watch& watch, PeerEnds& ends)
      : work(work), task(work.task), watch(watch), ends(ends), fifo{work.bank, job},
        start(job * work.task.tile_bytes) {}

  /// For up to `Peers` peers in a phase, `Rows` rows at a time. False if the call failed.
  template <u32 Peers, u32 Rows> WCCL_DEVICE bool run() {
    const Step sends = in_words(work.steps[PHASE_SEND]), folds = in_words(work.steps[PHASE_FOLD]),
               gathers = in_words(work.steps[PHASE_GATHER]);
    const bool takes_part = lane_id() < task.ranks, is_own = lane_id() == work.own;
    const u64 tracks = work.links[lane_id() % SMALL_RANKS].tracks + fifo.track();
    grid_dependency_wait();
    const Track track = port.open(work, fifo, takes_part);
    const bool failed = watch.begin();
    const auto ready = [&]() WCCL_INLINED {
      call = {broadcast(track.calls, work.own), task.what, task.count};
      if (fifo.channel == 0) watch.journal(call);
      return !any(failed);
    };
    if (!(sends.repeat != 0 ? send<Peers, Rows>(sends, ready) : ready())) return false;
    if (work.steps[PHASE_OWN].repeat != 0) copy_own();
    if (folds.repeat != 0 && !fold<Peers, Rows>(folds)) return false;
    if (gathers.repeat != 0 && !gather<Peers, Rows>(gathers)) return false;
    admit_next_kernel(work);
    if (takes_part) {
      store<u64>(tracks, join(port.sent, track.calls + is_own));
      store<u32>(tracks + sizeof(Track), port.received);
    }
    watch.end();
    return true;
  }
};

} // namespace wccl
