// Vectors of 16 bytes that may be short, or lie at any address.
#pragma once

#include "caching.h"
#include "team.h"

namespace wccl {

/// What lies past `bytes` reads as zeros. Unless it may be `Ragged`, it is whole and aligned, or
/// empty.
template <bool Ragged> WCCL_DEVICE Pair load_vector(u64 address, u32 bytes) {
  const bool is_whole = bytes == 16 && (!Ragged || address % 16 == 0);
  Pair vector = load_if<Pair>(is_whole, address);
  WCCL_ROLLED
  for (u32 left = Ragged && !is_whole ? bytes : 0; left > 0; left--)
    vector = {vector.first << 8 | load<u8>(address + left - 1),
              vector.second << 8 | vector.first >> 56};
  return vector;
}

/// Stores the first `bytes` of a vector, which as a rule are a `Whole`.
template <bool Ragged, class Whole = Pair>
WCCL_DEVICE void store_vector(u64 address, Pair vector, u32 bytes) {
  if (bytes == sizeof(Whole) && (!Ragged || address % sizeof(Whole) == 0)) {
    Whole whole;
    platform::copy_bytes<sizeof whole>(&whole, &vector);
    return store(address, whole);
  }
  WCCL_ROLLED
  for (u32 done = 0; Ragged && done < bytes; done++) {
    store(address + done, u8(vector.first));
    vector = {vector.first >> 8 | vector.second << 56, vector.second >> 8};
  }
}

} // namespace wccl
