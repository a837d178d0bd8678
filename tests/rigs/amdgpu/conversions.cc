// The vector unit's conversions between number formats.
#include "bits.h"
#include "lanewise.h"

#include <cmath>

namespace amdgpu {
namespace {

using std::string;

/// What the manuals call FP8 has 3 bits of mantissa, and BF8 has 2. gfx942's forms are FNUZ: a
/// bias larger by one, no infinity and no -0, whose code is the only NaN. The others' are OCP's.
template <int Mantissa> struct Float8 {
  static constexpr u8 kSign = 0x80;
  bool fnuz;

  int least_exponent() const { return (Mantissa == 3 ? -6 : -14) - fnuz; }
  bool has_infinity() const { return !fnuz && Mantissa == 2; }
  u8 largest() const { return fnuz ? 0x7F : has_infinity() ? 0x7B : 0x7E; }
  static f32 power(int exponent) { return from_bits<f32>((127 + exponent) << 23); }

  f32 widen(u8 code) const {
    const int magnitude = code & ~kSign, exponent = magnitude >> Mantissa;
    if (fnuz && code == kSign) return NAN;
    const int digits = magnitude % (1 << Mantissa) + (exponent > 0 ? 1 << Mantissa : 0);
    f32 value = digits * power(least_exponent() + std::max(exponent - 1, 0) - Mantissa);
    if (magnitude > largest()) value = has_infinity() && magnitude == 0x7C ? INFINITY : NAN;
    return code & kSign ? -value : value;
  }

  /// Rounds to nearest even. What is then too large, infinity too, becomes the largest number under
  /// FP16_OVFL, and otherwise infinity if the format has one, or else NaN.
  u8 narrow(f32 value, u32 mode) const {
    const u8 sign = std::signbit(value) ? kSign : 0, nan = fnuz ? kSign : sign | 0x7F;
    if (value != value) return nan;
    const f32 size = std::min(std::fabs(value), 0x1p20f);
    const int exponent = std::max(int(bits_of(size) >> 23) - 127, least_exponent());
    const int digits = std::nearbyint(size * power(Mantissa - exponent));
    const int magnitude = ((exponent - least_exponent()) << Mantissa) + digits;
    if (magnitude <= largest()) return fnuz && magnitude == 0 ? 0 : sign | magnitude;
    if (mode & kSaturate) return sign | largest();
    return has_infinity() ? sign | 0x7C : nan;
  }
};

void takes_mode(Decoding& decoding) { decoding.instruction.add(Operand::scalar(kMode)); }

void takes_format(Decoding& decoding) {
  decoding.instruction.add(Operand::constant(decoding.target.name == "gfx942"));
}

template <int Mantissa> void define_float8(Table& table, const string& type) {
  using Format = Float8<Mantissa>;
  const auto widen = [](u8 code, u32 fnuz) { return Format(fnuz).widen(code); };
  table.define("v_cvt_f32_" + type, lanewise(widen, [](Decoding& decoding) {
                 if (const unsigned byte = decoding.take_number("byte_sel"))
                   decoding.instruction.operands[1].select(8, byte);
                 takes_format(decoding);
               }));
  const auto widen_two = [](u16 codes, u32 fnuz) {
    const Format format(fnuz);
    return bits_of(format.widen(codes)) | u64(bits_of(format.widen(codes >> 8))) << 32;
  };
  table.define("v_cvt_pk_f32_" + type, lanewise(widen_two, takes_format));
  const auto narrow_two = [](f32 low, f32 high, u32 mode, u32 fnuz) -> u16 {
    return Format(fnuz).narrow(low, mode) | Format(fnuz).narrow(high, mode) << 8;
  };
  table.define("v_cvt_pk_" + type + "_f32", lanewise(narrow_two, [](Decoding& decoding) {
                 takes_mode(decoding);
                 takes_format(decoding);
               }));
}

/// Under FP16_OVFL a finite number never becomes infinite.
u16 saturated(u16 result, u16 infinity, f32 value, u32 mode) {
  return result - (mode & kSaturate && (result & 0x7FFF) == infinity && std::isfinite(value));
}

u16 to_f16(f32 value, u32 mode) { return saturated(bits_of(f16(value)), 0x7C00, value, mode); }

u16 to_bf16(f32 value, u32 mode) {
  const u32 bits = bits_of(value);
  if (value != value) return bits >> 16 | 0x40;
  return saturated((bits + 0x7FFF + (bits >> 16 & 1)) >> 16, 0x7F80, value, mode);
}

template <class To, class From> Definition cast() {
  return lanewise([](From x) { return To(x); });
}

template <unsigned Byte> Definition from_byte() {
  return lanewise([](u32 x) -> f32 { return u8(x >> 8 * Byte); });
}

} // namespace

void define_conversions(Table& table) {
  table.define("v_cvt_f32_f16", cast<f32, f16>());
  table.define("v_cvt_f32_f64", cast<f32, f64>());
  table.define("v_cvt_f32_i32", cast<f32, i32>());
  table.define("v_cvt_f32_u32", cast<f32, u32>());
  table.define("v_cvt_f64_f32", cast<f64, f32>());
  table.define("v_cvt_f64_i32", cast<f64, i32>());
  table.define("v_cvt_f64_u32", cast<f64, u32>());
  table.define("v_cvt_f32_ubyte0", from_byte<0>());
  table.define("v_cvt_f32_ubyte1", from_byte<1>());
  table.define("v_cvt_f32_ubyte2", from_byte<2>());
  table.define("v_cvt_f32_ubyte3", from_byte<3>());
  table.define("v_cvt_u32_f32", lanewise([](f32 x) { return to_integer<u32>(x); }));
  table.define("v_cvt_i32_f32", lanewise([](f32 x) { return to_integer<i32>(x); }));
  table.define("v_cvt_u32_f64", lanewise([](f64 x) { return to_integer<u32>(x); }));
  table.define("v_cvt_i32_f64", lanewise([](f64 x) { return to_integer<i32>(x); }));
  table.define("v_cvt_f16_f32",
               lanewise([](f32 x, u32 mode) { return to_f16(x, mode); }, takes_mode));
  const auto two_f16 = [](f32 low, f32 high, u32 mode) {
    return to_f16(low, mode) | u32(to_f16(high, mode)) << 16;
  };
  const auto two_bf16 = [](f32 low, f32 high, u32 mode) {
    return to_bf16(low, mode) | u32(to_bf16(high, mode)) << 16;
  };
  table.define("v_cvt_pk_f16_f32", lanewise(two_f16, takes_mode));
  table.define("v_cvt_pk_bf16_f32", lanewise(two_bf16, takes_mode));
  table.define("v_pack_b32_f16",
               lanewise([](f16 low, f16 high) { return bits_of(low) | u32(bits_of(high)) << 16; }));
  define_float8<3>(table, "fp8");
  define_float8<2>(table, "bf8");
}

} // namespace amdgpu
