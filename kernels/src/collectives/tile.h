// Where a step's tile lies in the rank's own buffers.
#pragma once

#include "team.h"

namespace wccl {

/// One tile of one chunk.
struct Tile {
  u64 input, output;
  u32 bytes;
  /// No chunk has more in this tile.
  u32 most_bytes;
};

/// The chunk that a step moves for the port whose link has this one.
WCCL_DEVICE u32 chunk_for(Step step, u32 of_link) {
  return step.flags & STEP_EACH ? of_link : step.chunk;
}

/// Up to `length` elements at `offset` in a chunk of `count`, which starts at these elements.
/// `Size` must hold the call's size in bytes.
template <class Size>
WCCL_DEVICE Tile tile_in(const Task& task, Size input, Size output, Size count, Size offset,
                         u32 length) {
  const u32 shift = task.element_shift;
  const u32 most = u32(lesser<Size>(Size(task.chunk) - lesser(offset, Size(task.chunk)), length));
  return {task.input + ((input + offset) << shift), task.output + ((output + offset) << shift),
          u32(lesser<Size>(count - lesser(offset, count), most)) << shift, most << shift};
}

/// For a task without extents.
template <class Size>
WCCL_DEVICE Tile even_tile(const Task& task, u32 chunk, Size offset, u32 length) {
  const Size total = Size(task.total), start = lesser<Size>(chunk * Size(task.chunk), total);
  return tile_in<Size>(task, chunk * Size(task.input_stride), chunk * Size(task.output_stride),
                       total - start, offset, length);
}

/// The tile with this index, for a move that `reads_input` or not.
WCCL_DEVICE Tile tile_of(const Task& task, u32 chunk, bool reads_input, u64 index) {
  const u64 offset = index * task.tile;
  if (__builtin_expect(task.extents == 0, 1)) return even_tile(task, chunk, offset, task.tile);
  const u64 at = task.extents + chunk * sizeof(Extents);
  const Extent input = load<Extent>(at), output = load<Extent>(at + sizeof(Extent));
  const u64 count = reads_input ? input.count : output.count;
  return tile_in(task, input.start, output.start, count, offset, task.tile);
}

} // namespace wccl
