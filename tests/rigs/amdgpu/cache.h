// What a block sees of memory: the worst cache that the memory model allows.
//
// A line that was read stays as it was until an invalidate. Bytes that were written stay here
// until they are written back.
#pragma once

#include "interpreter.h"

#include <cstring>
#include <unordered_map>

namespace amdgpu {

class Cache {
public:
  static constexpr unsigned kLineBytes = 64;
  static uint64_t line_of(uint64_t address) { return address & -uint64_t(kLineBytes); }

  explicit Cache(const Launch& launch) : launch_(launch) {}

  /// Neither crosses a line.
  void read(uint64_t address, void* to, unsigned bytes) {
    Line& line = find(line_of(address));
    if (!line.filled) fill(line);
    memcpy(to, line.bytes + address % kLineBytes, bytes);
  }
  void write(uint64_t address, const void* from, unsigned bytes) {
    Line& line = find(line_of(address));
    if (line.dirty == 0) begin_writing(line);
    memcpy(line.bytes + address % kLineBytes, from, bytes);
    line.dirty |= ((uint64_t(1) << bytes) - 1) << address % kLineBytes;
  }

  void write_back(uint64_t line);
  /// Only if the line is of uncached memory.
  void write_through(uint64_t line);
  void write_back_all();
  /// Writes the line back, and forgets it.
  void evict(uint64_t line);
  void invalidate();

private:
  struct Line {
    uint64_t address = 0, dirty = 0;
    bool filled = false, uncached = false;
    alignas(8) char bytes[kLineBytes];
  };

  Line& find(uint64_t address) {
    if (!last_ || last_->address != address) (last_ = &lines_[address])->address = address;
    return *last_;
  }
  void fill(Line& line);
  void begin_writing(Line& line);
  void write_back(Line& line);

  const Launch& launch_;
  std::unordered_map<uint64_t, Line> lines_;
  Line* last_ = nullptr;
  /// Those that have been dirty since the last `write_back_all`.
  std::vector<uint64_t> written_;
};

} // namespace amdgpu
