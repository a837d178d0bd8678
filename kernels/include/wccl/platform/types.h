// Types that every platform shares.
#pragma once

namespace wccl {

using u8 = unsigned char;
using u16 = unsigned short;
using u32 = unsigned int;
using u64 = unsigned long;
using i8 = signed char;
using i16 = short;
using i32 = int;
using i64 = long;
static_assert(sizeof(u64) == 8, "wccl needs a 64-bit long");

/// Two words that travel together. Each arrives untorn, but one may arrive before the other.
struct alignas(16) Pair {
  u64 first, second;
};

/// Who is on the other side of a shared access or a fence.
enum class Scope {
  Device, ///< Other blocks on this GPU.
  System, ///< Other GPUs and the host too.
};

namespace platform {

template <unsigned Bytes> struct Bits;
template <> struct Bits<1> {
  using Type = u8;
};
template <> struct Bits<2> {
  using Type = u16;
};
template <> struct Bits<4> {
  using Type = u32;
};
template <> struct Bits<8> {
  using Type = u64;
};
template <> struct Bits<16> {
#ifdef __NVCC__
  using Type = uint4;
#else
  using Type = u32 __attribute__((vector_size(16)));
#endif
};

} // namespace platform
} // namespace wccl
