// The quick attempt at a sum in place, of aligned buffers among 2, 4 or 8 ranks. It speaks the
// protocol of `InPlace`, which takes over where it stops.
#pragma once

#include "in_place.h"
#include "move_vectors.h"
#include "quick.h"

namespace wccl {

/// This warp's spans of the rank's chunk.
template <class Sum, u32 Ranks>
WCCL_DEVICE void sum_spans(const Work& work, u32 worker, const Offer* buffers) {
  constexpr u32 kRows = Spans<Ranks>::kRows;
  const Spans<Ranks> spans({worker, work.executor.workers}, in_words(work.executor).unroll);
  const Task& task = work.task;
  const Step step = in_words(work.in_place);
  const int bytes = tile_length(task, step.chunk, u64(0), PIECE_BYTES);
  const u64 input = step.chunk * task.input_stride, output = step.chunk * task.output_stride;
  const CacheHint once = cache_hint(Reuse::Never);
  WCCL_ROLLED
  for (int at = spans.first + 16 * lane_id(); at < bytes; at += spans.stride) {
    const int left = lesser<int>(bytes - at, spans.bytes);
    const auto each_row = [&](auto body) WCCL_INLINED {
      WCCL_UNROLL
      for (u32 row = 0; row < kRows; row++)
        if (row == 0 || int(row * kVectorRow) < left) body(row, row * kVectorRow);
    };
    Pair values[Ranks][kRows] = {};
    WCCL_UNROLL
    for (u32 rank = 0; rank < Ranks; rank++) {
      const u64 from = buffers[rank].input + input + at;
      each_row([&](u32 row, u32 offset)
                   WCCL_INLINED { values[rank][row] = load_hinted(from + offset, once); });
    }
    await_loads();
    WCCL_UNROLL
    for (u32 row = 0; row < kRows; row++) values[0][row] = sum_row<Sum>(values, row, Ranks);
    WCCL_UNROLL
    for (u32 rank = 0; rank < Ranks; rank++) {
      const u64 to = buffers[rank].output + output + at;
      if (step.dests >> rank & 1)
        each_row([&](u32 row, u32 offset)
                     WCCL_INLINED { store_hinted(to + offset, values[0][row], once); });
    }
  }
}

/// Four lanes tend each rank, one for each line of its offer.
template <class Sum>
WCCL_DEVICE InPlaceProgress try_quick_in_place(const Work& work, u32 worker, const Watch& watch,
                                               Move& move) {
  const Task& task = work.task;
  const Fifo fifo{work.bank, worker};
  const u32 rank = lane_id() / 4, line = lane_id() % 4;
  const bool is_peer = rank < task.ranks && rank != work.own, leads = is_peer && line == 0;
  const Link& link = work.links[is_peer ? rank : work.own];
  const Offer offer = is_peer ? work.offers[rank] : Offer{task.input, task.output};
  const u64 own_track = work.links[work.own].tracks + fifo.track();
  const u64 theirs = link.inbox + fifo.control(), ours = link.outbox + fifo.control();

  prefetch(own_track);
  grid_dependency_wait();
  const u32 step = FIRST_STEP + load_now<u32>(link.tracks + fifo.track() + sizeof(Track));
  const u64 counts = load_now<u64>(own_track);
  const bool failed = watch.begin();
  const Signature call{u32(counts >> 32), task.what, task.count};
  const u32 flag = flag_of(call.sequence), done = u32(counts) + 1;
  const u64 signed_as = line == 0 ? join(call.sequence, call.what) : call.count;
  u64 word = line < 2 ? signed_as : line == 2 ? offer.input : offer.output;
  if (any(failed)) return kNothingMoved;
  release_buffers();
  if (is_peer) store_line(ours + OFFER_OFFSET + 16 * line, flag, word);
  if (worker == 0) watch.journal(call);

  bool declined = false;
  const auto poll = [&]() WCCL_INLINED {
    u32 missing = 0;
    if (is_peer) {
      const Pair offered = load_shared<Pair>(theirs + OFFER_OFFSET + 16 * line);
      declined = has_flag(load_shared<Pair>(link.inbox + fifo.header(step)), flag_of(step));
      word = data_of(offered);
      missing = flag_errors(offered, flag) | (line < 2 && word != signed_as);
    }
    return any(declined) ? 0 : missing;
  };
  if (!arrives(poll) || any(declined || (line >= 2 && word % 16 != 0))) return kOffered;
  admit_next_kernel(work);
  if (line == 2) move.offers[rank].input = word;
  if (line == 3) move.offers[rank].output = word;
  if (lane_id() == 0) move.counts = counts;
  wave_sync();

  acquire();
  if (task.ranks == 2) sum_spans<Sum, 2>(work, worker, move.offers);
  if (task.ranks == 4) sum_spans<Sum, 4>(work, worker, move.offers);
  if (task.ranks == 8) sum_spans<Sum, 8>(work, worker, move.offers);
  release();
  wave_sync();

  if (leads) store_shared<u64>(ours + DONE_OFFSET, done);
  const auto peers_done = [&]() WCCL_INLINED {
    return leads ? u32(load_shared<u64>(theirs + DONE_OFFSET)) ^ done : 0;
  };
  if (!arrives(peers_done)) return kAllMoved;
  if (leads) store_shared<u64>(ours + OFFER_OFFSET, 0);
  if (lane_id() == 0) store(own_track, join(done, call.sequence + 1));
  acquire();
  watch.end();
  return kLeft;
}

} // namespace wccl
