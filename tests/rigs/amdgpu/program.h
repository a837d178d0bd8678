// A kernel, decoded.
#pragma once

#include "../machine/code_object.h"
#include "instruction.h"

namespace amdgpu {

class Program {
public:
  /// Decodes it on first use. An unknown instruction anywhere in it ends the process.
  static const Program& of(const machine::CodeObject& object, const std::string& kernel);

  std::string name;
  Target target;
  /// `Target`'s answers, for the instructions that ask often.
  unsigned generation;
  bool is_chiplets, stores_have_scope;
  std::vector<Instruction> instructions;
  /// One more than the highest vector register that it names.
  unsigned vectors = 0;
  /// A byte for each instruction, set once that has run.
  u8* ran;
};

} // namespace amdgpu
