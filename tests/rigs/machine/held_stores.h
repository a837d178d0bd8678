// x86 makes stores visible in order, which would hide a missing release. So a block keeps its plain
// stores to itself until a fence covers them, the block ends, or their place here is needed.
#pragma once

#include <cstdint>
#include <cstring>
#include <vector>

namespace machine {

class HeldStores {
public:
  /// Which thread of the block stored, and when by the block's count of meetings.
  struct Origin {
    uint32_t thread;
    uint64_t time;
  };

  /// Accesses are at most 16 bytes and aligned to their size.
  void store(uint64_t address, const void* from, uint32_t bytes, Origin origin) {
    Line& line = line_of(address);
    if (line.address != base(address) || line.origin.thread != origin.thread) publish(line);
    if (!line.listed) listed_.push_back(&line);
    line.listed = true;
    line.address = base(address);
    line.origin = origin;
    line.held |= mask(address, bytes);
    memcpy(line.data + address % kLineBytes, from, bytes);
  }

  /// Lays what is held over bytes that were just read from memory.
  void overlay(uint64_t address, void* to, uint32_t bytes) {
    if (listed_.empty()) return;
    const Line& line = line_of(address);
    if (line.address != base(address)) return;
    for (uint32_t i = 0, at = address % kLineBytes; i < bytes; i++, at++)
      if (line.held >> at & 1) static_cast<char*>(to)[i] = line.data[at];
  }

  /// Keeps a later store to this address in order.
  void publish_at(uint64_t address) {
    if (!listed_.empty() && line_of(address).address == base(address)) publish(line_of(address));
  }

  template <class Covered> void publish_if(Covered covered) {
    std::erase_if(listed_, [&](Line* line) {
      if (covered(line->origin)) publish(*line);
      line->listed = line->held != 0;
      return !line->listed;
    });
  }

private:
  static constexpr uint32_t kLineBytes = 16, kLineBits = 9;

  struct Line {
    alignas(8) char data[kLineBytes];
    uint64_t address;
    Origin origin;
    uint32_t held; // a bit for each byte
    bool listed;
  };

  static uint64_t base(uint64_t address) { return address - address % kLineBytes; }
  static uint32_t mask(uint64_t address, uint32_t bytes) {
    return ((1u << bytes) - 1) << address % kLineBytes;
  }
  Line& line_of(uint64_t address) {
    return lines_[address / kLineBytes * 0x9E3779B97F4A7C15 >> (64 - kLineBits)];
  }

  static void publish(Line& line) {
    auto* to = reinterpret_cast<char*>(line.address);
    for (uint32_t at = 0; line.held >> at != 0; at += 8) {
      const uint32_t word = line.held >> at & 0xFF;
      if (word == 0xFF) memcpy(to + at, line.data + at, 8);
      for (uint32_t i = 0; word != 0xFF && word >> i != 0; i++)
        if (word >> i & 1) to[at + i] = line.data[at + i];
    }
    line.held = 0;
  }

  Line lines_[1 << kLineBits] = {};
  std::vector<Line*> listed_;
};

} // namespace machine
