// A decoded instruction, and the table that says how each is decoded and run.
#pragma once

#include "../machine/machine.h"

#include <array>
#include <functional>
#include <map>
#include <memory>
#include <string_view>
#include <unordered_map>

namespace amdgpu {

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using i64 = int64_t;
using f16 = _Float16;
using f32 = float;
using f64 = double;

struct Target {
  std::string name;

  unsigned generation() const { return name[3] == '9' ? 9 : std::stoi(name.substr(3, 2)); }
  /// gfx942 and gfx950 have several L2 caches, which keep plain stores until a write-back.
  bool is_chiplets() const { return name == "gfx942" || name == "gfx950"; }
  /// Elsewhere a flag is stored with the same instruction as data.
  bool stores_have_scope() const { return is_chiplets() || generation() >= 12; }
  bool has_write_back() const { return stores_have_scope() || name == "gfx90a"; }
};

/// Scalar registers that have names. MODE is kept among them, so that it can be an operand.
enum : u16 { kVcc = 106, kTtmp = 108, kM0 = 124, kExec = 126, kMode = 128, kScalars };
/// MODE.FP16_OVFL: conversions to narrow floats saturate.
constexpr u32 kSaturate = 1 << 23;

struct Operand {
  /// A literal has 32 bits of its own in the code. An integer or a float is an inline constant.
  enum Kind : u8 { Integer, Float, Literal, Scalar, Vector } kind = Integer;
  /// The bits that are read or written.
  u8 shift = 0, width = 32;
  bool sign_extends = false, negates = false, drops_sign = false;
  /// Whether a result of less than 32 bits leaves the rest of its register alone.
  bool preserves = true;
  u8 registers = 0;
  u16 index = 0;
  /// Of a float, its bits as an f64.
  u64 value = 0;

  static Operand constant(u64 value) { return {.value = value}; }
  static Operand scalar(u16 index) { return {.kind = Scalar, .registers = 1, .index = index}; }
  void select(unsigned bits, unsigned part) { width = bits, shift = bits * part; }
};

struct Wave;
struct Instruction;
using Handler = void (*)(Wave&, const Instruction&);

struct Instruction {
  Handler run = nullptr;
  /// Destinations first.
  std::array<Operand, 5> operands;
  u8 count = 0;
  /// Operands that a load fills, which need not have arrived from an earlier one.
  u8 loaded = 0;
  /// An access of device or system scope, which goes past the block's cache.
  bool coherent = false;
  /// A coherent load: what a wave spins on.
  bool polls = false;
  bool branches = false;
  std::array<i32, 2> offsets = {};
  /// From the start of the code object.
  u32 address = 0;
  const Instruction* destination = nullptr;
  /// Of a dual or packed instruction.
  std::unique_ptr<std::array<Instruction, 2>> halves;
  std::string_view text;

  void add(Operand operand) { operands.at(count++) = operand; }
};

/// An instruction while it is decoded. A modifier that nobody takes makes it unknown.
struct Decoding {
  Instruction& instruction;
  const Target& target;
  std::map<std::string, std::string> modifiers = {};

  std::optional<std::string> take(const std::string& name);
  i64 take_number(const std::string& name, i64 otherwise = 0);
  /// A modifier such as `op_sel:[0,1]`.
  std::vector<bool> take_list(const std::string& name);
};

/// What decoding throws at anything that the interpreter does not know.
struct Unknown {};

using Prepare = std::function<void(Decoding&)>;

struct Definition {
  Handler run;
  /// How many operands there are once `prepare` has run, if that is fixed.
  std::optional<unsigned> operands = {};
  Prepare prepare = {};
  unsigned destinations = 1;
};

class Table {
public:
  /// `names` has spaces between the generations' spellings. `name+clamp` is with that modifier.
  void define(const std::string& names, const Definition& definition);
  const Definition& operator[](const std::string& name) const;

private:
  std::unordered_map<std::string, Definition> definitions_;
};

void define_control(Table&);
void define_scalar(Table&);
void define_vector(Table&);
void define_vector_float(Table&);
void define_conversions(Table&);
void define_cross_lane(Table&);
void define_matrix(Table&);
void define_memory(Table&);
void define_ordering(Table&);

/// Decodes `instruction.text`, a line of LLVM's disassembly.
void decode(Instruction& instruction, const Target& target);
/// Makes `instruction` run its halves, as if both read their sources before either wrote.
void join_halves(Instruction& instruction);

} // namespace amdgpu
