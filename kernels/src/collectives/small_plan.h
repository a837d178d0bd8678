// A plan over lines in which each warp has one tile of aligned words, as three phases that
// may each be missing: send, fold, gather. `Work::is_small` in the core says which plans fit.
//
// It takes fewer instructions than the general kernel, and loads lines along with their headers.
#pragma once

#include "caching.h"
#include "describe.h"
#include "exchange.h"
#include "math.h"

namespace wccl {

/// The peers of one phase, in order. Places that are left over hold no bytes.
struct PeerEnds {
  End from[SMALL_PORTS], to[SMALL_PORTS];
};

/// A plain sum or copy needs whole aligned words. Any other `Math` takes halves, and has no bias.
template <class Math> class SmallPlan {
  static constexpr bool kWhole = Math::kIsPlainSum || !Math::kFolds;

  const Work& work;
  const Task& task;
  Watch& watch;
  PeerEnds& ends;
  Exchange<Waiting::Patient> exchange;
  /// Of the tile in every chunk, and the chunk of this lane's link.
  const u32 start, link_chunk;
  Signature call{};

  WCCL_DEVICE u32 peers() const { return ~(1u << work.own); }
  WCCL_DEVICE Tile tile(u32 chunk) const { return even_tile(task, chunk, start, task.tile); }

  /// The members of a set take the first places, and the other lanes clear the rest.
  WCCL_DEVICE void list(End* places, u32 ports, End end) const {
    const u32 lane = lane_id(), below = place_in(ports);
    if (lane >= SMALL_PORTS) return;
    const bool member = ports >> lane & 1;
    end.bytes = member ? end.bytes : 0;
    places[member ? below : __builtin_popcount(ports) + lane - below] = end;
  }

  WCCL_DEVICE bool begin(u32 reads, u32 writes) {
    return exchange.begin(call, has_lane(reads), has_lane(writes)) == Waited::Ready;
  }

  /// Waits for the words of `ends.from` from `at` on.
  template <u32 Peers, u32 Rows> WCCL_DEVICE bool receive(u32 at, u64 (&words)[Peers][Rows]) {
    Pair lines[Peers][Rows];
    End from[Peers];
    const auto fetch = [&]() WCCL_INLINED {
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        from[peer] = ends.from[peer];
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++) {
          lines[peer][row] = {};
          if (at + row * kWordRow < from[peer].bytes)
            lines[peer][row] = load_shared<Pair>(from[peer].address + 2 * at + 2 * row * kWordRow);
        }
      }
    };
    return exchange.receive(call, fetch, [&]() WCCL_INLINED {
      u32 lacking = 0;
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++) {
          const u32 flag = at + row * kWordRow < from[peer].bytes ? from[peer].flag : 0;
          lacking |= flag_errors(lines[peer][row], flag);
          words[peer][row] = data_of(lines[peer][row]);
        }
      }
      await_loads();
      return lacking;
    });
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
    if constexpr (Math::kIsPlainSum)
      if (__builtin_expect(step.flags & STEP_EPILOGUE, 0))
        word = through_epilogue<Math>(word, load<u64>(address - task.output + task.epilogue.bias));
    if constexpr (kWhole) {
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
    const u32 ports = step.dests & peers();
    const Tile own = tile(chunk_for(step, link_chunk));
    list(ends.from, ports, {own.input, 0, own.bytes});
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
        if (!ready() || !begin(0, ports)) return false;
        list(ends.to, ports, exchange.outgoing(own.bytes));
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
    } while (base < own.most_bytes);
    exchange.end(call, own.bytes);
    wave_sync();
    return true;
  }

  template <u32 Peers, u32 Rows> WCCL_DEVICE bool fold(Step step) {
    const u32 reads = step.sources & peers(), writes = step.dests & peers();
    const Tile own = tile(step.chunk);
    const u32 bytes = own.bytes;
    const u32 count = __builtin_popcount(reads), dests = __builtin_popcount(writes);
    // The rank's own input goes in after this many peers, or never.
    const u32 place = step.sources >> work.own & 1 ? place_in(reads, work.own) : ~0u;
    if (!begin(reads, writes)) return false;
    if (writes != 0) list(ends.to, writes, exchange.outgoing(bytes));
    list(ends.from, reads, exchange.incoming(bytes));
    wave_sync();
    u32 base = 0;
    WCCL_ROLLED
    do {
      const u32 at = base + 8 * lane_id();
      u64 mine[Rows] = {}, words[Peers][Rows];
      WCCL_UNROLL
      for (u32 row = 0; row < Rows; row++) mine[row] = get(own.input, at, row, bytes);
      if (!receive(at, words)) return false;
      if (reads == ports_read(work)) admit_next_kernel(work);
#pragma unroll kWhole ? Rows : 1
      for (u32 row = 0; row < Rows; row++) {
        const u32 offset = at + row * kWordRow;
        if (offset >= bytes) break;
        const u64 word = fold_row(words, mine, row, count, place, step);
        WCCL_ROLLED
        for (u32 dest = 0; dest < dests; dest++)
          store_line(ends.to[dest].address + 2 * offset, ends.to[dest].flag, word);
        if (step.dests >> work.own & 1) put(own.output, at, row, bytes, word, step);
      }
      base += Rows * kWordRow;
    } while (base < bytes);
    exchange.end(call, bytes);
    wave_sync();
    return true;
  }

  template <u32 Peers, u32 Rows> WCCL_DEVICE bool gather(Step step) {
    const u32 ports = step.sources & peers();
    const Tile own = tile(chunk_for(step, link_chunk));
    if (!begin(ports, 0)) return false;
    list(ends.from, ports, exchange.incoming(own.bytes));
    list(ends.to, ports, {own.output, 0, own.bytes});
    wave_sync();
    u32 base = 0;
    WCCL_ROLLED
    do {
      const u32 at = base + 8 * lane_id();
      u64 words[Peers][Rows];
      if (!receive(at, words)) return false;
      admit_next_kernel(work);
      WCCL_UNROLL
      for (u32 peer = 0; peer < Peers; peer++) {
        const End to = ends.to[peer];
        WCCL_UNROLL
        for (u32 row = 0; row < Rows; row++)
          put(to.address, at, row, to.bytes, words[peer][row], step);
      }
      base += Rows * kWordRow;
    } while (base < own.most_bytes);
    exchange.end(call, 0);
    return true;
  }

  /// Copies a chunk from input to output.
  WCCL_DEVICE void copy_own(u32 chunk) const {
    constexpr u32 kRows = 4;
    const Tile own = tile(chunk);
    const u32 bytes = own.bytes;
    WCCL_ROLLED
    for (u32 at = 8 * lane_id(); at < bytes; at += kRows * kWordRow) {
      u64 words[kRows] = {};
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++) words[row] = get(own.input, at, row, bytes);
      await_loads();
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++) put(own.output, at, row, bytes, words[row], {});
    }
  }

