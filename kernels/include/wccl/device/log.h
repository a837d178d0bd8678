// printf and trace with no hostcall and no atomics. The host can read them while a kernel is stuck.
//
// Each wave of the grid has a ring of its own in pinned host memory. A record carries its format as
// text, so there are no ids to confuse. A record that finds no room is counted and dropped: a
// kernel never waits for the host. The reader is the host API's `DeviceLog`.
#pragma once

#include "warp.h"

namespace wccl {
namespace detail {

/// What a word's low byte says about the words that follow it. The rest of it is a size.
enum class LogTag : u64 { Printf = 1, Event, Signed, Unsigned, Float, Pointer, Text };

/// Counts a record's words, and stores them too if it has a ring.
struct LogWriter {
  static constexpr u32 kLongestText = 1024;
  u64 ring = 0;
  u32 mask = 0, position = 0;

  WCCL_DEVICE void word(u64 value) {
    if (ring) store(ring + 8 * (position & mask), value);
    ++position;
  }
  WCCL_DEVICE void tag(LogTag tag, u64 size) { word(u64(tag) | size << 8); }

  WCCL_DEVICE void argument(const char* text) {
    if (!text) return argument(static_cast<const void*>(text));
    u32 length = 0;
    while (length < kLongestText && text[length]) ++length;
    tag(LogTag::Text, length);
    for (u32 first = 0; first < length; first += 8) {
      u64 bytes = 0;
#pragma unroll 1
      for (u32 at = first; at < length && at < first + 8; ++at)
        bytes |= u64(u8(text[at])) << at % 8 * 8;
      word(bytes);
    }
  }
  WCCL_DEVICE void argument(char* text) { argument(static_cast<const char*>(text)); }

  template <class T> WCCL_DEVICE void argument(T* pointer) {
    tag(LogTag::Pointer, 8);
    word(u64(pointer));
  }

  template <class T> WCCL_DEVICE void argument(T value) {
    // The promotions of C's printf, which also turn `bool` and plain enums into integers.
    using Promoted = decltype(+value);
    if constexpr (kIsFloat<Promoted>) {
      tag(LogTag::Float, 8);
      word(bit_cast<u64>(double(value)));
    } else {
      tag(kIsSigned<Promoted> ? LogTag::Signed : LogTag::Unsigned, sizeof(Promoted));
      word(u64(value));
    }
  }
};

} // namespace detail

/// Pass it to a kernel as an argument. Every lane of a wave must make each call, and kernels that
/// run at the same time need a log each.
struct WaveLog {
  /// From the host. Zero turns every call into one test.
  u64 handle;

  /// Prints from every lane. Takes integers, floats, pointers and strings.
  template <class... Args> WCCL_DEVICE void printf(const char* format, Args... args) const {
    printf_if(true, format, args...);
  }

  /// Prints from the lanes where `wanted` holds.
  template <class... Args>
  WCCL_DEVICE void printf_if(bool wanted, const char* format, Args... args) const {
    if (!handle || !any(wanted)) return;
    const auto body = [&](detail::LogWriter& writer) {
      writer.argument(format);
      (writer.argument(args), ...);
    };
    detail::LogWriter counter;
    if (wanted) body(counter);
    const u32 words = wanted ? kHeaderWords + counter.position : 0;
    append(detail::LogTag::Printf, words, warp_inclusive_scan(words), body);
  }

  /// Records the time of one event for the whole wave, with lane 0's values.
  template <u32 Size>
  WCCL_DEVICE void trace(const char (&name)[Size], u32 channel, u64 step) const {
    static_assert(Size <= 9, "wccl: the name of an event has at most 8 characters");
    if (!handle) return;
    constexpr u32 words = kHeaderWords + 3;
    append(detail::LogTag::Event, lane_id() ? 0 : words, words, [&](detail::LogWriter& writer) {
      u64 packed = 0;
      WCCL_UNROLL
      for (u32 at = 0; at + 1 < Size; ++at) packed |= u64(u8(name[at])) << 8 * at;
      writer.word(packed);
      writer.word(channel);
      writer.word(step);
    });
  }

private:
  // The handle is an address aligned to 1,024, plus 32 × log2(rings) + log2(words in a ring). It
  // points at a line that holds a flag. The rings follow, each after two lines of counters.
  static constexpr u32 kLine = 64, kWritten = 0, kDropped = 4, kRead = kLine;
  /// The tag with the record's words and lane, then the time.
  static constexpr u32 kHeaderWords = 2;

  /// Adds each lane's record of `words` words, where `end` counts those of the lower lanes too.
  template <class Body>
  WCCL_DEVICE void append(detail::LogTag tag, u32 words, u32 end, Body body) const {
    const u64 now = clock_ticks(), base = handle & ~u64(1023);
    const u32 capacity = 1u << (handle & 31);
    const u64 wave =
        u64(block_id()) * ((block_threads() + kWave - 1) / kWave) + thread_id() / kWave;
    if (wave >> (handle >> 5 & 31)) return store_shared<u32>(base, 1);

    const u64 counters = base + kLine + wave * (2 * kLine + 8 * u64(capacity));
    const u32 written = load_shared<u32>(counters + kWritten);
    const u32 room = capacity - (written - load_shared<u32>(counters + kRead));
    acquire();
    const bool fits = end <= room;
    if (words && fits) {
      detail::LogWriter writer{counters + 2 * kLine, capacity - 1, written + end - words};
      writer.tag(tag, lane_id() | words << 8);
      writer.word(now);
      body(writer);
    }
    release();
    wave_sync();
    const u32 kept = count_lanes(ballot(fits)), dropped = count_lanes(ballot(words && !fits));
    if (lane_id() + 1 == kept) store_shared<u32>(counters + kWritten, written + end);
    if (lane_id() == 0 && dropped)
      store_shared<u32>(counters + kDropped, load_shared<u32>(counters + kDropped) + dropped);
    wave_sync();
  }
};

} // namespace wccl
