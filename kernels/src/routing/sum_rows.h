// Sums each token's rows, from the slots or the inputs that they lie in.
#pragma once

#include "../collectives/math.h"
#include "../collectives/ragged.h"
#include "rows.h"

namespace wccl {

/// Each lane's rank has rows for the `picks` of some tokens. They are summed in rank order, and
/// loaded several at a time whichever tokens they are of.
template <class T, bool Ragged>
WCCL_DEVICE void sum_rows(u32 tokens, u32 picks, Column from, Column to, u32 bytes) {
  constexpr u32 kSources = Ragged ? 1 : 8, kRows = Ragged ? 1 : 64 / kWave;
  const CacheHint once = cache_hint(Reuse::Never);
  WCCL_ROLLED
  for (u32 start = 0; start < bytes; start += kRows * kVectorRow) {
    const u32 at = start + 16 * lane_id();
    const auto length = [&](u32 row) WCCL_INLINED {
      const u32 left = bytes - lesser(at + row * kVectorRow, bytes);
      return Ragged ? lesser(left, 16u) : left != 0 ? 16 : 0;
    };
    PlainSum<T> sums[kRows][2];
    u64 next = from.address, output = to.address + at;
    LaneMask left = 0;
    WCCL_ROLLED
    for (u32 token = 0; token < tokens;) {
      Pair held[kSources][kRows];
      // A bit for each source that is its token's last. A token that has none reads as zeros.
      u32 lasts = 0, sources = 0;
      WCCL_UNROLL
      for (u32 source = 0; source < kSources; source++) {
        const bool is_wanted = token < tokens;
        if (left == 0) left = ballot(is_wanted && (picks >> token % MAX_CELL & 1));
        const u32 lane = left != 0 ? lowest_lane(left) : 0;
        const u64 address = broadcast(next, lane) + at;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++) {
          const u32 wanted = left != 0 ? length(row) : 0;
          held[source][row] = Ragged
                                  ? load_vector<true>(address, wanted)
                                  : load_hinted_if(wanted != 0, address + row * kVectorRow, once);
        }
        next += left != 0 && lane_id() == lane ? from.stride : 0;
        left &= left - 1;
        sources += is_wanted, token += left == 0, lasts |= u32(left == 0) << source;
      }
      await_loads();
      WCCL_UNROLL
      for (u32 source = 0; source < kSources; source++) {
        if (source >= sources) break;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++) {
          sums[row][0].add(held[source][row].first, false);
          sums[row][1].add(held[source][row].second, false);
        }
        if (!(lasts >> source & 1)) continue;
        WCCL_UNROLL
        for (u32 row = 0; row < kRows; row++) {
          const Pair sum{sums[row][0].finish(), sums[row][1].finish()};
          store_vector<Ragged>(output + row * kVectorRow, sum, length(row));
          sums[row][0] = sums[row][1] = {};
        }
        output += to.stride;
      }
      wave_sync();
    }
  }
}

} // namespace wccl
