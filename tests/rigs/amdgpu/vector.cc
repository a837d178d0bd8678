// The vector unit's integer and bit instructions.
#include "bits.h"
#include "lanewise.h"

#include <algorithm>

namespace amdgpu {
namespace {

using std::string;

Flagged<u32> carried(u64 wide) { return {u32(wide), wide >> 32 != 0}; }
u32 low24(u32 x) { return x & 0xFFFFFF; }
u32 signed24(u32 x) { return i32(x << 8) >> 8; }

/// Each byte of `selectors` picks a byte, the sign of a half, or a constant.
u32 permute(u32 high, u32 low, u32 selectors) {
  const u64 bytes = u64(high) << 32 | low;
  u32 result = 0;
  for (unsigned at = 0; at < 32; at += 8) {
    const u8 selector = selectors >> at;
    u8 byte = selector == 12 ? 0 : 0xFF;
    if (selector < 8)
      byte = bytes >> 8 * selector;
    else if (selector < 12)
      byte = -(bytes >> (16 * (selector - 8) + 15) & 1);
    result |= u32(byte) << at;
  }
  return result;
}

/// The three inputs' bits, `x`'s highest, index the table.
template <class T> T look_up(T x, T y, T z, u32 truth) {
  T result = 0;
  for (unsigned row = 0; row < 8; row++)
    result |= -(truth >> row & 1) & (row & 4 ? x : ~x) & (row & 2 ? y : ~y) & (row & 1 ? z : ~z);
  return result;
}

template <class T> void define_bitwise(Table& table, const string& type) {
  constexpr unsigned kBits = 8 * sizeof(T);
  table.define("v_mov" + type, lanewise([](T x) { return x; }));
  table.define("v_lshlrev" + type, lanewise([](u32 by, T x) -> T { return x << by % kBits; }));
  table.define("v_lshrrev" + type, lanewise([](u32 by, T x) -> T { return x >> by % kBits; }));
  table.define("v_ashrrev_i" + std::to_string(kBits),
               lanewise([](u32 by, std::make_signed_t<T> x) -> T { return x >> by % kBits; }));
  if constexpr (kBits < 64) {
    table.define("v_not" + type, lanewise([](T x) -> T { return ~x; }));
    table.define("v_and" + type, lanewise([](T x, T y) -> T { return x & y; }));
    table.define("v_or" + type, lanewise([](T x, T y) -> T { return x | y; }));
    table.define("v_xor" + type, lanewise([](T x, T y) -> T { return x ^ y; }));
    table.define("v_cndmask" + type,
                 lanewise([](T x, T y, bool second) { return second ? y : x; }, implies_vcc<4>));
    const auto takes_table = [](Decoding& decoding) {
      decoding.instruction.add(Operand::constant(decoding.take_number("bitop3")));
    };
    table.define(
        "v_bitop3" + type,
        lanewise([](T x, T y, T z, u32 truth) { return look_up(x, y, z, truth); }, takes_table));
  }
}

template <class T> void define_order(Table& table, const string& type) {
  define_comparison(table, "eq" + type, lanewise([](T x, T y) { return x == y; }));
  define_comparison(table, "ne" + type, lanewise([](T x, T y) { return x != y; }));
  define_comparison(table, "lt" + type, lanewise([](T x, T y) { return x < y; }));
  define_comparison(table, "le" + type, lanewise([](T x, T y) { return x <= y; }));
  define_comparison(table, "gt" + type, lanewise([](T x, T y) { return x > y; }));
  define_comparison(table, "ge" + type, lanewise([](T x, T y) { return x >= y; }));
  if constexpr (sizeof(T) < 8) {
    using std::max, std::min;
    table.define("v_min" + type, lanewise([](T x, T y) { return min(x, y); }));
    table.define("v_max" + type, lanewise([](T x, T y) { return max(x, y); }));
    table.define("v_min3" + type, lanewise([](T x, T y, T z) { return min(min(x, y), z); }));
    table.define("v_max3" + type, lanewise([](T x, T y, T z) { return max(max(x, y), z); }));
    table.define("v_med3" + type,
                 lanewise([](T x, T y, T z) { return max(min(x, y), min(max(x, y), z)); }));
  }
}

void define_sums(Table& table) {
  table.define("v_add_u16 v_add_nc_u16", lanewise([](u16 x, u16 y) -> u16 { return x + y; }));
  table.define("v_sub_u16 v_sub_nc_u16", lanewise([](u16 x, u16 y) -> u16 { return x - y; }));
  table.define("v_add_u32 v_add_nc_u32", lanewise([](u32 x, u32 y) { return x + y; }));
  table.define("v_sub_u32 v_sub_nc_u32", lanewise([](u32 x, u32 y) { return x - y; }));
  table.define("v_subrev_u32 v_subrev_nc_u32", lanewise([](u32 x, u32 y) { return y - x; }));
  table.define("v_add_u32+clamp v_add_nc_u32+clamp",
               lanewise([](u32 x, u32 y) { return x + std::min(y, ~x); }));
  table.define("v_sub_u32+clamp v_sub_nc_u32+clamp",
               lanewise([](u32 x, u32 y) { return x - std::min(x, y); }));
  table.define("v_add_co_u32", lanewise([](u32 x, u32 y) { return carried(u64(x) + y); }));
  table.define("v_sub_co_u32", lanewise([](u32 x, u32 y) { return carried(u64(x) - y); }));
  table.define("v_subrev_co_u32", lanewise([](u32 x, u32 y) { return carried(u64(y) - x); }));
  table.define("v_addc_co_u32 v_add_co_ci_u32",
               lanewise([](u32 x, u32 y, bool carry) { return carried(u64(x) + y + carry); }));
  table.define("v_subb_co_u32 v_sub_co_ci_u32",
               lanewise([](u32 x, u32 y, bool borrow) { return carried(u64(x) - y - borrow); }));
  table.define("v_subbrev_co_u32 v_subrev_co_ci_u32",
               lanewise([](u32 x, u32 y, bool borrow) { return carried(u64(y) - x - borrow); }));
  table.define("v_add3_u32", lanewise([](u32 x, u32 y, u32 z) { return x + y + z; }));
  table.define("v_xad_u32", lanewise([](u32 x, u32 y, u32 z) { return (x ^ y) + z; }));
  table.define("v_add_lshl_u32", lanewise([](u32 x, u32 y, u32 by) { return (x + y) << by % 32; }));
  table.define("v_lshl_add_u32", lanewise([](u32 x, u32 by, u32 y) { return (x << by % 32) + y; }));
  table.define("v_lshl_add_u64", lanewise([](u64 x, u32 by, u64 y) { return (x << by % 8) + y; }));
}

void define_products(Table& table) {
  table.define("v_mul_lo_u16", lanewise([](u16 x, u16 y) -> u16 { return u32(x) * y; }));
  table.define("v_mul_lo_u32", lanewise([](u32 x, u32 y) { return x * y; }));
  table.define("v_mul_hi_u32", lanewise([](u32 x, u32 y) -> u32 { return u64(x) * y >> 32; }));
  table.define("v_mul_hi_i32", lanewise([](i32 x, i32 y) -> u32 { return i64(x) * y >> 32; }));
  table.define("v_mul_u32_u24", lanewise([](u32 x, u32 y) { return low24(x) * low24(y); }));
  table.define("v_mul_i32_i24", lanewise([](u32 x, u32 y) { return signed24(x) * signed24(y); }));
  table.define("v_mul_hi_u32_u24",
               lanewise([](u32 x, u32 y) -> u32 { return u64(low24(x)) * low24(y) >> 32; }));
  table.define("v_mad_u32_u24",
               lanewise([](u32 x, u32 y, u32 z) { return low24(x) * low24(y) + z; }));
  table.define("v_mad_i32_i24",
               lanewise([](u32 x, u32 y, u32 z) { return signed24(x) * signed24(y) + z; }));
  table.define("v_mad_u64_u32 v_mad_co_u64_u32", lanewise([](u32 x, u32 y, u64 z) {
                 const u64 sum = u64(x) * y + z;
                 return Flagged{sum, sum < z};
               }));
}

void define_fields(Table& table) {
  table.define("v_or3_b32", lanewise([](u32 x, u32 y, u32 z) { return x | y | z; }));
  table.define("v_xor3_b32", lanewise([](u32 x, u32 y, u32 z) { return x ^ y ^ z; }));
  table.define("v_xnor_b32", lanewise([](u32 x, u32 y) { return ~(x ^ y); }));
  table.define("v_and_or_b32", lanewise([](u32 x, u32 y, u32 z) { return (x & y) | z; }));
  table.define("v_lshl_or_b32", lanewise([](u32 x, u32 by, u32 y) { return x << by % 32 | y; }));
  table.define("v_bfi_b32",
               lanewise([](u32 mask, u32 x, u32 y) { return (mask & x) | (~mask & y); }));
  table.define("v_bfm_b32",
               lanewise([](u32 width, u32 at) { return ((1u << width % 32) - 1) << at % 32; }));
  table.define("v_bfe_u32", lanewise([](u32 x, u32 at, u32 width) {
                 return bit_field(x, at % 32, width % 32);
               }));
  table.define("v_bfe_i32", lanewise([](i32 x, u32 at, u32 width) {
                 return bit_field(x, at % 32, width % 32);
               }));
  table.define("v_alignbit_b32", lanewise([](u32 high, u32 low, u32 by) -> u32 {
                 return (u64(high) << 32 | low) >> by % 32;
               }));
  table.define("v_perm_b32", lanewise([](u32 x, u32 y, u32 z) { return permute(x, y, z); }));
  table.define("v_bfrev_b32", lanewise([](u32 x) { return __builtin_bitreverse32(x); }));
  table.define("v_bcnt_u32_b32", lanewise([](u32 x, u32 y) { return std::popcount(x) + y; }));
  table.define("v_ffbl_b32 v_ctz_i32_b32", lanewise([](u32 x) { return trailing_zeros(x); }));
  table.define("v_ffbh_u32 v_clz_i32_u32", lanewise([](u32 x) { return leading_zeros(x); }));
}

Operand half_of(Operand whole, unsigned bits, bool high) {
  const bool is_register = whole.registers > 0;
  if (high && whole.value != 0 && (bits == 32 || whole.kind != Operand::Literal)) throw Unknown();
  if (bits == 16)
    whole.select(16, high);
  else if (is_register)
    whole.index += high, whole.registers = 1;
  return whole;
}

/// Each half of the result is a half of one of the sources.
void move_halves(Decoding& decoding) {
  Instruction& whole = decoding.instruction;
  std::vector<bool> high = decoding.take_list("op_sel");
  high.resize(2);
  whole.halves = std::make_unique<std::array<Instruction, 2>>();
  for (unsigned i = 0; i < 2; i++) {
    Instruction& half = (*whole.halves)[i];
    half.run = lanewise([](u32 x) { return x; }).run;
    half.add(half_of(whole.operands[0], 32, i));
    half.add(half_of(whole.operands[1 + i], 32, high[i]));
  }
  join_halves(whole);
}

} // namespace

Definition packed(const Definition& definition, unsigned bits) {
  const auto split = [run = definition.run, bits](Decoding& decoding) {
    Instruction& whole = decoding.instruction;
    whole.halves = std::make_unique<std::array<Instruction, 2>>();
    for (const bool upper : {false, true}) {
      std::vector<bool> high = decoding.take_list(upper ? "op_sel_hi" : "op_sel");
      std::vector<bool> negated = decoding.take_list(upper ? "neg_hi" : "neg_lo");
      high.resize(whole.count, upper);
      negated.resize(whole.count);
      Instruction& half = (*whole.halves)[upper];
      half.run = run;
      half.add(half_of(whole.operands[0], bits, upper));
      for (unsigned i = 1; i < whole.count; i++) {
        half.add(half_of(whole.operands[i], bits, high[i - 1]));
        half.operands[i].negates = negated[i - 1];
      }
    }
    join_halves(whole);
  };
  return {nullptr, definition.operands, split};
}

void define_comparison(Table& table, const string& name, Definition definition) {
  table.define("v_cmp_" + name, definition);
  // gfx9's form has a second destination, and so too many operands for this.
  definition.destinations = 0;
  definition.prepare = [](Decoding& decoding) {
    auto& operands = decoding.instruction.operands;
    std::shift_right(operands.begin(), operands.end(), 1);
    operands[0] = Operand::scalar(kExec);
    decoding.instruction.count++;
  };
  table.define("v_cmpx_" + name, definition);
}

void define_vector(Table& table) {
  define_bitwise<u16>(table, "_b16");
  define_bitwise<u32>(table, "_b32");
  define_bitwise<u64>(table, "_b64");
  define_order<u16>(table, "_u16");
  define_order<i16>(table, "_i16");
  define_order<u32>(table, "_u32");
  define_order<i32>(table, "_i32");
  define_order<u64>(table, "_u64");
  define_order<i64>(table, "_i64");
  define_sums(table);
  define_products(table);
  define_fields(table);
  table.define("v_pk_mov_b32", {nullptr, 3, move_halves});
}

} // namespace amdgpu
