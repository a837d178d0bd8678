// An interpreter of AMD machine code, gfx9 to gfx12: the HSA rig's other way to run a kernel.
//
// It follows AMD's instruction set manuals and the memory model in LLVM's AMDGPUUsage. To add an
// instruction, give its names and what it does to one lane in the file of its kind.
#pragma once

#include "../machine/code_object.h"

namespace amdgpu {

struct Launch {
  const machine::CodeObject* object;
  std::string kernel;
  const void* arguments;
  unsigned gpu, blocks, threads;
  /// Memory that the kernel must not write, and memory that no L2 cache holds.
  std::vector<machine::Allocation> incoherent = {}, uncached = {};
};

/// Runs a grid to its end.
extern "C" __attribute__((visibility("default"))) void wccl_rig_interpret(Launch& launch);

} // namespace amdgpu
