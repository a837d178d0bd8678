// One step's data movement, as the leading wave writes it down for its team.
#pragma once

#include "watch.h"

namespace wccl {

/// A source or a destination.
struct alignas(16) End {
  u64 address;
  /// The flag of its lines, or 0 for plain memory.
  u32 flag;
  u32 bytes;
};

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
  /// No move: the worker has finished, or has failed.
  kStop = 128,
  kFail = 256,
  /// One copy between lines and whole aligned words.
  kLineRun = 512,
};

struct alignas(16) MoveHead {
  u32 mode;
  u16 sources, dests;
  /// Of the longest source.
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
  /// The peers' registered buffers, while a job works in place.
  Offer offers[MAX_PORTS];
};

} // namespace wccl
