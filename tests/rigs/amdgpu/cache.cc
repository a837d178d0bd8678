#include "cache.h"

#include <algorithm>

namespace amdgpu {
namespace {

bool contains(const std::vector<machine::Allocation>& allocations, uint64_t address) {
  return std::ranges::any_of(allocations, [=](const machine::Allocation& allocation) {
    return address - reinterpret_cast<uint64_t>(allocation.base) < allocation.bytes;
  });
}

/// Stores the bytes that `mask` names, and tears no aligned word that it names in full.
template <class Word> void store_dirty(uint64_t address, const char* bytes, unsigned mask) {
  constexpr unsigned kAll = (1 << sizeof(Word)) - 1, kHalf = sizeof(Word) / 2;
  if ((mask & kAll) == kAll) {
    const Word word = *reinterpret_cast<const Word*>(bytes);
    __atomic_store_n(reinterpret_cast<Word*>(address), word, __ATOMIC_RELEASE);
  } else if constexpr (kHalf > 0) {
    using Half =
        std::conditional_t<kHalf == 4, uint32_t, std::conditional_t<kHalf == 2, uint16_t, uint8_t>>;
    if ((mask & kAll) == 0) return;
    store_dirty<Half>(address, bytes, mask);
    store_dirty<Half>(address + kHalf, bytes + kHalf, mask >> kHalf);
  }
}

} // namespace

void Cache::fill(Line& line) {
  const auto* memory = reinterpret_cast<const char*>(line.address);
  if (line.dirty == 0)
    memcpy(line.bytes, memory, kLineBytes);
  else
    for (unsigned i = 0; i < kLineBytes; i++)
      if (!(line.dirty >> i & 1)) line.bytes[i] = memory[i];
  line.filled = true;
}

void Cache::begin_writing(Line& line) {
  if (contains(launch_.incoherent, line.address))
    machine::fail("%s writes to coarse memory that is not its own", launch_.kernel.c_str());
  line.uncached = contains(launch_.uncached, line.address);
  written_.push_back(line.address);
}

void Cache::write_back(Line& line) {
  for (unsigned at = 0; line.dirty != 0; at += 8, line.dirty >>= 8)
    store_dirty<uint64_t>(line.address + at, line.bytes + at, line.dirty & 0xFF);
}

void Cache::write_back(uint64_t address) {
  if (const auto found = lines_.find(address); found != lines_.end()) write_back(found->second);
}

void Cache::write_through(uint64_t address) {
  const auto found = lines_.find(address);
  if (found != lines_.end() && found->second.uncached) write_back(found->second);
}

void Cache::write_back_all() {
  for (const uint64_t address : written_) write_back(address);
  written_.clear();
}

void Cache::evict(uint64_t address) {
  write_back(address);
  lines_.erase(address);
  last_ = nullptr;
}

void Cache::invalidate() {
  std::erase_if(lines_, [](const auto& entry) { return entry.second.dirty == 0; });
  for (auto& [address, line] : lines_) line.filled = false;
  last_ = nullptr;
}

} // namespace amdgpu
