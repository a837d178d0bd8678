// Makes the output of a failed call unmistakable.
#pragma once

#include "move.h"

namespace wccl {

/// Fills some of the workers' shares of an output with ones.
WCCL_DEVICE void poison(Split team, u32 workers, Shares shares, u64 output, u64 bytes) {
  const u64 share = (bytes >> (31 - __builtin_clz(workers))) + 1;
  const u32 thread = team.wave * kWave + lane_id(), threads = team.waves * kWave;
  WCCL_ROLLED
  for (u32 index = shares.first; index < shares.first + shares.count; index++) {
    const u64 start = share * (index < workers ? index : index - workers);
    const u64 first = output + start, end = output + lesser(start + share, bytes);
    WCCL_ROLLED
    for (u64 word = (first & ~u64(7)) + 8 * thread; word < end; word += 8 * threads) {
      if (word >= first && word + 8 <= end) {
        store<u64>(word, ~u64(0));
        continue;
      }
      WCCL_ROLLED
      for (u64 byte = word < first ? first : word; byte < lesser(word + 8, end); byte++)
        store<u8>(byte, 0xFF);
    }
  }
}

/// The same for all that a plan writes.
WCCL_DEVICE void poison_results(const Work& work, Split team, Shares shares) {
  const Norm& norm = work.norm;
  const u64 bytes = work.output_bytes;
  WCCL_ROLLED
  for (u32 index = 0; index < 4; index++) {
    const u64 start = index == 0   ? work.task.output
                      : index == 1 ? norm.residual
                      : index == 2 ? norm.quantised
                                   : norm.scales;
    const u64 length = index < 2 ? bytes : index == 2 ? work.task.count : 4 * norm.rows;
    if (start != 0) poison(team, work.executor.workers, shares, start, length);
  }
}

} // namespace wccl
