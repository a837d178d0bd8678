// Tests and times the links that map memory, when ranks join.
#include "descriptor.h"
#include <wccl/platform.h>

using namespace wccl;

/// One peer.
struct LinkEnds {
  /// A bulk slot of each direction.
  u64 inbox, outbox;
  /// The word for the peer, and the one that it should write.
  u64 sent, expected;
  /// The kernel sets it to whether that word has come.
  u64 heard;
};

/// Words in host memory, with the `LinkEnds` behind them.
struct LinkBoard {
  /// The kernel has written to all peers.
  u64 written;
  /// The host says that all peers have written too, and the kernel that it has seen that.
  u64 last_call, heeded;
};

struct LinkTrial {
  u64 board;
  u32 peers;
  /// 1 if the test may wait for peers that are late.
  u32 is_patient;
  /// If either is not 0, the kernel does not test. It makes so many round trips to the first peer,
  /// and writes so many bytes to each, `span` bytes at a time.
  u32 trips, bytes, span;
  /// Not from the board: every wave's read of host memory would be timed with the link.
  u64 outboxes[MAX_PORTS];
};

#define WCCL_BOARD(field) (trial.board + __builtin_offsetof(LinkBoard, field))
#define WCCL_END(peer, field)                                                                      \
  (trial.board + sizeof(LinkBoard) + (peer) * sizeof(LinkEnds) +                                   \
   __builtin_offsetof(LinkEnds, field))

WCCL_DEVICE u64 word(u64 address) { return load_shared<u64>(address); }

/// Stores to each peer and polls for its store, as a collective will.
WCCL_DEVICE void test(const LinkTrial& trial) {
  for (u32 peer = lane_id(); peer < trial.peers; peer += kWave)
    store_shared<u64>(word(WCCL_END(peer, outbox)), word(WCCL_END(peer, sent)));
  release();
  wave_sync();
  if (lane_id() == 0) store_shared<u64>(WCCL_BOARD(written), 1);
  release();
  u64 deadline = clock_ticks() + trial.is_patient * kMostTicksPerSecond;
  for (bool heeded = false, lacks = true, is_late = false; lacks && !is_late; pause()) {
    if (!heeded && any(word(WCCL_BOARD(last_call)) != 0)) {
      heeded = true;
      deadline = clock_ticks() + kMostTicksPerSecond / 20;
      if (lane_id() == 0) store_shared<u64>(WCCL_BOARD(heeded), 1);
      acquire();
    }
    // The last look comes after the deadline, however long the wave was held up.
    is_late = any(i64(clock_ticks() - deadline) >= 0);
    bool unheard = false;
    for (u32 peer = lane_id(); peer < trial.peers; peer += kWave) {
      const bool heard = word(word(WCCL_END(peer, inbox))) == word(WCCL_END(peer, expected));
      store_shared<u64>(WCCL_END(peer, heard), heard);
      unheard |= !heard;
    }
    lacks = any(unheard);
  }
  release();
}

/// The blocks are a multiple of the peers, and write to all of them at once.
WCCL_DEVICE void load_links(const LinkTrial& trial) {
  const u64 outbox = trial.outboxes[block_id() % trial.peers];
  for (u32 trip = 0; trip < trial.trips; trip++) {
    if (thread_id() == 0) store_shared<u64>(outbox, trip);
    release();
  }
  const u32 first = 16 * (block_id() / trial.peers * block_threads() + thread_id());
  const u32 stride = 16 * (grid_blocks() / trial.peers * block_threads());
  // With no fence: one in each wave would take far longer than the data.
  for (u32 done = 0; done < trial.bytes; done += trial.span) {
    const u32 end = trial.bytes - done < trial.span ? trial.bytes - done : trial.span;
    for (u32 at = first; at < end; at += stride) store<Pair>(outbox + at, {at, done});
  }
}

/// A test takes one wave.
WCCL_KERNEL(256) void wccl_try_links(WCCL_ARGS(LinkTrial) trial) {
  if (trial.trips != 0 || trial.bytes != 0)
    load_links(read_on_demand(trial));
  else
    test(trial);
}
