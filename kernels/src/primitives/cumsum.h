// The running sums of one staged tile: total each share, find what precedes it, then sum it again.
#pragma once

#include "look_back.h"

namespace wccl::primitives {

constexpr u32 kRowSeats = 4;

WCCL_DEVICE Role row_role() { return {thread_id() / kWave, kRowSeats, 0, 1, lane_id() == 0}; }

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
    const Wide before = look_back<LaneEach>(launch, place, row_role(), scanned.total, exchange);
    sum = Sum{}(before, scanned.exclusive);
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

  // The last part is the one that knows the column's total.
  const u32 seat = share.parts - 1 - share.part, seats = share.parts < 8 ? share.parts : 8;
  const Role role{seat, seats, share.column, share.columns, true};
  const Wide before =
      look_back<ThreadEach>(launch, place, role, Sum{}(sum, own), exchange + kThreads);
  sum = Sum{}(before, sum);

#pragma unroll 4
  for (u32 row = 0; row < share.kRows; ++row)
    element(row) = number.narrow(advance(sum, number.widen(element(row)), launch.exclusive));
}

/// Lines vary fastest, which gives a tile's predecessors the longest head start.
WCCL_DEVICE Place place_of(const CumsumLaunch& launch, u32 ticket) {
  return {ticket % launch.lines, ticket / launch.lines};
}

WCCL_DEVICE Window window_at(const CumsumLaunch& launch, Place place) {
  const u64 step = launch.reverse ? launch.first_step - place.step : launch.first_step + place.step;
  return Window(launch.tiling, launch.first_line + place.line, step);
}

/// Finds this block's tile. Meanwhile it prefetches a later one, to keep memory busy while blocks
/// wait. Much further ahead, that tile would be evicted again before its turn.
template <u32 TileBytes> WCCL_DEVICE Place take_ticket(const CumsumLaunch& launch) {
  WCCL_SHARED u32 shared_ticket;
  u32 ticket = block_id();
  if (launch.steps > 1 && thread_id() == 0) ticket = fetch_add(launch.tickets, 1);
  const u32 later = block_id() + (3 << 20) / TileBytes;
  if (later < grid_blocks()) {
    const Window window = window_at(launch, place_of(launch, later));
    const Area area(window, launch.tiling.input, launch.tiling.pitch);
    for (u32 first = 0; first < TileBytes; first += 128 * kThreads) {
      const u32 offset = first + 128 * thread_id();
      if (area.covers(offset)) prefetch(area.address(offset));
    }
  }
  if (thread_id() == 0) shared_ticket = ticket;
  block_sync();
  return place_of(launch, uniform(shared_ticket));
}

/// Does one tile. `scan` is `cumsum_rows` or `cumsum_columns`.
template <class Scan> WCCL_DEVICE void cumsum(const CumsumLaunch& launch, Scan scan) {
  WCCL_SHARED Tile tile;
  WCCL_SHARED u64 exchange[2 * kThreads];
  const Place place = take_ticket<kTileBytes>(launch);
  const Window window = window_at(launch, place);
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
