// All of the model's arithmetic but the norms, which are part of the all-reduce. This one source
// is built for AMD, for NVIDIA, and by cpu.cpp for blocks of one thread.

#include "kernels.hpp"

#ifndef ON_THE_CPU
#include <wccl/device.h>
using namespace wccl;
constexpr u32 kThreads = kBlockThreads;
#endif

constexpr u32 kWaves = kThreads / kWave;
constexpr float kInfinity = __builtin_inff();
template <class T> using Reduce = BlockReduce<T, kThreads>;

WCCL_DEVICE float exponential(float x) {
#ifdef WCCL_NVPTX
  return __nvvm_ex2_approx_f(x * 1.44269504f);
#else
  return __builtin_exp2f(x * 1.44269504f);
#endif
}

// Calls `body` with this block's share of the indices below `count`.
template <class Body> WCCL_DEVICE void for_each_index(u32 count, Body body) {
  for (u32 i = thread_id(); i < kBlockThreads; i += kThreads)
    if (const u32 index = block_id() * kBlockThreads + i; index < count) body(index);
}

// Eight values as they lie in memory, and the even or the odd ones as floats.
using Vector = u32 __attribute__((vector_size(16), may_alias));
using Floats = float __attribute__((vector_size(16)));
WCCL_DEVICE Vector vector_at(const Bf16* first) { return *(const Vector*)first; }
WCCL_DEVICE Floats even(Vector values) { return Floats(values << 16); }
WCCL_DEVICE Floats odd(Vector values) { return Floats(values & 0xffff0000); }

// The dot product of every `step`th vector of two rows.
WCCL_DEVICE float dot(const Bf16* left, const Bf16* right, u32 length, u32 first, u32 step) {
  Floats sums = {};
#pragma GCC unroll 4
  for (u32 at = first * kVector; at < length; at += step * kVector) {
    const Vector a = vector_at(left + at), b = vector_at(right + at);
    sums += even(a) * even(b) + odd(a) * odd(b);
  }
  return sums[0] + sums[1] + sums[2] + sums[3];
}

WCCL_DEVICE float largest_of(const float* values, u32 count) {
  float largest = -kInfinity;
  for (u32 i = thread_id(); i < count; i += kThreads)
    largest = values[i] > largest ? values[i] : largest;
  return Reduce<float>::reduce(largest, Max{});
}

WCCL_KERNEL(kThreads) void embed(WCCL_ARGS(Embed) args) {
  for_each_index(args.rows * args.width, [&](u32 index) {
    const u64 word = args.tokens[index / args.width] - args.words.first;
    const bool is_ours = word < args.words.count;
    args.output[index] = is_ours ? args.table[word * args.width + index % args.width] : Bf16{};
    args.residual[index] = {};
  });
}

WCCL_DEVICE void put(const Linear& args, u32 row, u32 feature, float sum) {
  const u64 index = u64(row) * args.features + feature;
  if (args.output)
    args.output[index] = narrow(sum);
  else
    args.logits[index] = sum;
}

// A wave for each feature.
WCCL_KERNEL(kThreads) void linear_by_rows(WCCL_ARGS(LinearByRows) args) {
  const u32 row = block_id() % args.rows, first = block_id() / args.rows * args.kFeatures;
  for (u32 feature = first + thread_id() / kWave;
       feature < first + args.kFeatures && feature < args.features; feature += kWaves) {
    const float sum =
        warp_reduce(dot(args.input + u64(row) * args.depth, args.weight + u64(feature) * args.depth,
                        args.depth, lane_id(), kWave));
    // Every lane has the sum, and none parts from the others to store it.
    put(args, row, feature, sum);
  }
}

#ifndef ON_THE_CPU
// Some lines of a matrix, `kDepth` columns at a time, on their way through registers to shared
// memory. What lies past an edge reads as zeros.
constexpr u32 kDepth = 64, kPitch = kDepth + kVector; // the gap spreads lines over the banks
template <u32 Lines> struct Strip {
  static constexpr u32 kAcross = kDepth / kVector, kDown = kThreads / kAcross;
  const Bf16* matrix;
  u32 first, lines, depth;
  Vector held[Lines / kDown] = {};

  WCCL_DEVICE void fetch(u32 from) {
    const u32 column = from + thread_id() % kAcross * kVector;
    WCCL_UNROLL
    for (u32 i = 0; i < Lines / kDown; i++) {
      const u64 line = first + i * kDown + thread_id() / kAcross;
      held[i] = Vector{};
      if (line < lines && column < depth) held[i] = vector_at(matrix + line * depth + column);
    }
  }
  WCCL_DEVICE void share(Bf16 (*tile)[kPitch]) const {
    WCCL_UNROLL
    for (u32 i = 0; i < Lines / kDown; i++)
      *(Vector*)&tile[i * kDown + thread_id() / kAcross][thread_id() % kAcross * kVector] = held[i];
  }
};

