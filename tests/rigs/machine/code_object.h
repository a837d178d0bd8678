// An AMD code object, loaded.
#pragma once

#include "machine.h"

#include <map>

#pragma GCC visibility push(default)
namespace machine {

/// The rate of the clock that AMD machine code reads.
constexpr uint64_t kAmdTicksPerSecond = 100'000'000;

/// The 64 bytes that describe a kernel to the hardware.
struct KernelDescriptor {
  /// Properties that each ask for scalar registers to be set up.
  static constexpr uint16_t kUserRegisters = 0x7F, kScratchBuffer = 1, kArgumentsAddress = 8;

  uint32_t group_bytes, scratch_bytes, argument_bytes;
  char other[36];
  uint32_t resources[2];
  uint16_t properties, preloaded_arguments;

  unsigned wave() const { return properties >> 10 & 1 ? 32 : 64; }
  /// The low byte of MODE: how floats round, and whether they keep denormals.
  uint32_t float_mode() const { return resources[0] >> 12 & 0xFF; }
  bool saturates() const { return resources[0] >> 26 & 1; }
  unsigned user_registers() const { return resources[1] >> 1 & 31; }
  bool wants_block_id(unsigned axis) const { return resources[1] >> (7 + axis) & 1; }
};

struct CodeObject {
  struct Symbol {
    const char* address;
    size_t bytes;
  };

  explicit CodeObject(std::string file);
  CodeObject(const CodeObject&) = delete;

  /// Such as `gfx1151` or `gfx11-generic`.
  std::string target() const;
  const KernelDescriptor& descriptor(const std::string& kernel) const;

  std::string file;
  std::vector<char> memory;
  std::map<std::string, Symbol> symbols;
};

} // namespace machine
#pragma GCC visibility pop
