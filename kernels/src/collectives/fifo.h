// The words and offsets of `wccl_core::layout`.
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

constexpr u32 kPackedEnd = 1;

/// A source or a destination.
struct alignas(16) End {
  u64 address;
  /// The flag of its lines, `kPackedEnd`, or 0 for plain memory.
  u32 flag;
  u32 bytes;
};

/// What names a call in a header, an offer, the journal or a report.
struct Signature {
  u32 sequence, kind;
  u64 count;
};

/// Offsets in a mailbox of one channel's FIFO.
struct Fifo {
  const Bank* bank;
  u32 channel;

  WCCL_DEVICE u32 control() const {
    return bank->control_offset + channel * (HEADERS_OFFSET + bank->slots * HEADER_BYTES);
  }
  WCCL_DEVICE u32 header(u32 step) const {
    return control() + HEADERS_OFFSET + slot(step) * HEADER_BYTES;
  }
  WCCL_DEVICE u32 slot(u32 step) const { return step & (bank->slots - 1); }
  /// The step comes last, since it has to be loaded first.
  WCCL_DEVICE u32 payload(u32 offset, u32 channels, u32 bytes, u32 step) const {
    return offset + channel * bytes + slot(step) * (channels * bytes);
  }
  WCCL_DEVICE u32 lines(u32 step) const {
    return payload(bank->lines_offset, bank->channels, 2 * bank->line_bytes, step);
  }
  WCCL_DEVICE u32 bulk(u32 step) const {
    return payload(bank->bulk_offset, bank->bulk_channels, bank->bulk_bytes, step);
  }
  WCCL_DEVICE End slot_end(u64 mailbox, u32 step, bool as_lines, u32 bytes) const {
    return {mailbox + (as_lines ? lines(step) : bulk(step)), as_lines ? flag_of(step) : 0, bytes};
  }
  /// Among a link's tracks, of the outgoing one. The incoming one follows it.
  WCCL_DEVICE u32 track() const { return bank->tracks_offset + channel * 2 * sizeof(Track); }
};

/// The rank's own track on this channel. Its first word has the channel's calls, above those of
/// them that were in place.
WCCL_DEVICE u64 own_track(const Work& work, Fifo fifo) {
  return work.links[work.own].tracks + fifo.track();
}

} // namespace wccl