// The waves stand in two rows, and each has its own part of the block's tile.
WCCL_KERNEL(kThreads) void linear_by_tiles(WCCL_ARGS(LinearByTiles) args) {
  constexpr u32 kRows = LinearByTiles::kRows, kFeatures = LinearByTiles::kFeatures;
  constexpr u32 kDown = kRows / 2 / 16, kAcross = kFeatures / (kWaves / 2) / 16;
  alignas(16) WCCL_SHARED Bf16 inputs[kRows][kPitch], weights[kFeatures][kPitch];
  const u32 wave = thread_id() / kWave, top = wave % 2 * kDown * 16, left = wave / 2 * kAcross * 16;
  const u32 tiles = divide_up(args.rows, kRows);
  Strip<kRows> input{args.input, block_id() % tiles * kRows, args.rows, args.depth};
  Strip<kFeatures> weight{args.weight, block_id() / tiles * kFeatures, args.features, args.depth};

  Fragment<Operand::C, float, kThreads> sums[kDown][kAcross];
  input.fetch(0), weight.fetch(0);
  for (u32 done = 0; done < args.depth; done += kDepth) {
    input.share(inputs), weight.share(weights);
    block_sync();
    input.fetch(done + kDepth), weight.fetch(done + kDepth); // arrives while this part is worked on
    WCCL_UNROLL
    for (u32 k = 0; k < kDepth; k += 16) {
      Fragment<Operand::A, Bf16, kThreads> a[kDown];
      Fragment<Operand::B, Bf16, kThreads> b[kAcross];
      for (u32 i = 0; i < kDown; i++) a[i].load_aligned(&inputs[top + 16 * i][k], kPitch);
      for (u32 j = 0; j < kAcross; j++)
        b[j].load_aligned(&weights[left + 16 * j][k], kPitch, Order::ColumnMajor);
      WCCL_UNROLL
      for (u32 n = 0; n < kDown * kAcross; n++)
        sums[n / kAcross][n % kAcross].add_product(a[n / kAcross], b[n % kAcross]);
    }
    block_sync();
  }
  WCCL_UNROLL
  for (u32 n = 0; n < kDown * kAcross; n++) {
    sums[n / kAcross][n % kAcross].for_each([&](u32 row, u32 feature, float sum) {
      row += input.first + top + n / kAcross * 16;
      feature += weight.first + left + n % kAcross * 16;
      if (row < args.rows && feature < args.features) put(args, row, feature, sum);
    });
  }
}
#endif

WCCL_KERNEL(kThreads) void rotate(WCCL_ARGS(Rotate) args) {
  const Heads heads = args.heads;
  const u32 half = heads.width / 2, first_value = heads.queries + heads.keys;
  for_each_index(args.pairs(), [&](u32 index) {
    const u32 pair = index % half, head = index / half % heads.all();
    const u32 position = *args.position + index / half / heads.all();
    Bf16* to = args.projected + index / half * heads.width + pair;
    const float x = widen(to[0]), y = widen(to[half]);
    const float* turn = args.turns + position * heads.width + 2 * pair;
    const float cosine = head < first_value ? turn[0] : 1, sine = head < first_value ? turn[1] : 0;
    if (head >= heads.queries) {
      const u32 slot = position * heads.keys + (head - heads.queries) % heads.keys;
      to = (head < first_value ? args.keys : args.values) + slot * heads.width + pair;
    }
    to[0] = narrow(x * cosine - y * sine);
    to[half] = narrow(y * cosine + x * sine);
  });
}

