// Reads and writes operands as the type that an instruction takes them for.
#pragma once

#include "wave.h"

namespace amdgpu {

template <class T>
using BitsOf = std::conditional_t<
    sizeof(T) == 8, u64,
    std::conditional_t<sizeof(T) == 4, u32, std::conditional_t<sizeof(T) == 2, u16, u8>>>;

template <class T> BitsOf<T> bits_of(T value) { return std::bit_cast<BitsOf<T>>(value); }
template <class T> T from_bits(u64 bits) { return std::bit_cast<T>(BitsOf<T>(bits)); }

/// A result, and the carry or condition that goes with it.
template <class T> struct Flagged {
  T value;
  bool flag;
};
template <class T> constexpr bool kIsFlagged = false;
template <class T> constexpr bool kIsFlagged<Flagged<T>> = true;

inline u32 selected(const Operand& operand, u32 word) {
  const unsigned unused = 32 - operand.width;
  word <<= unused - operand.shift;
  return operand.sign_extends ? i32(word) >> unused : word >> unused;
}

template <class T> T with_modifiers(const Operand& operand, BitsOf<T> bits) {
  constexpr unsigned kSign = 8 * sizeof(T) - 1;
  bits &= ~(BitsOf<T>(operand.drops_sign) << kSign);
  return from_bits<T>(bits ^ BitsOf<T>(operand.negates) << kSign);
}

/// A constant or a scalar register.
template <class T> T read_scalar(const Wave& wave, const Operand& operand) {
  u64 bits = operand.value;
  if (operand.kind == Operand::Scalar) {
    bits = wave.scalars[operand.index];
    if constexpr (sizeof(T) == 8) bits |= u64(wave.scalars[operand.index + 1]) << 32;
  } else if (operand.kind == Operand::Float && sizeof(T) < 8) {
    const f32 value = from_bits<f64>(bits);
    bits = std::is_same_v<T, f16> ? bits_of(f16(value)) : bits_of(value);
  } else if (operand.kind == Operand::Literal && bits >> 32 == 0) {
    // A literal is the upper half of a double, and is extended as the integer's type says.
    if constexpr (std::is_same_v<T, f64>) bits <<= 32;
    if constexpr (std::is_same_v<T, i64>) bits = i32(bits);
  }
  return with_modifiers<T>(operand, sizeof(T) == 8 ? bits : selected(operand, bits));
}

template <class T> void write_scalar(Wave& wave, const Operand& operand, T value) {
  if (operand.kind != Operand::Scalar) return; // null
  const u64 bits = bits_of(value);
  wave.scalars[operand.index] = bits;
  if constexpr (sizeof(T) == 8) wave.scalars[operand.index + 1] = bits >> 32;
}

/// An operand's value in every lane. A `bool` is the lane's bit of a mask.
template <class T> class Source {
public:
  __attribute__((noinline)) Source(const Wave& wave, const Operand operand) {
    const unsigned lanes = wave.lanes;
    if constexpr (std::is_same_v<T, bool>) {
      const u64 mask = operand.kind == Operand::Scalar ? wave.mask(operand.index) : operand.value;
      for (unsigned first = 0; first < lanes; first += 32)
        for (unsigned lane = 0; lane < 32; lane++)
          own_[first + lane] = u32(mask >> first) >> lane & 1;
    } else if (operand.kind != Operand::Vector) {
      std::fill_n(own_.data(), lanes, read_scalar<T>(wave, operand));
    } else if constexpr (sizeof(T) == 8) {
      const Lanes<u32>* rows = &wave.vectors[operand.index];
      for (unsigned lane = 0; lane < lanes; lane++)
        own_[lane] = with_modifiers<T>(operand, rows[0][lane] | u64(rows[1][lane]) << 32);
    } else if (sizeof(T) == 4 && operand.width == 32 && !operand.negates && !operand.drops_sign) {
      values_ = reinterpret_cast<const T*>(wave.vectors[operand.index].data());
    } else {
      const Lanes<u32>& row = wave.vectors[operand.index];
      for (unsigned lane = 0; lane < lanes; lane++)
        own_[lane] = with_modifiers<T>(operand, selected(operand, row[lane]));
    }
  }
  Source(const Source&) = delete;

  T operator[](unsigned lane) const { return values_[lane]; }

private:
  Lanes<T> own_;
  const T* values_ = own_.data();
};

/// Replaces all but the `kept` bits, in the active lanes.
template <class Word> void blend(const Wave& wave, Lanes<u32>& row, u32 kept, Word word) {
  for (unsigned first = 0, lanes = wave.lanes; first < lanes; first += 32) {
    const u32 active = wave.exec() >> first;
    u32* __restrict half = &row[first];
    for (unsigned lane = 0; lane < 32; lane++) {
      const u32 replaced = -(active >> lane & 1) & ~kept;
      half[lane] = (half[lane] & ~replaced) | (word(first + lane) & replaced);
    }
  }
}

/// Writes the active lanes. `bool`s make a mask, in which the other lanes are 0.
template <class T>
__attribute__((noinline)) void write_lanes(Wave& wave, const Operand& operand,
                                           const Lanes<T>& values) {
  if constexpr (std::is_same_v<T, bool>) {
    u64 mask = 0;
    for (unsigned first = 0; first < wave.lanes; first += 32) {
      u32 half = 0;
      for (unsigned lane = 0; lane < 32; lane++) half |= u32(values[first + lane]) << lane;
      mask |= u64(half) << first;
    }
    if (operand.kind == Operand::Scalar) wave.set_mask(operand.index, mask & wave.exec());
  } else if constexpr (sizeof(T) == 8) {
    for (unsigned half = 0; half < 2; half++)
      blend(wave, wave.vectors[operand.index + half], 0,
            [&](unsigned lane) { return u32(bits_of(values[lane]) >> 32 * half); });
  } else {
    const unsigned shift = operand.shift, width = std::min<unsigned>(operand.width, 8 * sizeof(T));
    const u32 field = ~0u >> (32 - width) << shift;
    blend(wave, wave.vectors[operand.index], operand.preserves ? ~field : 0,
          [&](unsigned lane) { return u32(bits_of(values[lane])) << shift & field; });
  }
}

} // namespace amdgpu
