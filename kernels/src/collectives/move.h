// One step's data movement, as the leading wave writes it down for its team.
#pragma once

#include "watch.h"

namespace wccl {

constexpr u32 kWordRow = 8 * kWave, kVectorRow = 16 * kWave;

enum MoveMode : u32 {
  /// Folds all sources into every destination. Without it, source i is copied to destination i.
  kFold = 1,
  /// All ends are plain and aligned, so whole vectors go first.
  kVectors = 2,
  /// There is more than vectors.
  kWords = 4,
  kAcquire = 8,
  kRelease = 16,
  kDivide = 32,
  /// The destinations, but for the output, are slots that a peer will soon read.
  kToSlots = 64,
  /// One copy between lines and whole aligned words.
  kLineRun = 128,
  /// Every worker makes the same move, and they split it.
  kSpread = 256,
  /// The move is one of several pairs of ends, each folded with its own bias.
  kMoreParts = 512,
  /// No move: the worker has finished, has failed, or cannot work in place.
  kStop = 1024,
  kFail = 2048,
  kDeclined = 4096,
  /// The first source, or every destination but the output, is `Wire::Sums`.
  kFromSums = 8192,
  kToSums = 16384,
  /// No move: the worker has met its partners, and is to run the plan's steps or its norm in their
  /// buffers.
  kVisit = 32768,
  /// The move is a sum with slots of this form.
  kInt8 = 65536,
  kInt4 = 131072,
};

struct alignas(16) MoveHead {
  u32 mode;
  u16 sources, dests;
  /// No source is longer. In a fold, all are this long.
  u32 bytes;
  /// The set of sources that are premultiplied.
  u16 scaled;
  /// The destination that is the rank's output, and gets the bias, or `MAX_PORTS`.
  u16 output;
};

struct Move {
  MoveHead head;
  End from[MAX_PORTS], to[MAX_PORTS];
  u64 scalars[MAX_PORTS];
  u64 bias;
  /// Set by any wave that gave up waiting for lines.
  u32 abandoned;
  Shares shares;
  /// The pairs of ends after the first that have yet to move.
  u32 parts;
  /// While a call works in place: the peers' buffers, and the counts of the first channel.
  Offer offers[MAX_PORTS];
  u64 counts;

  /// Makes the last of the `parts` the first pair. For one lane.
  WCCL_DEVICE void take_part() {
    if (bias != 0) bias += to[parts].address - to[0].address;
    from[0] = from[parts];
    to[0] = to[parts];
    head.bytes = to[parts].bytes;
    head.mode &= --parts > 0 ? ~kAcquire : ~(kAcquire | kMoreParts);
  }
};

/// Goes through all sources at one offset, then through all at the next.
struct Cursor {
  u32 source, offset;

  WCCL_DEVICE void advance(MoveHead head, u32 stride) {
    const bool wraps = ++source == head.sources;
    source = wraps ? 0 : source;
    offset += wraps ? stride : 0;
  }
};

/// A wave's place among those that share a move.
struct Split {
  u32 wave, waves;
};

} // namespace wccl