// A block for each query head of each row.
WCCL_KERNEL(kThreads) void attend(WCCL_ARGS(Attend) args) {
  constexpr u32 kParts = 16;
  WCCL_SHARED float scores[kMostPositions], parts[kParts][kMostHeadWidth];
  const Heads heads = args.heads;
  const u32 row = block_id() / heads.queries, head = block_id() % heads.queries;
  const u32 seen = *args.position + row + 1, stride = heads.keys * heads.width;
  const u32 offset = ((heads.first + head) / heads.group - heads.first / heads.group) * heads.width;
  const Bf16* query = args.projected + (row * heads.all() + head) * heads.width;

  // A few lanes share each key, so that together they read whole lines of the cache.
  constexpr u32 kTeam = kWave < 4 ? 1 : 4;
  for (u32 first = 0; first < seen; first += kThreads / kTeam) {
    const u32 own = first + thread_id() / kTeam, at = own < seen ? own : seen - 1;
    const float part =
        dot(query, args.keys + at * stride + offset, heads.width, thread_id() % kTeam, kTeam);
    scores[at] = warp_reduce(part, Sum{}, kTeam) * args.scale;
  }
  block_sync();
  const float largest = largest_of(scores, seen);
  float total = 0;
  for (u32 at = thread_id(); at < seen; at += kThreads)
    total += scores[at] = exponential(scores[at] - largest);
  total = Reduce<float>::reduce(total);

  const u32 vectors = heads.width / kVector;
  for (u32 job = thread_id(); job < kParts * vectors; job += kThreads) {
    const u32 part = job / vectors, column = job % vectors * kVector;
    Floats evens = {}, odds = {};
#pragma GCC unroll 4
    for (u32 at = part; at < seen; at += kParts) {
      const Vector value = vector_at(args.values + at * stride + offset + column);
      evens += scores[at] * even(value);
      odds += scores[at] * odd(value);
    }
    for (u32 i = 0; i < kVector; i++) parts[part][column + i] = (i % 2 ? odds : evens)[i / 2];
  }
  block_sync();
  for (u32 column = thread_id(); column < heads.width; column += kThreads) {
    float sum = 0;
    for (u32 part = 0; part < kParts; part++) sum += parts[part][column];
    args.output[block_id() * heads.width + column] = narrow(sum / total);
  }
}

WCCL_KERNEL(kThreads) void gate(WCCL_ARGS(Gate) args) {
  for_each_index(args.rows * args.width, [&](u32 index) {
    const Bf16* gate = args.input + index + index / args.width * args.width;
    const float x = widen(*gate);
    args.output[index] = narrow(x / (1 + exponential(-x)) * widen(gate[args.width]));
  });
}

WCCL_KERNEL(kThreads) void advance(WCCL_ARGS(Advance) args) {
  if (thread_id() == 0) *args.position += args.rows;
}

// From 0 up to 1, and a function of the three alone.
WCCL_DEVICE float draw(u32 seed, u32 position, u32 attempt) {
  u64 bits = u64(seed) << 32 | position << 8 | attempt;
  for (u32 round = 0; round < 3; round++) bits = ((bits + 1) ^ bits >> 32) * 0x9e3779b97f4a7c15;
  return float(u32(bits >> 40)) / (1 << 24);
}

// Top-p with no sorting. A token is in the nucleus if the likelier ones have less than `top_p`.
// One that is not rules out all that are no likelier, and the next draw is from the rest.
WCCL_KERNEL(kThreads) void sample(WCCL_ARGS(Sample) args) {
  const auto [temperature, top_p, seed] = args.sampling;
  const float largest = largest_of(args.logits, args.vocabulary);
  const auto weight = [&](u32 token, float floor) {
    const float logit = args.logits[token];
    return logit <= floor ? 0 : exponential((logit - largest) / temperature);
  };
  const auto weigh_above = [&](float floor) {
    float own = 0;
    for (u32 i = thread_id(); i < args.vocabulary; i += kThreads) own += weight(i, floor);
    return BlockScan<float, kThreads>::scan(own);
  };

  u32 token = ~0u;
  if (temperature == 0) {
    for (u32 i = thread_id(); i < args.vocabulary; i += kThreads)
      token = args.logits[i] == largest && i < token ? i : token;
    token = Reduce<u32>::reduce(token, Min{});
  } else {
    float floor = -kInfinity;
    auto rest = weigh_above(floor);
    const float nucleus = top_p * rest.total;
    for (u32 attempt = 0; rest.total >= nucleus && rest.total > 0; attempt++) {
      // The last token, in the order of the scan, whose running sum starts at or below the mark.
      const float mark = draw(seed, *args.position, attempt) * rest.total;
      float before = rest.exclusive;
      u64 last = 0;
      for (u32 i = thread_id(); i < args.vocabulary; i += kThreads) {
        const float own = weight(i, floor);
        last = own > 0 && before <= mark ? u64(thread_id()) << 32 | i : last;
        before += own;
      }
      token = u32(Reduce<u64>::reduce(last, Max{}));
      floor = args.logits[token];
      rest = weigh_above(floor);
    }
  }
  *args.token = token;
}

// A block for each row.
WCCL_KERNEL(kThreads) void score(WCCL_ARGS(Score) args) {
  const float* logits = args.logits + u64(block_id()) * args.stride;
  const float largest = largest_of(logits, args.words.count);
  float sum = 0;
  for (u32 i = thread_id(); i < args.words.count; i += kThreads)
    sum += exponential(logits[i] - largest);
  const u32 target = args.targets[block_id()] - args.words.first;
  args.partials[block_id()] = {largest, Reduce<float>::reduce(sum),
                               target < args.words.count ? logits[target] : 0};
}
