// What <wccl/device.h> and <wccl.hpp> both name, so that a program can use them together.
#pragma once

namespace wccl {

/// IEEE 754 half precision.
struct F16 {
  unsigned short bits;
};
/// bfloat16.
struct Bf16 {
  unsigned short bits;
};

} // namespace wccl
