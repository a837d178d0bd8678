// The quick attempt at a one-shot all-reduce of a row or two for each warp. Each port has a group
// of lanes for its notices, and each lane has one word of every port's row.
#pragma once

#include "caching.h"
#include "exchange.h"
#include "math.h"

namespace wccl {

/// For a fold that takes its ports in a loop: registers cannot be indexed.
struct alignas(16) PortRows {
  u64 words[SMALL_PORTS][kWave];
};

/// The word at `address`, of which `left` bytes are in the tile. A plain sum has only whole ones.
template <class Math> WCCL_DEVICE u64 fetch_word(u64 address, u32 left) {
  using Brief = Waiter<Waiting::Brief>;
  if constexpr (Math::kIsPlainSum) return Brief::fetch<u64>(address);
  // A second load under a condition would be waited for alone.
  return join(Brief::fetch<u32>(address), Brief::fetch<u32>(address + (left > 4 ? 4 : 0)));
}

template <class Math> WCCL_DEVICE void put_word(u64 address, u32 left, u64 word) {
  if constexpr (Math::kIsPlainSum) return store_through(address, word);
  store_through(address, u32(word));
  if (left > 4) store_through(address + 4, u32(word >> 32));
}

/// Folds the word of each of the plan's ports, of which there are `Ports` at most.
template <class Math, u32 Ports, class Word>
WCCL_DEVICE u64 fold_ports(const Work& work, Word word) {
  if constexpr (Math::kIsPlainSum && Ports == 2) return Math::of(word(0), word(1));
  Math math(work);
#pragma unroll Math::kIsPlainSum ? Ports : 1
  for (u32 port = 0; port < Ports; port++)
    if (Ports == 2 || port < work.ports)
      math.add({u32(word(port)), u32(word(port) >> 32)}, port == 0, false, 0);
  u32 halves[2];
  math.finish(halves, !Math::kIsPlainSum && in_words(work.phases.fold).flags & STEP_FINISH);
  return join(halves[0], halves[1]);
}

/// For up to `Ports` ports. False if it gave up. If it `Keeps` the sums, they end up in the first
/// of the `rows` and not in the output. `at_once` comes before the loads, and `meanwhile` before
/// the wait.
template <class Math, u32 Ports, u32 Rows, bool Keeps, class AtOnce, class Meanwhile>
WCCL_DEVICE bool try_quick_sum(const Work& work, u32 job, Watch& watch, PortRows& rows,
                               AtOnce at_once, Meanwhile meanwhile) {
  using Brief = Waiter<Waiting::Brief>;
  // A lone peer has all the lanes.
  constexpr bool kPair = Ports == 2;
  constexpr u32 kGroups = kPair ? 1 : Ports, kGroup = kWave / kGroups;
  const Task& task = work.task;
  const Fifo fifo{&work.bank, job};
  const u32 port = kPair ? work.own ^ 1 : lane_id() / kGroup, place = lane_id() % kGroup;
  const bool takes_part = kPair || port < work.ports,
             is_peer = kPair || (takes_part && port != work.own);
  const u32 first = job * task.tile, start = first << task.element_shift;
  const u32 bytes = lesser(u32(task.total) - first, task.tile) << task.element_shift;
  const u32 summed = start + 8 * lane_id();
  const auto left = [&](u32 row)
                        WCCL_INLINED { return int(bytes - row * kWordRow - 8 * lane_id()); };
  const Link link = work.links[takes_part ? port : 0];
  const u64 input = task.input + summed,
            bias_at = Math::kIsPlainSum && !Keeps ? task.epilogue.bias : 0;
  const u64 calls_at = own_track(work, fifo) + __builtin_offsetof(Track, calls);
  Exchange<Waiting::Brief> exchange(fifo, {watch, place});

  prefetch(link.tracks + fifo.track());
  grid_dependency_wait();
  at_once();
  u64 words[Rows] = {};
  WCCL_UNROLL
  for (u32 row = 0; row < Rows; row++)
    if (left(row) > 0) words[row] = fetch_word<Math>(input + row * kWordRow, left(row));
  const u32 opened = exchange.open(link, is_peer).calls;
  const u32 calls = kPair ? Brief::fetch<u32>(calls_at) : opened;
  const bool failed = watch.begin();

  exchange.begin({}, false, is_peer & !failed);
  const End outgoing = exchange.outgoing(bytes);
  const LaneMask writers = kPair ? outgoing.bytes != 0 : ballot(outgoing.bytes != 0);
  const auto crosses = [&](u32 group, u32 row) WCCL_INLINED {
    return (left(row) > 0) & (writers >> group * kGroup & 1);
  };
  // This lane's line in the first row of a group's slot.
  const auto line_in = [](End slot, u32 group) WCCL_INLINED {
    if (!kPair)
      slot = {broadcast(slot.address, group * kGroup), broadcast(slot.flag, group * kGroup), 0};
    return End{slot.address + 16 * lane_id(), slot.flag, 0};
  };
  WCCL_UNROLL
  for (u32 group = 0; group < kGroups; group++) {
    const End to = line_in(outgoing, group);
    WCCL_UNROLL
    for (u32 row = 0; row < Rows; row++)
      if (crosses(group, row)) store_line(to.address + 2 * row * kWordRow, to.flag, words[row]);
  }
  const Signature call{kPair ? calls : shuffle(calls, work.own * kGroup), task.kind, task.count};
  exchange.end(call, bytes);
  if (__builtin_expect(any(failed | exchange.is_stuck()), 0)) return false;
  if (job == 0) watch.journal(call);
  meanwhile();
  u64 biases[Rows] = {}, results[Rows];
  WCCL_UNROLL
  for (u32 row = 0; row < Rows; row++)
    if (left(row) > 0 && bias_at != 0)
      biases[row] = Brief::fetch<u64>(bias_at + summed + row * kWordRow);

  exchange.begin(call, is_peer, false);
  End from[kGroups];
  Pair lines[kGroups][Rows];
  const auto each_line = [&](auto body) WCCL_INLINED {
    WCCL_UNROLL
    for (u32 group = 0; group < kGroups; group++) {
      WCCL_UNROLL
      for (u32 row = 0; row < Rows; row++) body(group, row, lines[group][row]);
    }
  };
  // Lines that are not fetched hold the rank's own word, and pass the check. Were that to skip
  // them, each load would be checked, and so awaited, before the next was made.
  each_line([&](u32 group, u32 row, Pair& line) WCCL_INLINED {
    if (row == 0) from[group] = line_in(exchange.incoming(bytes), group);
    const u64 own = kPair ? 0 : words[row];
    line = {join(u32(own), from[group].flag), join(u32(own >> 32), from[group].flag)};
  });
  const auto fetch = [&]() WCCL_INLINED {
    each_line([&](u32 group, u32 row, Pair& line) WCCL_INLINED {
      if (kPair ? left(row) > 0 : crosses(group, row))
        line = load_shared<Pair>(from[group].address + 2 * row * kWordRow);
    });
  };
  const auto lacking = [&]() WCCL_INLINED {
    u32 errors = 0;
    each_line([&](u32 group, u32, Pair& line)
                  WCCL_INLINED { errors |= flag_errors(line, from[group].flag); });
    return errors;
  };
  if (!exchange.receive(call, fetch, lacking)) return false;
  admit_next_kernel(work);

  WCCL_UNROLL
  for (u32 row = 0; row < Rows; row++) {
    if constexpr (!kPair && !Math::kIsPlainSum) {
      WCCL_UNROLL
      for (u32 group = 0; group < kGroups; group++)
        rows.words[group][lane_id()] = data_of(lines[group][row]);
    }
    // The order of two changes no plain sum.
    const u32 own = Math::kIsPlainSum ? 0 : work.own;
    u64& result = results[row] = fold_ports<Math, Ports>(work, [&](u32 source) WCCL_INLINED {
      if constexpr (kPair)
        return source == own ? words[row] : data_of(lines[0][row]);
      else
        return Math::kIsPlainSum ? data_of(lines[source][row]) : rows.words[source][lane_id()];
    });
    if constexpr (Math::kIsPlainSum)
      if (bias_at != 0) result = through_epilogue<Math>(result, biases[row]);
    if (!Keeps && left(row) > 0)
      put_word<Math>(task.output + summed + row * kWordRow, left(row), result);
  }
  if constexpr (Keeps) {
    WCCL_UNROLL
    for (u32 row = 0; row < Rows; row++) rows.words[row][lane_id()] = results[row];
    wave_sync();
  }
  exchange.end(call, 0);
  if (is_peer) exchange.save(link);
  if (lane_id() == 0) store(calls_at, call.sequence + 1);
  return true;
}

} // namespace wccl
