// Code generated from core/src/operations by `make generate`. DO NOT EDIT.

package wccl

const maxBuffers = 10

// AllReduce gives every rank the reduction of all inputs.
func AllReduce[M Memory](in, out M, reduction Reduction) Call {
	return newCall(0, regionOf(in), regionOf(out)).withReduction(reduction)
}

// AllReduceBias is like [AllReduce], and each rank combines the rounded result with its own bias.
func AllReduceBias[M Memory](in, bias, out M, reduction Reduction) Call {
	return newCall(1, regionOf(in), regionOf(bias), regionOf(out)).withReduction(reduction)
}

// AllGather gives every rank all inputs, in rank order.
func AllGather[M Memory](in, out M) Call {
	return newCall(2, regionOf(in), regionOf(out))
}

// ReduceScatter gives each rank its part of the reduction of all inputs.
func ReduceScatter[M Memory](in, out M, reduction Reduction) Call {
	return newCall(3, regionOf(in), regionOf(out)).withReduction(reduction)
}

// Broadcast gives every rank the root's input.
func Broadcast[M Memory](in, out M, root int) Call {
	return newCall(4, regionOf(in), regionOf(out)).withRank(root)
}

// Reduce gives the root the reduction of all inputs.
func Reduce[M Memory](in, out M, reduction Reduction, root int) Call {
	return newCall(5, regionOf(in), regionOf(out)).withReduction(reduction).withRank(root)
}

// AllToAll makes part p of rank r's input part r of rank p's output.
func AllToAll[M Memory](in, out M) Call {
	return newCall(6, regionOf(in), regionOf(out))
}

// AllToAllV is like [AllToAll], with parts of any length and place.
func AllToAllV[M Memory](in M, sent Parts, out M, received Parts) Call {
	return newCall(7, regionOf(in), regionOf(out)).withParts(sent).withParts(received)
}

// Gather gives the root all inputs, in rank order.
func Gather[M Memory](in, out M, root int) Call {
	return newCall(8, regionOf(in), regionOf(out)).withRank(root)
}

// Scatter gives each rank its part of the root's input.
func Scatter[M Memory](in, out M, root int) Call {
	return newCall(9, regionOf(in), regionOf(out)).withRank(root)
}

// Send pairs with the peer's next receive from this rank, and may wait for it.
func Send[M Memory](in M, peer int) Call {
	return newCall(10, regionOf(in)).withRank(peer)
}

// Recv pairs with the peer's next send to this rank, which has the same type and length.
func Recv[M Memory](out M, peer int) Call {
	return newCall(11, regionOf(out)).withRank(peer)
}

// Barrier holds each rank's stream until every rank's has reached it.
func Barrier() Call {
	return newCall(12)
}

// Scan gives each rank the sum of the inputs of the ranks up to and including itself.
func Scan[M Memory](in, out M) Call {
	return newCall(13, regionOf(in), regionOf(out))
}

// ExclusiveScan gives each rank the sum of the inputs of the ranks below it, and rank 0 zeros.
func ExclusiveScan[M Memory](in, out M) Call {
	return newCall(14, regionOf(in), regionOf(out))
}

// AllReduceNorm sums the inputs, adds that to the residual, and gives each rank the RMS norm of
// every row. The residual may be nil.
func AllReduceNorm[M, Q Memory](in, residual M, out Q, norm Norm[M]) Call {
	return newCall(15, regionOf(in), regionOf(residual), regionOf(out)).withNorm(norm.lower())
}

// AllGatherV is like [AllGather], with parts of any length and place.
func AllGatherV[M Memory](in, out M, received Parts) Call {
	return newCall(16, regionOf(in), regionOf(out)).withParts(received)
}

// ReduceScatterV is like [ReduceScatter], with parts of any length and place.
func ReduceScatterV[M Memory](in M, sent Parts, out M, reduction Reduction) Call {
	return newCall(17, regionOf(in), regionOf(out)).withParts(sent).withReduction(reduction)
}

// Dispatch sends each token's row once to every rank that has any of its experts. The output has
// room for the capacity of all ranks, and gets the rows in the order of rank and token.
func Dispatch[M Memory](in, out M, routing Routing) Call {
	return newCall(18, regionOf(in), regionOf(out)).withRouting(routing)
}

// Combine sends the rows of a [Dispatch] back, and gives each token the sum of its own in rank
// order.
func Combine[M Memory](in, out M, routing Routing) Call {
	return newCall(19, regionOf(in), regionOf(out)).withRouting(routing)
}
