// The scalar unit's arithmetic. A `bool` that goes in or comes out, and a result's flag, is SCC.
#include "bits.h"
#include "operands.h"

#include <algorithm>

namespace amdgpu {
namespace {

using std::string;

template <class Function, class = decltype(&Function::operator())> struct Scalar;

template <class Function, class Result, class... Inputs>
struct Scalar<Function, Result (Function::*)(Inputs...) const> {
  static constexpr unsigned kDestinations = !std::is_same_v<Result, bool>;
  static constexpr unsigned kOperands = (kDestinations + ... + !std::is_same_v<Inputs, bool>);

  template <class T> static T read(const Wave& wave, const Operand& operand) {
    if constexpr (std::is_same_v<T, bool>)
      return wave.scc;
    else
      return read_scalar<T>(wave, operand);
  }

  static void run(Wave& wave, const Instruction& instruction) {
    const Result result = [&]<size_t... I>(std::index_sequence<I...>) {
      return Function()(read<Inputs>(wave, instruction.operands[kDestinations + I])...);
    }(std::index_sequence_for<Inputs...>());
    if constexpr (kDestinations == 0) {
      wave.scc = result;
    } else if constexpr (kIsFlagged<Result>) {
      write_scalar(wave, instruction.operands[0], result.value);
      wave.scc = result.flag;
    } else {
      write_scalar(wave, instruction.operands[0], result);
    }
  }
};

template <class Function> Definition scalar(Function, Prepare prepare = {}) {
  return {Scalar<Function>::run, Scalar<Function>::kOperands, std::move(prepare)};
}

template <class T> Flagged<T> nonzero(T value) { return {value, value != 0}; }
Flagged<u32> carried(u64 wide) { return {u32(wide), wide >> 32 != 0}; }
Flagged<u32> overflowed(i64 wide) { return {u32(wide), wide != i32(wide)}; }

void signed_immediate(Decoding& decoding) {
  Operand& immediate = decoding.instruction.operands[1];
  immediate = Operand::constant(i16(immediate.value));
}

void updates(Decoding& decoding) { decoding.instruction.add(decoding.instruction.operands[0]); }

void updates_with_immediate(Decoding& decoding) {
  signed_immediate(decoding);
  updates(decoding);
}

template <class T, class Combine> void save_exec(Wave& wave, const Instruction& instruction) {
  const T before = read_scalar<T>(wave, Operand::scalar(kExec));
  const T after = Combine()(read_scalar<T>(wave, instruction.operands[1]), before);
  write_scalar(wave, instruction.operands[0], before);
  write_scalar(wave, Operand::scalar(kExec), after);
  wave.scc = after != 0;
}

template <class T> void define_bitwise(Table& table) {
  constexpr unsigned kBits = 8 * sizeof(T);
  const string bits = std::to_string(kBits), b = "_b" + bits + " ";
  const auto logic = [&]<class Combine>(std::vector<string> names, Combine) {
    for (const string& name : names) {
      table.define(name + b, scalar([](T x, T y) { return nonzero<T>(Combine()(x, y)); }));
      table.define(name + "_saveexec" + b, {save_exec<T, Combine>, 2});
    }
  };
  logic({"s_and"}, [](T x, T y) { return x & y; });
  logic({"s_or"}, [](T x, T y) { return x | y; });
  logic({"s_xor"}, [](T x, T y) { return x ^ y; });
  logic({"s_nand"}, [](T x, T y) { return ~(x & y); });
  logic({"s_nor"}, [](T x, T y) { return ~(x | y); });
  logic({"s_xnor"}, [](T x, T y) { return ~(x ^ y); });
  logic({"s_andn2", "s_and_not1"}, [](T x, T y) { return x & ~y; });
  logic({"s_orn2", "s_or_not1"}, [](T x, T y) { return x | ~y; });

  using Signed = std::make_signed_t<T>;
  table.define("s_mov" + b, scalar([](T x) { return x; }));
  table.define("s_cselect" + b, scalar([](T x, T y, bool scc) { return scc ? x : y; }));
  table.define("s_not" + b, scalar([](T x) { return nonzero<T>(~x); }));
  table.define("s_lshl" + b, scalar([](T x, u32 by) { return nonzero<T>(x << by % kBits); }));
  table.define("s_lshr" + b, scalar([](T x, u32 by) { return nonzero<T>(x >> by % kBits); }));
  table.define("s_ashr_i" + bits,
               scalar([](Signed x, u32 by) { return nonzero(x >> by % kBits); }));
  table.define("s_bfe_u" + bits, scalar([](T x, u32 field) {
                 return nonzero(bit_field(x, field % kBits, field >> 16 & 0x7F));
               }));
  table.define("s_bfe_i" + bits, scalar([](Signed x, u32 field) {
                 return nonzero(bit_field(x, field % kBits, field >> 16 & 0x7F));
               }));
  table.define("s_bfm" + b, scalar([](u32 width, u32 offset) -> T {
                 return ((T(1) << width % kBits) - 1) << offset % kBits;
               }));
  table.define("s_bcnt1_i32" + b, scalar([](T x) { return nonzero<u32>(std::popcount(x)); }));
  table.define("s_ff1_i32" + b + "s_ctz_i32" + b, scalar([](T x) { return trailing_zeros(x); }));
  table.define("s_flbit_i32" + b + "s_clz_i32_u" + bits,
               scalar([](T x) { return leading_zeros(x); }));
  table.define("s_bitcmp0" + b, scalar([](T x, u32 bit) { return (x >> bit % kBits & 1) == 0; }));
  table.define("s_bitcmp1" + b, scalar([](T x, u32 bit) { return (x >> bit % kBits & 1) == 1; }));
  table.define("s_bitset0" + b,
               scalar([](u32 bit, T x) { return x & ~(T(1) << bit % kBits); }, updates));
  table.define("s_bitset1" + b,
               scalar([](u32 bit, T x) { return x | T(1) << bit % kBits; }, updates));
}

template <class T> void define_comparisons(Table& table, const string& type) {
  const auto compare = [&](const string& name, auto holds) {
    table.define("s_cmp_" + name + type, scalar(holds));
    if (sizeof(T) == 4)
      table.define("s_cmpk_" + name + type,
                   scalar(holds, std::is_signed_v<T> ? signed_immediate : Prepare()));
  };
  compare("eq", [](T x, T y) { return x == y; });
  compare("lg", [](T x, T y) { return x != y; });
  if constexpr (sizeof(T) == 4) {
    compare("lt", [](T x, T y) { return x < y; });
    compare("le", [](T x, T y) { return x <= y; });
    compare("gt", [](T x, T y) { return x > y; });
    compare("ge", [](T x, T y) { return x >= y; });
    table.define("s_min" + type, scalar([](T x, T y) { return Flagged{std::min(x, y), x < y}; }));
    table.define("s_max" + type, scalar([](T x, T y) { return Flagged{std::max(x, y), x >= y}; }));
  }
}

template <unsigned Shift> void define_shift_and_add(Table& table) {
  table.define("s_lshl" + std::to_string(Shift) + "_add_u32",
               scalar([](u32 x, u32 y) { return carried((u64(x) << Shift) + y); }));
}

void define_integers(Table& table) {
  const auto add = [](i32 x, i32 y) { return overflowed(i64(x) + y); };
  const auto multiply = [](u32 x, u32 y) { return x * y; };
  table.define("s_add_i32 s_add_co_i32", scalar(add));
  table.define("s_addk_i32 s_addk_co_i32", scalar(add, updates_with_immediate));
  table.define("s_sub_i32 s_sub_co_i32",
               scalar([](i32 x, i32 y) { return overflowed(i64(x) - y); }));
  table.define("s_add_u32 s_add_co_u32", scalar([](u32 x, u32 y) { return carried(u64(x) + y); }));
  table.define("s_sub_u32 s_sub_co_u32", scalar([](u32 x, u32 y) { return carried(u64(x) - y); }));
  table.define("s_addc_u32 s_add_co_ci_u32",
               scalar([](u32 x, u32 y, bool carry) { return carried(u64(x) + y + carry); }));
  table.define("s_subb_u32 s_sub_co_ci_u32",
               scalar([](u32 x, u32 y, bool borrow) { return carried(u64(x) - y - borrow); }));
  table.define("s_add_nc_u64", scalar([](u64 x, u64 y) { return x + y; }));
  table.define("s_sub_nc_u64", scalar([](u64 x, u64 y) { return x - y; }));
  table.define("s_mul_u64", scalar([](u64 x, u64 y) { return x * y; }));
  table.define("s_mul_i32", scalar(multiply));
  table.define("s_mulk_i32", scalar(multiply, updates_with_immediate));
  table.define("s_mul_hi_u32", scalar([](u32 x, u32 y) -> u32 { return u64(x) * y >> 32; }));
  table.define("s_mul_hi_i32", scalar([](i32 x, i32 y) -> u32 { return i64(x) * y >> 32; }));
  table.define("s_abs_i32", scalar([](u32 x) { return nonzero(i32(x) < 0 ? -x : x); }));
  table.define("s_movk_i32", scalar([](u32 x) { return x; }, signed_immediate));
  table.define("s_brev_b32", scalar([](u32 x) { return __builtin_bitreverse32(x); }));
  table.define("s_sext_i32_i8", scalar([](u32 x) -> i32 { return i8(x); }));
  table.define("s_sext_i32_i16", scalar([](u32 x) -> i32 { return i16(x); }));
  table.define("s_pack_ll_b32_b16", scalar([](u32 x, u32 y) { return (x & 0xFFFF) | y << 16; }));
  table.define("s_pack_lh_b32_b16",
               scalar([](u32 x, u32 y) { return (x & 0xFFFF) | (y & 0xFFFF0000); }));
  table.define("s_pack_hh_b32_b16",
               scalar([](u32 x, u32 y) { return x >> 16 | (y & 0xFFFF0000); }));
  define_shift_and_add<1>(table);
  define_shift_and_add<2>(table);
  define_shift_and_add<3>(table);
  define_shift_and_add<4>(table);
}

void define_floats(Table& table) {
  const auto fused = [](f32 x, f32 y, f32 z) { return __builtin_fmaf(x, y, z); };
  const auto both = [&]<class Holds>(const string& name, const string& opposite, Holds holds) {
    table.define("s_cmp_" + name + "_f32", scalar(holds));
    table.define("s_cmp_" + opposite + "_f32", scalar([](f32 x, f32 y) { return !Holds()(x, y); }));
  };
  for_each_float_comparison<f32>(both);
  table.define("s_add_f32", scalar([](f32 x, f32 y) { return x + y; }));
  table.define("s_sub_f32", scalar([](f32 x, f32 y) { return x - y; }));
  table.define("s_mul_f32", scalar([](f32 x, f32 y) { return x * y; }));
  table.define("s_fmac_f32", scalar(fused, updates));
  table.define("s_fmamk_f32 s_fmaak_f32", scalar(fused));
  table.define("s_trunc_f32", scalar([](f32 x) { return __builtin_truncf(x); }));
  table.define("s_cvt_f32_f16", scalar([](f16 x) -> f32 { return x; }));
  table.define("s_cvt_f32_u32", scalar([](u32 x) -> f32 { return x; }));
  table.define("s_cvt_f32_i32", scalar([](i32 x) -> f32 { return x; }));
  table.define("s_cvt_u32_f32", scalar([](f32 x) { return to_integer<u32>(x); }));
  table.define("s_cvt_i32_f32", scalar([](f32 x) { return to_integer<i32>(x); }));
  table.define("v_s_exp_f32", scalar([](f32 x) { return power_of_two(x); }));
  table.define("v_s_rcp_f32", scalar([](f32 x) { return reciprocal(x); }));
  table.define("v_s_sqrt_f32", scalar([](f32 x) { return square_root(x); }));
}

} // namespace

void define_scalar(Table& table) {
  define_bitwise<u32>(table);
  define_bitwise<u64>(table);
  define_comparisons<u32>(table, "_u32");
  define_comparisons<i32>(table, "_i32");
  define_comparisons<u64>(table, "_u64");
  define_integers(table);
  define_floats(table);
}

} // namespace amdgpu
