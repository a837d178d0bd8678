// The quick attempt at a sum in place, of aligned buffers among 2, 4 or 8 ports. `InPlace`
// takes over where it stops.
#pragma once

#include "fences.h"
#include "in_place.h"
#include "move_vectors.h"

namespace wccl {

/// This warp's spans of the rank's chunk.
template <class Sum, u32 Ports>
WCCL_DEVICE void sum_spans(const Work& work, u32 worker, const Offer* buffers) {
  constexpr u32 kRows = Spans<Ports>::kRows;
  const Spans<Ports> spans({worker, work.executor.workers}, in_words(work.executor).unroll);
  const Task& task = work.task;
  const Step step = in_words(work.in_place);
  const Tile tile = even_tile(task, step.chunk, u64(0), PIECE_BYTES);
  const int bytes = tile.bytes;
  const u64 input = tile.input - task.input, output = tile.output - task.output;
  const CacheHint once = cache_hint(Reuse::Never);
  const CacheHint written = cache_hint(norms(work) ? Reuse::Normal : Reuse::Never);
  WCCL_ROLLED
  for (int at = spans.first + 16 * lane_id(); at < bytes; at += spans.stride) {
    const int left = lesser<int>(bytes - at, spans.bytes);
    const auto each_row = [&](auto body) WCCL_INLINED {
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (row == 0 || int(row * kVectorRow) < left) body(row, row * kVectorRow);
    };
    Pair values[Ports][kRows] = {};
    WCCL_UNROLL
    for (u32 port = 0; port < Ports; port++) {
      const u64 from = buffers[port].input + input + at;
      each_row([&](u32 row, u32 offset)
                   WCCL_INLINED { values[port][row] = load_hinted(from + offset, once); });
    }
    await_loads();
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++)
      values[0][row] =
          Ports == 2 ? Sum::of(values[0][row], values[1][row]) : sum_row<Sum>(values, row, Ports);
    WCCL_UNROLL
    for (u32 port = 0; port < Ports; port++) {
      const u64 to = buffers[port].output + output + at;
      if (step.dests >> port & 1)
        each_row([&](u32 row, u32 offset)
                     WCCL_INLINED { store_hinted(to + offset, values[0][row], written); });
    }
  }
}

/// Four lanes tend each port, one for each line of its offer.
template <class Sum>
WCCL_DEVICE InPlaceProgress try_quick_in_place(const Work& work, u32 worker, Watch& watch,
                                               Move& move) {
  const Task& task = work.task;
  const Fifo fifo{&work.bank, worker};
  const u32 port = lesser<u32>(lane_id() / 4, work.ports - 1), place = lane_id() % 4;
  const bool is_peer = lane_id() / 4 < work.ports && port != work.own;
  const Link link = work.links[port];
  const Offer offer = work.offers[port];
  const Waiter<Waiting::Brief> waiter{watch, place};
  if (lane_id() == 0) move.offers[work.own] = {task.input, task.output};

  prefetch(own_track(work, fifo));
  grid_dependency_wait();
  const Meeting meeting(work, waiter, link, is_peer, fifo,
                        waiter.fetch<u64>(own_track(work, fifo)));
  const u32 declining_step = meeting.declining_step();
  if (any(watch.begin())) return kNothingMoved;
  release_buffers();
  meeting.offer(offer);
  if (worker == 0) watch.journal(meeting.call());
  const Answer answer = meeting.await_offers(declining_step, move.offers[port], [] {});
  if (lane_id() == 0) move.counts = meeting.counts;
  wave_sync();
  const Offer theirs = move.offers[port];
  if (any(answer != Answer::Offered || (theirs.input | theirs.output) % 16 != 0)) return kOffered;
  admit_next_kernel(work);

  acquire();
  if (norms_as_it_pulls(work, move)) return kMet;
  if (work.ports == 2) sum_spans<Sum, 2>(work, worker, move.offers);
  if (work.ports == 4) sum_spans<Sum, 4>(work, worker, move.offers);
  if (work.ports == 8) sum_spans<Sum, 8>(work, worker, move.offers);
  // A pull has only read the peer's buffer, and its stores have waited for that.
  if (kCostlyFences || work.form != Form::Swap) release();
  wave_sync();

  meeting.post_done();
  if (!meeting.part()) return kAllMoved;
  acquire();
  return kLeft;
}

} // namespace wccl
