// The FIFO step of `wccl_core::layout`, for one channel with one peer. Each port's lane, or group
// of lanes, has its own exchange, and the whole wave calls every method.
//
// A step is `begin`, a move between the rank's buffers and the `outgoing` and `incoming` slots, and
// `end`. Unless the wait yields, the move calls `receive` for what it reads.
#pragma once

#include "waiting.h"

namespace wccl {

/// `Scales` is for the kernels that may premultiply.
template <Waiting How, bool Scales = false> class Exchange {
  static constexpr bool kIsBrief = Waiter<How>::kIsBrief;

  Waiter<How> waiter;
  u64 inbox = 0, outbox = 0;
  /// Steps done in each direction, and how many of ours the peer was last known to have read.
  u32 sent = 0, received = 0, credit = 0;
  /// Of the step under way.
  bool reads = false, writes = false, stuck = false;

  WCCL_DEVICE u32 sending() const { return FIRST_STEP + sent; }
  WCCL_DEVICE u32 receiving() const { return FIRST_STEP + received; }

  WCCL_DEVICE void connect(const Link& link) {
    inbox = link.inbox;
    outbox = link.outbox;
    waiter.rank = link.rank;
  }

  /// A quick attempt needs only the counts.
  WCCL_DEVICE Track load_track(u64 at) const {
    if constexpr (!kIsBrief) return load<Track>(at);
    const u64 counts = waiter.template fetch<u64>(at);
    return {u32(counts), u32(counts >> 32), 0, 0};
  }

  WCCL_DEVICE void load_credit() {
    credit = u32(load_shared<u64>(inbox + fifo.control() + CREDIT_OFFSET));
  }

  /// The credit is ahead when the peer has read what a quick attempt sent before it gave up.
  WCCL_DEVICE bool has_room() const { return int(sent - credit) < int(fifo.bank->slots); }
  WCCL_DEVICE bool is_scrubbed() const {
    return sending() % SCRUB_PERIOD >= SCRUB_PERIOD - fifo.bank->slots;
  }

  /// Zeroes the line slots that are due.
  WCCL_DEVICE void scrub() const {
    LaneMask due = ballot(writes && is_scrubbed());
    if (__builtin_expect(due == 0, 1)) return;
    WCCL_ROLLED
    for (; due != 0; due &= due - 1) {
      const u64 slot = shuffle(outbox + fifo.lines(sending()), lowest_lane(due));
      WCCL_ROLLED
      for (u32 at = 16 * lane_id(); at < 2 * fifo.bank->line_bytes; at += 16 * kWave)
        store_line(slot + at, 0, 0, 0);
    }
    release();
    wave_sync();
  }

  /// Looks for the header, for room and for the caller's lines, all in one trip to memory.
  template <class Fetch, class Lacking>
  WCCL_DEVICE Waited await(Signature call, bool for_header, bool for_room, Fetch fetch_lines,
                           Lacking lacking_lines) {
    const u64 header_at = inbox + fifo.header(receiving());
    return waiter.until(call, [&]() WCCL_INLINED {
      Notice<2 + Scales, kIsBrief> header(waiter.place);
      if (for_room && !has_room()) load_credit();
      fetch_lines();
      if (for_header) header.fetch(header_at);
      Obstacle obstacle = header.check(flag_of(receiving()), call);
      if (!for_header) obstacle.late = obstacle.wrong = 0;
      if constexpr (Scales) their_scalar = header.word(2);
      obstacle.full = for_room && !has_room();
      obstacle.lacking = lacking_lines();
      return obstacle;
    });
  }

public:
  Fifo fifo;
  /// The premultiplier in the header that has just come.
  u64 their_scalar = 0;

  WCCL_DEVICE Exchange(Fifo fifo, Waiter<How> waiter) : waiter(waiter), fifo(fifo) {}

  /// Takes up both directions, for a collective. Returns the outgoing track.
  WCCL_DEVICE Track open(const Link& link, bool is_peer) {
    connect(link);
    const Track track = load_track(link.tracks + fifo.track());
    received = waiter.template fetch<u32>(link.tracks + fifo.track() + sizeof(Track));
    if (is_peer) load_credit();
    sent = track.steps;
    return track;
  }

  /// For a peer's link. Until then, the steps since `open` have not happened.
  WCCL_DEVICE void save(const Link& link) const {
    if (waiter.place != 0) return;
    store(link.tracks + fifo.track(), sent);
    store(link.tracks + fifo.track() + sizeof(Track), received);
  }

  WCCL_DEVICE u64 track_of(const Route& route) const {
    return route.link.tracks + fifo.track() +
           (route.direction == ROUTE_RECEIVE ? sizeof(Track) : 0);
  }

  /// Takes up one direction, for transfers. The caller saves the track, with `steps`.
  WCCL_DEVICE Track open(const Route& route) {
    connect(route.link);
    const Track track = load_track(track_of(route));
    if (route.direction == ROUTE_SEND) load_credit();
    sent = received = track.steps;
    return track;
  }

  WCCL_DEVICE u32 steps(u32 direction) const { return direction == ROUTE_SEND ? sent : received; }

  /// Starts a step that reads this lane's peer, writes to it, or both. A wait that yields must not
  /// start a move that could block, so it looks for the header too.
  ///
  /// A brief one is always ready, but may leave the lane `is_stuck`, writing nothing. With a branch
  /// here, addresses would be worked out after the counts have come instead of meanwhile.
  WCCL_DEVICE Waited begin(Signature call, bool reading, bool writing) {
    reads = reading;
    writes = writing;
    const bool room = has_room(), scrubbed = is_scrubbed(), delayed = writes & (!room | scrubbed);
    if constexpr (kIsBrief) {
      stuck = delayed;
      writes &= !delayed;
      return Waited::Ready;
    }
    if (How == Waiting::Patient && __builtin_expect(!any(delayed), 1)) return Waited::Ready;
    const Waited waited =
        await(call, How == Waiting::Yielding && reads, writes, [] {}, [] { return 0; });
    if (waited == Waited::Ready) scrub();
    return waited;
  }

  WCCL_DEVICE bool is_stuck() const { return stuck; }

  /// The step's slots. They hold no bytes in a lane that does not use them.
  WCCL_DEVICE End outgoing(u32 bytes, bool lines = true) const {
    return fifo.slot_end(outbox, sending(), lines, writes ? bytes : 0);
  }
  WCCL_DEVICE End incoming(u32 bytes, bool lines = true) const {
    return fifo.slot_end(inbox, receiving(), lines, reads ? bytes : 0);
  }

  /// Waits for the header along with some lines: `fetch` starts their loads, and `lacking` is 0
  /// once they have come.
  template <class Fetch, class Lacking>
  WCCL_DEVICE bool receive(Signature call, Fetch fetch, Lacking lacking) {
    return await(call, reads, false, fetch, lacking) == Waited::Ready;
  }

  /// Whether the peer has yet to read some step.
  WCCL_DEVICE bool is_unread() { return load_credit(), int(sent - credit) > 0; }

  WCCL_DEVICE bool has_header() const {
    return has_flag(load_shared<Pair>(inbox + fifo.header(receiving())), flag_of(receiving()));
  }

  /// Offsets in the channel's control block.
  WCCL_DEVICE u32 told(u32 offset) const {
    return load_shared<u32>(inbox + fifo.control() + offset);
  }
  WCCL_DEVICE void tell(u32 offset, u64 word) const {
    store_shared(outbox + fifo.control() + offset, word);
  }

  template <class Look> WCCL_DEVICE bool until(Signature call, Look look) const {
    return waiter.until(call, look) == Waited::Ready;
  }

  /// The next step reads the same slot again.
  WCCL_DEVICE void keep_slot() { reads = false; }

  /// Tells the peer of the `bytes` that were written, and frees the slot that was read.
  WCCL_DEVICE void end(Signature call, u32 bytes, u64 scalar = 0) {
    if (writes)
      Notice<3, kIsBrief>(waiter.place)
          .post(outbox + fifo.header(sending()), flag_of(sending()), call, bytes, scalar);
    sent += writes;
    received += reads;
    if (reads && waiter.place == 0)
      store_shared<u64>(outbox + fifo.control() + CREDIT_OFFSET, received);
  }
};

} // namespace wccl
