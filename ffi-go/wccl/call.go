package wccl

import "wccl/internal/ffi"

// Call describes one operation. Nothing happens until it is given to a [Communicator] or a [Batch].
//
// Counts come from the buffers' lengths. For a call in place pass one buffer twice, or where the
// lengths differ, this rank's part of it. A buffer that only the root has may be nil elsewhere.
type Call struct {
	plain   ffi.Call // All but what needs pinning.
	regions [maxBuffers]region
	buffers int
	scalar  *region
	err     error
}

// Parts says where each rank's part lies in a buffer, in elements.
type Parts struct{ Counts, Offsets []int }

func newCall(operation uint8, regions ...region) (c Call) {
	c.plain = ffi.Call{Operation: operation, DataType: ffi.DataTypeU8, Operator: ffi.OperatorSum}
	if c.buffers = copy(c.regions[:], regions); c.buffers > 0 {
		c.plain.DataType = regions[0].dataType
	}
	return c
}

func (c Call) withReduction(reduction Reduction) Call {
	if reduction == nil {
		c.err = invalid("the reduction is nil")
		return c
	}
	return reduction.apply(c)
}

func (c Call) withRank(rank int) Call {
	c.plain.Rank = int64(rank)
	return c
}

func (c Call) withParts(parts Parts) Call {
	lowered := ffi.Parts{Counts: widened(parts.Counts), Offsets: widened(parts.Offsets)}
	c.plain.Parts = append(c.plain.Parts, lowered)
	return c
}
