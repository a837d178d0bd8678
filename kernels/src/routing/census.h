// Finds the ranks that tokens go to, from their ids.
#pragma once

#include "../collectives/caching.h"
#include "way.h"

namespace wccl {

WCCL_DEVICE u32 first_rows(u32 rows) { return u32((u64(1) << rows) - 1); }

/// Of the tokens that go to a lane's rank.
struct Census {
  u32 total, before;
  /// A bit for each of the cell's.
  u32 picks;
  /// An id out of range that the lane has found, or 0, and its token.
  u32 bad_id, bad_token;

  /// Counts the tokens from `start` on that have a bit.
  WCCL_DEVICE void add(LaneMask tokens, u32 start, u32 cell_start, u32 cell) {
    const u32 place = cell_start - start;
    const LaneMask earlier = place < kWave ? tokens & ((LaneMask(1) << place) - 1) : tokens;
    total += __builtin_popcountll(tokens);
    before += start <= cell_start ? __builtin_popcountll(earlier) : 0;
    if (place < kWave) picks = u32(tokens >> place) & first_rows(cell);
  }
};

/// A bit for the rank of an id, and none for -1.
WCCL_DEVICE u32 rank_bit(const Routed& work, u32 id) {
  return ~id >> 31 << u32(u64(id) * work.expert_inverse >> 31) % MAX_ROUTED_RANKS;
}

/// The lanes whose `ranks` include this lane's.
template <class Way> WCCL_DEVICE LaneMask voters(const Routed& work, u32 ranks) {
  LaneMask ours = 0;
  Way::each_few(work.ranks, [&](u32 base) WCCL_INLINED {
    WCCL_UNROLL
    for (u32 rank = base; rank < base + Way::kPorts; rank++) {
      const LaneMask theirs = ballot(ranks >> rank & 1);
      ours = Way::tended() == rank ? theirs : ours;
    }
    return true;
  });
  return ours;
}

/// One token's ids, a lane for each. They are loaded first, and counted when there is time.
class Token {
  const u32 token, id;
  const bool exists;

public:
  WCCL_DEVICE Token(const Routed& work, u32 token)
      : token(token),
        id(load_if<u32>(token < work.tokens,
                        work.ids + 4 * (token * work.top_k + lesser(lane_id(), work.top_k - 1)))),
        exists(token < work.tokens) {}

  template <class Way> WCCL_DEVICE Census census(const Routed& work) const {
    const u32 picks = voters<Way>(work, exists ? rank_bit(work, id) : 0) != 0;
    return {picks, 0, picks, id + 1 > work.experts ? id : 0, token};
  }
};

/// The `voters` among the tokens from `start` to `end`, of which each lane takes one.
template <class Way>
WCCL_DEVICE LaneMask poll_tokens(const Routed& work, u32 start, u32 end, Census& census) {
  constexpr u32 kIds = 8;
  // Reading a token or an id twice does no harm, and takes no branch.
  const u32 token = lesser(start + lane_id(), end - 1);
  const u64 at = work.ids + 4 * token * work.top_k;
  // One more than the highest id, which makes -1 the least.
  u32 ranks = 0, above = 0, first = 0;
  WCCL_ROLLED
  do {
    u32 ids[kIds];
    WCCL_UNROLL
    for (u32 i = 0; i < kIds; i++) ids[i] = load<u32>(at + 4 * lesser(first + i, work.top_k - 1));
    // Or else ptxas waits for each load before it starts the next.
    wave_sync();
    WCCL_UNROLL
    for (const u32 id : ids) ranks |= rank_bit(work, id), above = above < id + 1 ? id + 1 : above;
  } while ((first += kIds) < work.top_k);
  if (above > work.experts && census.bad_id == 0)
    census.bad_id = above - 1, census.bad_token = token;
  return voters<Way>(work, start + lane_id() < end ? ranks : 0);
}

/// Of the tokens from `start` to `end`, for the cell that starts at `cell_start`.
template <class Way>
WCCL_DEVICE Census take_census(const Routed& work, u32 start, u32 end, u32 cell_start) {
  Census census{};
  end = lesser(end, work.tokens);
  WCCL_ROLLED
  for (; start < end; start += kWave)
    census.add(poll_tokens<Way>(work, start, end, census), start, cell_start, work.cell);
  return census;
}

/// The same of all tokens, in a simple call. The block's workers share the polling.
template <class Way> WCCL_DEVICE Census take_census_together(const Routed& work, u32 cell_start) {
  WCCL_SHARED LaneMask polls[MAX_SIMPLE_CAPACITY / kWave][Way::kPorts];
  // The last of several waves may be no worker, and have left.
  const u32 seat = Team(false).seat, waves = block_threads() / kWave, seats = waves - (waves > 1);
  Census census{};
  WCCL_ROLLED
  for (u32 start = seat * kWave; seat < seats && start < work.tokens; start += seats * kWave) {
    const LaneMask ours = poll_tokens<Way>(work, start, work.tokens, census);
    if (lane_id() < Way::kPorts) polls[start / kWave][lane_id()] = ours;
    wave_sync();
  }
  block_sync();
  WCCL_ROLLED
  for (u32 start = 0; start < work.tokens; start += kWave) {
    const LaneMask ours = polls[start / kWave][lane_id() % Way::kPorts];
    census.add(lane_id() < Way::kPorts ? ours : 0, start, cell_start, work.cell);
  }
  return census;
}

} // namespace wccl