public:
  WCCL_DEVICE SmallPlan(const Work& work, u32 job, Watch& watch, PeerEnds& ends)
      : work(work), task(work.task), watch(watch), ends(ends), exchange({&work.bank, job}, {watch}),
        start(job * work.task.tile), link_chunk(work.links[lane_id() % SMALL_PORTS].chunk) {}

  /// For up to `Peers` peers in a phase, `Rows` rows at a time. False if the call failed.
  template <u32 Peers, u32 Rows> WCCL_DEVICE bool run() {
    const Step sends = in_words(work.phases.send), folds = in_words(work.phases.fold),
               gathers = in_words(work.phases.gather);
    const bool takes_part = lane_id() < work.ports, is_own = lane_id() == work.own;
    const Link link = work.links[lane_id() % SMALL_PORTS];
    grid_dependency_wait();
    const u32 calls = takes_part ? exchange.open(link, !is_own).calls : 0;
    const bool failed = watch.begin();
    const auto ready = [&]() WCCL_INLINED {
      call = {broadcast(calls, work.own), task.kind, task.count};
      if (any(failed)) return false;
      if (exchange.fifo.channel == 0) watch.journal(call);
      return true;
    };
    if (!(sends.repeat != 0 ? send<Peers, Rows>(sends, ready) : ready())) return false;
    if ((sends.dests | gathers.sources) & ~peers())
      copy_own(sends.repeat != 0 && !(sends.flags & STEP_EACH) ? sends.chunk
                                                               : work.links[work.own].chunk);
    if constexpr (Math::kFolds)
      if (folds.repeat != 0 && !fold<Peers, Rows>(folds)) return false;
    if (gathers.repeat != 0 && !gather<Peers, Rows>(gathers)) return false;
    if (takes_part && !is_own) exchange.save(link);
    if (is_own)
      store(link.tracks + exchange.fifo.track() + __builtin_offsetof(Track, calls), calls + 1);
    return true;
  }
};

} // namespace wccl
