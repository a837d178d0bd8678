package wccl

import "wccl/internal/ffi"

// Routing says where [Dispatch] sends each token, and what goes with it. A rank receives up to
// ranks × Capacity rows. [Combine] reads only the fields up to Handle.
type Routing struct {
	Experts  int    // Of all ranks together, on which they lie in equal runs.
	TopK     int    // IDs for each token.
	Capacity int    // The most tokens that a rank may have.
	IDs      Int32s // TopK experts for each token, with -1 for none.
	Handle   Int32s // Ranks × (Capacity + 1), which a dispatch writes and its combine reads.

	Counts      Int32s // Gets the rows from each rank, and then their sum.
	ReceivedIDs Int32s // Gets each row's IDs, and -1 for the rows that stay empty.

	Weights, ReceivedWeights Scales // Optional: one for each ID.
	Scales, ReceivedScales   Scales // Optional: as many for each token.
}

// Int32s is one of a [Routing]'s tables. [Int32sIn] makes one.
type Int32s struct{ region region }

// Int32sIn takes a slice, on the CPU backend, or a buffer.
func Int32sIn[M ~[]int32 | *Buffer[int32]](values M) Int32s { return Int32s{regionOf(values)} }

func (c Call) withRouting(r Routing) Call {
	c.plain.Experts = &ffi.Experts{Count: int64(r.Experts), TopK: int64(r.TopK), Capacity: int64(r.Capacity)}
	c.buffers += copy(c.regions[c.buffers:], []region{
		r.IDs.region, r.Handle.region, r.Counts.region, r.ReceivedIDs.region,
		r.Weights.region, r.ReceivedWeights.region, r.Scales.region, r.ReceivedScales.region,
	})
	return c
}
