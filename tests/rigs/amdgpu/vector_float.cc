// The vector unit's floating-point arithmetic, rounding to nearest and keeping denormals.
// Which NaN comes out is the host's choice.
#include "bits.h"
#include "lanewise.h"

#include <cmath>

namespace amdgpu {
namespace {

using std::string;

/// The three instructions around the Newton steps of a division.
///
/// The manuals' pseudocode does not add up in three places, and this follows their prose, by which
/// the sequence divides: a denominator too large to invert is scaled down, not up; `fmas` undoes
/// the scaling in whichever direction it went; and it is the quotient that `fixup` finds
/// overflowed.
template <class T> struct Division {
  using Limits = std::numeric_limits<T>;
  static constexpr bool kIsSingle = sizeof(T) == 4;
  static constexpr T kScale = kIsSingle ? 0x1p64 : 0x1p128;
  static constexpr int kMantissa = Limits::digits - 1, kBias = Limits::max_exponent - 1;

  static int exponent(T x) { return bits_of(std::fabs(x)) >> kMantissa; }
  static bool is_tiny(T x) { return std::fabs(x) < Limits::min(); }

  static Flagged<T> scale(T x, T denominator, T numerator) {
    if (numerator == 0 || denominator == 0) return {Limits::quiet_NaN(), false};
    if (exponent(numerator) - exponent(denominator) >= (kIsSingle ? 96 : 768))
      return {x == denominator ? x * kScale : x, true};
    if (is_tiny(denominator)) return {x * kScale, false};
    const bool is_huge = is_tiny(1 / denominator), underflows = is_tiny(numerator / denominator);
    if (is_huge && underflows) return {x == denominator ? x / kScale : x, true};
    if (is_huge) return {x / kScale, false};
    if (underflows) return {x == numerator ? x * kScale : x, true};
    return {exponent(numerator) <= (kIsSingle ? 23 : 53) ? x * kScale : x, false};
  }

  static T fmas(T x, T y, T quotient, bool was_scaled) {
    if (!was_scaled) return std::fma(x, y, quotient);
    // A denormal result is rounded only once.
    const __float128 sum = __float128(x) * y + quotient;
    return exponent(quotient) > kBias ? sum * kScale : sum / kScale;
  }

  static T fixup(T quotient, T denominator, T numerator) {
    const T sign = std::signbit(denominator) != std::signbit(numerator) ? -1 : 1;
    if (std::isnan(numerator) || std::isnan(denominator)) return numerator + denominator;
    if ((denominator == 0 && numerator == 0) || (std::isinf(denominator) && std::isinf(numerator)))
      return -Limits::quiet_NaN();
    if (denominator == 0 || std::isinf(numerator)) return sign * Limits::infinity();
    if (std::isinf(denominator) || numerator == 0) return sign * 0;
    if (exponent(numerator) - exponent(denominator) < -(kBias + kMantissa)) return sign * 0;
    return sign * (std::isfinite(quotient) ? std::fabs(quotient) : Limits::infinity());
  }
};

/// A number beats a NaN, and -0 is below +0.
template <class T> T lesser(T x, T y) {
  return y != y || x < y || (x == y && std::signbit(x)) ? x : y;
}
template <class T> T greater(T x, T y) { return -lesser(-x, -y); }

/// IEEE 754's minimum and maximum of 2019, which a NaN wins.
template <class T> T minimum(T x, T y) { return x != x || y != y ? x + y : lesser(x, y); }
template <class T> T maximum(T x, T y) { return -minimum(-x, -y); }

f32 median(f32 x, f32 y, f32 z) {
  if (x != x || y != y || z != z) return lesser(lesser(x, y), z);
  return greater(lesser(x, y), lesser(greater(x, y), z));
}

/// The bit that `v_cmp_class` tests: NaNs first, and then from -infinity up.
template <class T> unsigned class_of(T x) {
  constexpr unsigned kMantissa = sizeof(T) == 2 ? 10 : sizeof(T) == 4 ? 23 : 52;
  const u64 bits = bits_of(x), sign = u64(1) << (8 * sizeof(T) - 1), magnitude = bits & ~sign;
  const u64 infinity = (sign - 1) >> kMantissa << kMantissa;
  if (magnitude > infinity) return magnitude >> (kMantissa - 1) & 1;
  const unsigned size = (magnitude != 0) + (magnitude >> kMantissa != 0) + (magnitude == infinity);
  return bits & sign ? 5 - size : 6 + size;
}

template <class T> void define_comparisons(Table& table, const string& type) {
  const auto both = [&]<class Holds>(const char* name, const char* opposite, Holds holds) {
    define_comparison(table, name + type, lanewise(holds));
    define_comparison(table, opposite + type, lanewise([](T x, T y) { return !Holds()(x, y); }));
  };
  for_each_float_comparison<T>(both);
  define_comparison(table, "class" + type,
                    lanewise([](T x, u32 classes) -> bool { return classes >> class_of(x) & 1; }));
}

template <class T> void define_arithmetic(Table& table, const string& type) {
  using Steps = Division<T>;
  const auto fused = [](T x, T y, T z) { return std::fma(x, y, z); };
  table.define("v_add" + type, lanewise([](T x, T y) { return x + y; }));
  table.define("v_mul" + type, lanewise([](T x, T y) { return x * y; }));
  table.define("v_fma" + type, lanewise(fused));
  table.define("v_fmac" + type, lanewise(fused, accumulates));
  table.define("v_trunc" + type, lanewise([](T x) { return std::trunc(x); }));
  table.define("v_floor" + type, lanewise([](T x) { return std::floor(x); }));
  table.define("v_rndne" + type, lanewise([](T x) { return std::nearbyint(x); }));
  table.define("v_ldexp" + type, lanewise([](T x, i32 by) { return std::ldexp(x, by); }));
  table.define("v_min" + type + " v_min_num" + type,
               lanewise([](T x, T y) { return lesser(x, y); }));
  table.define("v_max" + type + " v_max_num" + type,
               lanewise([](T x, T y) { return greater(x, y); }));
  table.define("v_minimum" + type, lanewise([](T x, T y) { return minimum(x, y); }));
  table.define("v_maximum" + type, lanewise([](T x, T y) { return maximum(x, y); }));
  table.define("v_div_scale" + type, lanewise([](T x, T y, T z) { return Steps::scale(x, y, z); }));
  table.define(
      "v_div_fmas" + type,
      lanewise([](T x, T y, T z, bool vcc) { return Steps::fmas(x, y, z, vcc); }, implies_vcc<5>));
  table.define("v_div_fixup" + type, lanewise([](T x, T y, T z) { return Steps::fixup(x, y, z); }));
}

/// Rounds twice, and knows no denormals.
f32 multiply_add(f32 x, f32 y, f32 z) {
  const auto flushed = [](f32 x) { return Division<f32>::is_tiny(x) ? std::copysign(0.f, x) : x; };
  return flushed(flushed(flushed(x) * flushed(y)) + flushed(z));
}

} // namespace

void define_vector_float(Table& table) {
  define_comparisons<f16>(table, "_f16");
  define_comparisons<f32>(table, "_f32");
  define_comparisons<f64>(table, "_f64");
  define_arithmetic<f32>(table, "_f32");
  define_arithmetic<f64>(table, "_f64");

  const auto unfused = [](f32 x, f32 y, f32 z) { return multiply_add(x, y, z); };
  table.define("v_sub_f32", lanewise([](f32 x, f32 y) { return x - y; }));
  table.define("v_subrev_f32", lanewise([](f32 x, f32 y) { return y - x; }));
  table.define("v_mad_f32 v_madmk_f32 v_madak_f32", lanewise(unfused));
  table.define("v_mac_f32", lanewise(unfused, accumulates));
  table.define("v_fmamk_f32 v_fmaak_f32", table["v_fma_f32"]);
  table.define("v_rcp_f32 v_rcp_iflag_f32", lanewise([](f32 x) { return reciprocal(x); }));
  table.define("v_sqrt_f32", lanewise([](f32 x) { return square_root(x); }));
  table.define("v_exp_f32", lanewise([](f32 x) { return power_of_two(x); }));
  table.define("v_rcp_f64", lanewise([](f64 x) { return 1 / x; }));
  table.define("v_med3_f32 v_med3_num_f32",
               lanewise([](f32 x, f32 y, f32 z) { return median(x, y, z); }));
  table.define("v_minimum3_f32",
               lanewise([](f32 x, f32 y, f32 z) { return minimum(minimum(x, y), z); }));
  table.define("v_maximum3_f32",
               lanewise([](f32 x, f32 y, f32 z) { return maximum(maximum(x, y), z); }));
  for (const string name : {"add_f32", "mul_f32", "fma_f32"})
    table.define("v_pk_" + name, packed(table["v_" + name], 32));
}

} // namespace amdgpu
