// A block for each row, which it reads once.

#include "norm.hpp"

#include <wccl/device.h>

using namespace wccl;

struct alignas(16) Vector {
  u32 words[4];
};

WCCL_KERNEL(kBlockThreads) void add_and_norm(WCCL_ARGS(AddAndNorm) args) {
  constexpr u32 kEach = AddAndNorm::kVectorsEach;
  const Number<Bf16> number;
  const u32 vectors = args.width / kVector, first = block_id() * vectors;
  float values[kEach][kVector], weights[kEach][kVector], squares = 0;
  Vector sums[kEach], residuals[kEach];
  WCCL_UNROLL
  for (u32 n = 0; n < kEach; n++) {
    const u32 at = (n * kBlockThreads + thread_id()) % vectors;
    sums[n] = load<Vector>(u64(args.sum) + 16 * (first + at));
    residuals[n] = load<Vector>(u64(args.residual) + 16 * (first + at));
    unpack(number, load<Vector>(u64(args.weight) + 16 * at).words, weights[n]);
  }
  WCCL_UNROLL
  for (u32 n = 0; n < kEach; n++) {
    float before[kVector];
    unpack(number, sums[n].words, values[n]);
    unpack(number, residuals[n].words, before);
    for (u32 i = 0; i < kVector; i++) values[n][i] += before[i];
    pack(number, values[n], residuals[n].words);
    unpack(number, residuals[n].words, values[n]);
    for (const float value : values[n])
      squares += n * kBlockThreads + thread_id() < vectors ? value * value : 0;
  }
  squares = BlockReduce<float, kBlockThreads>::reduce(squares);
  const float scale = 1 / __builtin_sqrtf(squares / args.width + args.epsilon);
  WCCL_UNROLL
  for (u32 n = 0; n < kEach; n++) {
    const u32 at = n * kBlockThreads + thread_id();
    for (u32 i = 0; i < kVector; i++) values[n][i] = values[n][i] * scale * weights[n][i];
    pack(number, values[n], sums[n].words);
    if (at >= vectors) continue;
    store(u64(args.residual) + 16 * (first + at), residuals[n]);
    store(u64(args.output) + 16 * (first + at), sums[n]);
  }
}
