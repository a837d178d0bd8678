// The running sums of one staged tile: total each share, find what precedes it, then sum it again.
#pragma once

#include "look_back.h"

namespace wccl::primitives {

/// Advances `sum` past `value`, and returns what takes that value's place.
template <class Wide> WCCL_DEVICE Wide advance(Wide& sum, Wide value, bool exclusive) {
  const Wide before = sum;
  sum = Sum{}(sum, value);
  return exclusive ? before : sum;
}

template <class T, u32 Count> WCCL_DEVICE void reverse_if(bool reverse, T (&values)[Count]) {
  WCCL_UNROLL
  for (u32 low = 0; low < Count / 2; ++low) {
    const T first = values[low], last = values[Count - 1 - low];
    values[low] = reverse ? last : first;
    values[Count - 1 - low] = reverse ? first : last;
  }
}

/// `exchange` is shared memory for one word.
template <class T>
WCCL_DEVICE void cumsum_rows(const CumsumLaunch& launch, Place place, const Number<T>& number,
                             Tile& tile, u64* exchange) {
  using Wide = typename Number<T>::Wide;
  const RowShares shares(launch.tiling.row_shift);
  const u32 mirror = launch.reverse ? kTileBytes - 16 : 0;
  const auto vector = [&](u32 index) -> Vector& {
    return tile.at<Vector>((thread_id() * kShare + index) * 16 ^ mirror);
  };
  Wide values[16 / sizeof(T)], sum = 0;

  if (shares.team > 1) {
#pragma unroll 1
    for (u32 index = 0; index < kShare; ++index) {
      unpack(number, Vector(vector(index)).words, values);
      WCCL_UNROLL
      for (const Wide value : values) sum = Sum{}(sum, value);
    }
    const Scanned<Wide> scanned = BlockScan<Wide, kThreads>::scan(sum, Sum{}, shares.team);
    if (thread_id() < kWave) {
      const Wide before = look_back<LaneEach>(launch, place, 0, 1, scanned.total, lane_id() == 0);
      if (lane_id() == 0) *exchange = detail::to_bits(before);
    }
    block_sync();
    sum = Sum{}(from_word<Wide>(*exchange), scanned.exclusive);
  }

#pragma unroll 1
  for (u32 index = 0; index < kShare; ++index) {
    Vector packed = vector(index);
    unpack(number, packed.words, values);
    reverse_if(launch.reverse, values);
    WCCL_UNROLL
    for (Wide& value : values) value = advance(sum, value, launch.exclusive);
    reverse_if(launch.reverse, values);
    pack(number, values, packed.words);
    vector(index) = packed;
    if (shares.ends_row(index)) sum = 0;
  }
}

/// `exchange` is shared memory for a word a thread.
template <class T>
WCCL_DEVICE void cumsum_columns(const CumsumLaunch& launch, Place place, const Number<T>& number,
                                Tile& tile, u64* exchange) {
  using Wide = typename Number<T>::Wide;
  const ColumnShare<T> share(launch.tiling.row_shift);
  const u32 mirror = launch.reverse ? kTileBytes - (1u << share.row_shift) : 0;
  const auto element = [&](u32 row) -> T& { return tile.at<T>(share.offset(row) ^ mirror); };

  Wide own = 0, sum = 0;
#pragma unroll 4
  for (u32 row = 0; row < share.kRows; ++row) own = Sum{}(own, number.widen(element(row)));
  exchange[thread_id()] = detail::to_bits(own);
  block_sync();
#pragma unroll 1
  for (u32 part = 0; part < share.part; ++part)
    sum = Sum{}(sum, from_word<Wide>(exchange[part * share.columns + share.column]));

  // No one has read the last part's words, so they are free to carry the answer.
  const bool is_last = share.part == share.parts - 1;
  if (any(is_last)) {
    const Wide before =
        look_back<ThreadEach>(launch, place, share.column, share.columns, Sum{}(sum, own), is_last);
    if (is_last) exchange[thread_id()] = detail::to_bits(before);
  }
  block_sync();
  sum = Sum{}(from_word<Wide>(exchange[kThreads - share.columns + share.column]), sum);

#pragma unroll 4
  for (u32 row = 0; row < share.kRows; ++row)
    element(row) = number.narrow(advance(sum, number.widen(element(row)), launch.exclusive));
}

/// Does one tile. `scan` is `cumsum_rows` or `cumsum_columns`.
template <class Scan> WCCL_DEVICE void cumsum(const CumsumLaunch& launch, Scan scan) {
  WCCL_SHARED Tile tile;
  WCCL_SHARED u64 exchange[kThreads];
  WCCL_SHARED u32 shared_ticket;

  u32 ticket = block_id();
  if (launch.steps > 1) {
    if (thread_id() == 0) shared_ticket = fetch_add(launch.tickets, 1);
    block_sync();
    ticket = uniform(shared_ticket);
  }
  // Lines vary fastest, which gives a tile's predecessors the longest head start.
  const Place place{ticket % launch.lines, ticket / launch.lines};
  const u64 step = launch.reverse ? launch.first_step - place.step : launch.first_step + place.step;
  const Window window(launch.tiling, launch.first_line + place.line, step);

  tile.read(Area(window, launch.tiling.input, launch.tiling.pitch), 0);
  with_number(launch.tiling.data_type, [&](auto number) {
    // Signed integers arrive as unsigned ones, whose sums have the same bits.
    using Wide = typename decltype(number)::Wide;
    if constexpr (detail::kIsFloat<Wide> || !detail::kIsSigned<Wide>)
      scan(place, number, tile, exchange);
  });
  tile.write(Area(window, launch.output, launch.output_pitch));
}

} // namespace wccl::primitives
