// The kernel that follows an all-reduce which has no norm of its own.
#pragma once

#include "kernels.hpp"

struct AddAndNorm {
  static constexpr u32 kVectorsEach = 2, kMostWidth = kVectorsEach * kBlockThreads * kVector;
  const Bf16 *sum, *weight;
  Bf16 *residual, *output;
  u32 rows, width;
  float epsilon;
  constexpr u32 blocks() const { return rows; }
};
