// A short call's rows travel as lines, which need no fence. Its cells have one token.
//
// A wave holds one *strip* of its piece at a time, of the rows of several ranks. It sends the
// strips in order, and then takes them from the last to the first. A simple call has only one.
#pragma once

#include "../collectives/ragged.h"
#include "job.h"

namespace wccl {

/// A lane's words of a strip of one row.
template <class Way> struct Words {
  u64 of[Way::kWords];
};

/// Where those words lie in the rank's buffers, which have `Fields` fields.
template <class Way, u32 Fields> class Strip {
  static constexpr u32 kBytes = Way::kWords * kWordRow;

  /// A lane that is past the piece repeats its last word, which does no harm and takes no branch.
  /// In a simple call, one that is in a field's padding reads and writes the word before.
  struct Spot {
    u64 input, output;
    u32 stride, bytes;
    /// The offsets of its line in a slot.
    u32 sent, taken;
  } spots[Way::kWords];
  Piece piece;
  u32 start;

  WCCL_DEVICE void move_to(const Routed& work, u32 to) {
    start = to;
    WCCL_UNROLL
    for (u32 word = 0; word < Way::kWords; word++) {
      const u32 offset = lesser(start + 8 * lane_id() + word * kWordRow, piece.bytes - 8);
      u32 index = 0;
      WCCL_UNROLL
      for (u32 later = 1; later < Fields; later++)
        index = piece.start + offset >= work.fields[later].start ? later : index;
      const Field& field = work.fields[index];
      const u32 at = piece.start + offset - field.start;
      const u32 bytes = lesser(field.bytes - lesser(at, field.bytes), 8u);
      const u32 back = Way::kSimple ? 8 - bytes : 0;
      spots[word] = {field.input + (at - back),
                     field.output + (at - back),
                     field.bytes,
                     Way::kSimple ? 8 : bytes,
                     2 * offset,
                     2 * (offset - back)};
    }
  }

public:
  WCCL_DEVICE Strip(const Routed& work, Piece piece) : piece(piece) { move_to(work, 0); }

  /// Each returns false, and stays, if there is no such strip.
  WCCL_DEVICE bool next(const Routed& work) {
    if (Way::kSimple || start + kBytes >= piece.bytes) return false;
    return move_to(work, start + kBytes), true;
  }
  WCCL_DEVICE bool previous(const Routed& work) {
    if (Way::kSimple || start == 0) return false;
    return move_to(work, start - kBytes), true;
  }

  WCCL_DEVICE Words<Way> load_row(bool wanted, u32 row) const {
    Words<Way> words;
    WCCL_UNROLL
    for (u32 word = 0; word < Way::kWords; word++) {
      const Spot& spot = spots[word];
      const u64 address = spot.input + u64(row) * spot.stride;
      const u32 bytes = wanted ? spot.bytes : 0;
      const bool is_whole = bytes == 8 && (Way::kSimple || address % 8 == 0);
      words.of[word] = load_if<u64>(is_whole, address);
      WCCL_ROLLED
      for (u32 left = Way::kSimple || is_whole ? 0 : bytes; left > 0; left--)
        words.of[word] = words.of[word] << 8 | load<u8>(address + left - 1);
    }
    return words;
  }

  WCCL_DEVICE void store_row(bool wanted, u32 row, const Words<Way>& words) const {
    WCCL_UNROLL
    for (u32 word = 0; word < Way::kWords; word++) {
      const Spot& spot = spots[word];
      store_vector<!Way::kSimple, u64>(spot.output + u64(row) * spot.stride, {words.of[word], 0},
                                       wanted ? spot.bytes : 0);
    }
    if (!Way::kSimple) wave_sync();
  }

  /// Into the outgoing slot of this rank.
  WCCL_DEVICE void put(bool wanted, End slots, u32 rank, const Words<Way>& words) const {
    const u64 slot = broadcast(slots.address, Way::speaker(rank));
    const u32 flag = broadcast(slots.flag, Way::speaker(rank));
    WCCL_UNROLL
    for (u32 word = 0; word < Way::kWords; word++)
      if (wanted) store_line(slot + spots[word].sent, flag, words.of[word]);
  }

  /// Waits for the headers. Those of the `peers` from `base` on whose dockets have a row get it in
  /// `rows`, and the rank itself its `own`. False after a failure.
  WCCL_DEVICE bool take(RoutedJob<Way>& job, u32 peers, u32 base, const Words<Way>& own,
                        Words<Way> (&rows)[Way::kPorts]) const {
    const End slots = job.exchange.incoming(0);
    u64 addresses[Way::kPorts];
    u32 flags[Way::kPorts];
    Pair lines[Way::kPorts][Way::kWords];
    const auto each_line = [&](auto body) WCCL_INLINED {
      WCCL_UNROLL
      for (u32 port = 0; port < Way::kPorts; port++) {
        WCCL_UNROLL
        for (u32 word = 0; word < Way::kWords; word++) body(port, word, lines[port][word]);
      }
    };
    each_line([&](u32 port, u32 word, Pair& line) WCCL_INLINED {
      if (word == 0) addresses[port] = broadcast(slots.address, Way::speaker(base + port));
      if (word == 0) flags[port] = broadcast(slots.flag, Way::speaker(base + port));
      line = {u32(own.of[word]), own.of[word] >> 32};
    });
    const auto fetch = [&]() WCCL_INLINED {
      each_line([&](u32 port, u32 word, Pair& line) WCCL_INLINED {
        if (Way::has(peers, base + port))
          line = load_shared<Pair>(addresses[port] + spots[word].taken);
      });
    };
    const auto lacking = [&]() WCCL_INLINED {
      const u32 senders = u32(ballot(job.their_docket().rows != 0)) & peers;
      u32 errors = 0;
      each_line([&](u32 port, u32, Pair& line) WCCL_INLINED {
        errors |= Way::has(senders, base + port) ? flag_errors(line, flags[port]) : 0;
      });
      return errors;
    };
    if (__builtin_expect(!job.exchange.receive(job.call, fetch, lacking), 0)) return false;
    admit_next_kernel(job.work);
    each_line([&](u32 port, u32 word, Pair& line)
                  WCCL_INLINED { rows[port].of[word] = data_of(line); });
    return true;
  }
};

} // namespace wccl
