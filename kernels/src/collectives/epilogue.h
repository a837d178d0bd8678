// What becomes of a rounded result on its way to the rank's own output.
#pragma once

#include "team.h"

namespace wccl {

/// `fetch_bias` replaces `halves` with the bias of the same elements. Where the arithmetic is for
/// any type, both terms go round one loop, so that its code is there only once.
template <class Math, u32 Halves, class FetchBias>
WCCL_DEVICE void run_epilogue(Math& math, u32 (&halves)[Halves], FetchBias fetch_bias) {
#pragma unroll Math::kIsPlainSum ? 2 : 1
  for (u32 term = 0; term < 2; term++) {
    if (term == 1) fetch_bias();
    math.add(halves, term == 0, false, 0);
  }
  math.finish(halves, false);
}

/// For one word of a plain sum, whose bias is at hand.
template <class Sum> WCCL_DEVICE u64 through_epilogue(u64 rounded, u64 bias) {
  Sum sum;
  u32 halves[2] = {u32(rounded), u32(rounded >> 32)};
  run_epilogue(sum, halves,
               [&]() WCCL_INLINED { halves[0] = u32(bias), halves[1] = u32(bias >> 32); });
  return join(halves[0], halves[1]);
}

} // namespace wccl
