// Products of matrices that are spread over a wave. Where each element lies is as AMD's matrix
// instruction calculator gives it, and owes nothing to the maps that the kernels use.
#include "lanewise.h"

namespace amdgpu {
namespace {

/// A lane, and which of the elements that are packed into its registers.
struct Slot {
  unsigned lane, item;
};

/// Of A[line][k] or B[k][line], and of C[i][j].
struct Layout {
  unsigned terms;
  Slot (*factor)(unsigned line, unsigned k);
  Slot (*sum)(unsigned i, unsigned j);
  /// Whether lanes 16 to 31 must hold the factors again.
  bool repeats = false;
};

Slot cdna_sum(unsigned i, unsigned j) { return {16 * (i / 4) + j, i % 4}; }

constexpr Layout kRdna3 = {16, [](unsigned line, unsigned k) { return Slot{line, k}; },
                           [](unsigned i, unsigned j) { return Slot{16 * i % 32 + j, i / 2}; },
                           true};
constexpr Layout kRdna4 = {
    16,
    [](unsigned line, unsigned k) { return Slot{16 * (k / 4 % 2) + line, 4 * (k / 8) + k % 4}; },
    [](unsigned i, unsigned j) { return Slot{16 * (i / 8) + j, i % 8}; }};
template <unsigned Items>
constexpr Layout kCdna = {
    4 * Items, [](unsigned line, unsigned k) { return Slot{16 * (k / Items) + line, k % Items}; },
    cdna_sum};

f32 from_half(u16 bits) { return from_bits<f16>(bits); }
f32 from_brain(u16 bits) { return from_bits<f32>(u32(bits) << 16); }

/// A constant stands for itself in every register.
u32 word(const Wave& wave, const Operand& operand, unsigned index, unsigned lane) {
  return operand.kind == Operand::Vector ? wave.vectors[operand.index + index][lane]
                                         : read_scalar<u32>(wave, operand);
}

template <const Layout& It, f32 (*Widen)(u16)>
void multiply(Wave& wave, const Instruction& instruction) {
  const auto& [d, a, b, c, _] = instruction.operands;
  if (unsigned(std::popcount(wave.exec())) != wave.lanes)
    wave.fail("only some lanes take part in a matrix product");
  const auto factor = [&](const Operand& from, unsigned line, unsigned k) {
    const auto [lane, item] = It.factor(line, k);
    const u32 bits = word(wave, from, item / 2, lane);
    if (It.repeats && bits != word(wave, from, item / 2, lane + 16))
      wave.fail("the halves of the wave hold different factors");
    return Widen(bits >> item % 2 * 16);
  };
  f32 rows[16][16], columns[16][16], sums[16][16];
  for (unsigned i = 0; i < 16; i++) {
    for (unsigned k = 0; k < It.terms; k++)
      rows[i][k] = factor(a, i, k), columns[i][k] = factor(b, i, k);
    for (unsigned j = 0; j < 16; j++)
      sums[i][j] = from_bits<f32>(word(wave, c, It.sum(i, j).item, It.sum(i, j).lane));
  }
  for (unsigned i = 0; i < 16; i++) {
    for (unsigned j = 0; j < 16; j++) {
      for (unsigned k = 0; k < It.terms; k++) sums[i][j] += rows[i][k] * columns[j][k];
      wave.vectors[d.index + It.sum(i, j).item][It.sum(i, j).lane] = bits_of(sums[i][j]);
    }
  }
}

/// The two generations have one name for it.
template <f32 (*Widen)(u16)> void choose_wmma(Decoding& decoding) {
  decoding.instruction.run =
      decoding.target.generation() == 11 ? multiply<kRdna3, Widen> : multiply<kRdna4, Widen>;
}

} // namespace

void define_matrix(Table& table) {
  table.define("v_wmma_f32_16x16x16_f16", {nullptr, 4, choose_wmma<from_half>});
  table.define("v_wmma_f32_16x16x16_bf16", {nullptr, 4, choose_wmma<from_brain>});
  table.define("v_mfma_f32_16x16x16f16 v_mfma_f32_16x16x16_f16",
               {multiply<kCdna<4>, from_half>, 4});
  table.define("v_mfma_f32_16x16x16bf16_1k v_mfma_f32_16x16x16_bf16",
               {multiply<kCdna<4>, from_brain>, 4});
  table.define("v_mfma_f32_16x16x8bf16", {multiply<kCdna<2>, from_brain>, 4});
  table.define("v_accvgpr_read_b32 v_accvgpr_write_b32 v_accvgpr_mov_b32", table["v_mov_b32"]);
}

} // namespace amdgpu
