// Makes a vector instruction of a function of one lane's values. The function's types say how the
// operands are read and written, and a `Flagged` result has a mask as its second destination.
#pragma once

#include "operands.h"

namespace amdgpu {

template <class Function, class = decltype(&Function::operator())> struct Lanewise;

template <class Function, class Result, class... Inputs>
struct Lanewise<Function, Result (Function::*)(Inputs...) const> {
  static constexpr unsigned kDestinations = kIsFlagged<Result> ? 2 : 1;
  static constexpr unsigned kOperands = kDestinations + sizeof...(Inputs);

  static void run(Wave& wave, const Instruction& instruction) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      compute(wave, instruction, Source<Inputs>(wave, instruction.operands[kDestinations + I])...);
    }(std::index_sequence_for<Inputs...>());
  }

  static void compute(Wave& wave, const Instruction& instruction, const Source<Inputs>&... inputs) {
    const unsigned lanes = wave.lanes;
    __builtin_assume(lanes % 32 == 0);
    if constexpr (kIsFlagged<Result>) {
      Lanes<decltype(Result::value)> values;
      Lanes<bool> flags;
      for (unsigned lane = 0; lane < lanes; lane++) {
        const Result result = Function()(inputs[lane]...);
        values[lane] = result.value;
        flags[lane] = result.flag;
      }
      write_lanes(wave, instruction.operands[0], values);
      write_lanes(wave, instruction.operands[1], flags);
    } else {
      Lanes<Result> values;
      for (unsigned lane = 0; lane < lanes; lane++) values[lane] = Function()(inputs[lane]...);
      write_lanes(wave, instruction.operands[0], values);
    }
  }
};

template <class Function> Definition lanewise(Function, Prepare prepare = {}) {
  using It = Lanewise<Function>;
  return {It::run, It::kOperands, std::move(prepare), It::kDestinations};
}

/// For instructions whose destination is also their last source.
inline void accumulates(Decoding& decoding) {
  decoding.instruction.add(decoding.instruction.operands[0]);
}

/// For instructions whose last source is VCC unless they name another.
template <unsigned Operands> void implies_vcc(Decoding& decoding) {
  if (decoding.instruction.count < Operands) decoding.instruction.add(Operand::scalar(kVcc));
}

/// The instruction that does `half` to both halves, of `bits` each, of its operands.
Definition packed(const Definition& half, unsigned bits);

/// Defines `v_cmp_<name>` and `v_cmpx_<name>`.
void define_comparison(Table& table, const std::string& name, Definition definition);

} // namespace amdgpu
