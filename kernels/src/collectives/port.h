// The FIFO protocol of `wccl_core::layout`. Lane p of the leading wave tends port p.
#pragma once

#include "team.h"

namespace wccl {

WCCL_DEVICE u32 flag_of(u32 step) { return step | FLAG_BIT; }

/// Two flagged words: 8 bytes of data.
WCCL_DEVICE void store_line(u64 address, u32 flag, u32 low, u32 high) {
  store_shared<Pair>(address, {join(low, flag), join(high, flag)});
}

WCCL_DEVICE void store_line(u64 address, u32 flag, u64 word) {
  store_line(address, flag, u32(word), u32(word >> 32));
}

/// 0 if the line has the flag. Many of these join without a branch.
WCCL_DEVICE u32 flag_errors(Pair line, u32 flag) {
  return (u32(line.first >> 32) ^ flag) | (u32(line.second >> 32) ^ flag);
}

WCCL_DEVICE bool has_flag(Pair line, u32 flag) { return flag_errors(line, flag) == 0; }
WCCL_DEVICE u64 data_of(Pair line) { return join(u32(line.first), u32(line.second)); }

/// Comes before an offer, since peers may touch the buffers as soon as they see that. On NVIDIA the
/// end of the kernel that wrote them has released them already.
WCCL_DEVICE void release_buffers() {
#if !WCCL_NVPTX
  release();
#endif
}

/// What names a call in a header, an offer, the journal or a report.
struct Signature {
  u32 sequence, what;
  u64 count;

  /// A header keeps the payload's length above the count.
  WCCL_DEVICE u32 last_value(u32 bytes) const { return u32(count >> 32) | (bytes + 7) / 8 << 16; }

  WCCL_DEVICE void store(u64 address, u32 flag, u32 bytes = 0) const {
    store_line(address, flag, sequence, what);
    store_line(address + 16, flag, u32(count), last_value(bytes));
  }

  WCCL_DEVICE bool operator!=(const Signature& other) const {
    return (sequence != other.sequence) | (what != other.what) | (count != other.count);
  }
};

/// A signature as a peer has written it, or has yet to.
struct Signed {
  Pair first, second;

  WCCL_DEVICE static Signed load(u64 at) {
    return {load_shared<Pair>(at), load_shared<Pair>(at + 16)};
  }
  WCCL_DEVICE bool has(u32 flag) const { return has_flag(first, flag) && has_flag(second, flag); }
  WCCL_DEVICE Signature signature() const {
    return {u32(first.first), u32(first.second), data_of(second) << 16 >> 16};
  }
};

/// Offsets in a mailbox of one channel's FIFO.
struct Fifo {
  const Bank& bank;
  u32 channel;

  WCCL_DEVICE u32 control() const {
    return bank.control_offset + channel * (HEADERS_OFFSET + bank.slots * HEADER_BYTES);
  }
  WCCL_DEVICE u32 header(u32 step) const {
    return control() + HEADERS_OFFSET + slot(step) * HEADER_BYTES;
  }
  WCCL_DEVICE u32 slot(u32 step) const { return step & (bank.slots - 1); }
  /// The step comes last, since it has to be loaded first.
  WCCL_DEVICE u32 payload(u32 offset, u32 channels, u32 bytes, u32 step) const {
    return offset + channel * bytes + slot(step) * (channels * bytes);
  }
  WCCL_DEVICE u32 lines(u32 step) const {
    return payload(bank.lines_offset, bank.channels, 2 * bank.line_bytes, step);
  }
  WCCL_DEVICE u32 bulk(u32 step) const {
    return payload(bank.bulk_offset, bank.bulk_channels, bank.bulk_bytes, step);
  }
  /// Among a link's tracks, of the outgoing one. The incoming one follows it.
  WCCL_DEVICE u32 track() const { return bank.tracks_offset + channel * 2 * sizeof(Track); }
};

/// One channel's two FIFOs with one peer.
struct Port {
  u64 inbox = 0, outbox = 0;
  /// Steps done in each direction, and how many of ours the peer was last known to have read.
  u32 sent = 0, received = 0, credit = 0;

  WCCL_DEVICE u32 sending() const { return FIRST_STEP + sent; }
  WCCL_DEVICE u32 receiving() const { return FIRST_STEP + received; }

  /// The credit is ahead when the peer has read what a quick attempt sent before it gave up.
  WCCL_DEVICE bool has_room(Fifo fifo) const { return int(sent - credit) < int(fifo.bank.slots); }
  WCCL_DEVICE void load_credit(Fifo fifo) {
    credit = u32(load_shared<u64>(inbox + fifo.control() + CREDIT_OFFSET));
  }

  /// Takes up a plan's channel in the lanes that `takes_part`. Returns the outgoing track.
  WCCL_DEVICE Track open(const Work& work, Fifo fifo, bool takes_part) {
    Track track{};
    if (!takes_part) return track;
    const Link& link = work.links[lane_id()];
    inbox = link.inbox;
    outbox = link.outbox;
    track = load<Track>(link.tracks + fifo.track());
    received = load<u32>(link.tracks + fifo.track() + sizeof(Track));
    if (lane_id() != work.own) load_credit(fifo);
    sent = track.steps;
    return track;
  }

  WCCL_DEVICE bool is_scrubbed(Fifo fifo) const {
    return sending() % SCRUB_PERIOD >= SCRUB_PERIOD - fifo.bank.slots;
  }

  WCCL_DEVICE bool can_send_at_once(Fifo fifo) const {
    const bool room = has_room(fifo), scrubbed = is_scrubbed(fifo);
    return room & !scrubbed;
  }

  /// Zeroes the line slots that are due, in the ports that this step `writes`. For the whole wave.
  WCCL_DEVICE void scrub(Fifo fifo, bool writes) const {
    LaneMask due = ballot(writes && is_scrubbed(fifo));
    if (__builtin_expect(due == 0, 1)) return;
    WCCL_ROLLED
    for (; due != 0; due &= due - 1) {
      const u64 slot = shuffle(outbox + fifo.lines(sending()), lowest_lane(due));
      WCCL_ROLLED
      for (u32 at = 16 * lane_id(); at < 2 * fifo.bank.line_bytes; at += 16 * kWave)
        store_line(slot + at, 0, 0, 0);
    }
    release();
    wave_sync();
  }

  WCCL_DEVICE void post_header(Fifo fifo, Signature signature, u32 bytes, u64 scalar) {
    const u64 header = outbox + fifo.header(sending());
    signature.store(header, flag_of(sending()), bytes);
    store_line(header + 32, flag_of(sending()), scalar);
    sent++;
  }

  WCCL_DEVICE void post_credit(Fifo fifo) {
    store_shared<u64>(outbox + fifo.control() + CREDIT_OFFSET, ++received);
  }
};

} // namespace wccl
