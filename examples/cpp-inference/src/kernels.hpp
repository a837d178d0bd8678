// The kernels' arguments. Matrices are row-major, with a row for each token.
#pragma once

#include <wccl/common.h>

using wccl::Bf16;
using u32 = unsigned;
using u64 = unsigned long;

constexpr u32 kBlockThreads = 256;
// Rows are read 16 bytes at a time, so their lengths are multiples of this.
constexpr u32 kVector = 8;
// What attention has room for in shared memory.
constexpr u32 kMostPositions = 8192, kMostHeadWidth = 128;

constexpr u32 divide_up(u32 count, u32 size) { return (count + size - 1) / size; }

constexpr float widen(Bf16 value) { return __builtin_bit_cast(float, u32(value.bits) << 16); }
constexpr Bf16 narrow(float value) {
  const u32 bits = __builtin_bit_cast(u32, value);
  return {static_cast<unsigned short>(value != value ? 0x7fff
                                                     : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
}

// A rank's share of the vocabulary.
struct Words {
  u32 first, count;
};

// A rank's share of the heads. `group` query heads in a row have one key and one value head.
struct Heads {
  u32 first, queries, keys, group, width;
  constexpr u32 all() const { return queries + 2 * keys; }
};

// Looks up the tokens that this rank has, gives zeros for the others, and clears the residual.
struct Embed {
  const u32* tokens;
  const Bf16* table;
  Bf16 *output, *residual;
  Words words;
  u32 rows, width;
  constexpr u32 blocks() const { return divide_up(rows * width, kBlockThreads); }
};

// Multiplies each row of the input by each of the weight. Writes `output`, or else `logits`.
struct Linear {
  const Bf16 *input, *weight;
  Bf16* output;
  float* logits;
  u32 rows, features, depth;
};

// For one row, which takes as long as reading the weight does.
struct LinearByRows : Linear {
  static constexpr u32 kFeatures = 8;
  constexpr u32 blocks() const { return rows * divide_up(features, kFeatures); }
};

// For a batch, on the GPU's matrix units.
struct LinearByTiles : Linear {
  static constexpr u32 kRows = 64, kFeatures = 128;
  constexpr u32 blocks() const { return divide_up(rows, kRows) * divide_up(features, kFeatures); }
};

// A row of `projected` holds the queries, then the keys, then the values. The cache has a row of
// keys and one of values for each position.
struct Attention {
  Bf16 *projected, *keys, *values;
  const u32* position;
  Heads heads;
  u32 rows;
};

// Turns the queries and keys by their position, and puts keys and values in the cache.
struct Rotate : Attention {
  // For each position, a cosine and a sine for each pair of a head.
  const float* turns;
  constexpr u32 pairs() const { return rows * heads.all() * heads.width / 2; }
  constexpr u32 blocks() const { return divide_up(pairs(), kBlockThreads); }
};

struct Attend : Attention {
  Bf16* output;
  float scale;
  constexpr u32 blocks() const { return rows * heads.queries; }
};

// SwiGLU. A row of the input holds the gates and then what they let through.
struct Gate {
  const Bf16* input;
  Bf16* output;
  u32 rows, width;
  constexpr u32 blocks() const { return divide_up(rows * width, kBlockThreads); }
};

// The position lives on the device, so that one graph serves every step.
struct Advance {
  u32* position;
  u32 rows;
  constexpr u32 blocks() const { return 1; }
};

struct Sampling {
  // 0 takes the likeliest token.
  float temperature = 0;
  // Tokens are drawn from the likeliest ones that together have this much probability.
  float top_p = 0.9;
  u32 seed = 0;
};

// Gives a token past the vocabulary if the logits are not numbers.
struct Sample {
  const float* logits;
  const u32* position;
  u32* token;
  u32 vocabulary;
  Sampling sampling;
  constexpr u32 blocks() const { return 1; }
};

// A rank's part of a row's softmax: the largest logit, the sum of exp(logit - largest), and the
// logit of the target if the rank has it, or else 0.
struct Partial {
  float largest, sum, target;
};

struct Score {
  const float* logits;
  const u32* targets;
  Partial* partials;
  Words words;
  u32 rows, stride;
  constexpr u32 blocks() const { return rows; }
};
