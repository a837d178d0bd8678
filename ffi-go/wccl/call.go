package wccl

import "wccl/internal/ffi"

// Call describes one operation. Nothing happens until it is given to a [Communicator] or a [Batch].
//
// Counts come from the buffers' lengths. For a call in place pass one buffer twice, or where the
// lengths differ, this rank's part of it. A buffer that only the root has may be nil elsewhere.
type Call struct {
	plain               ffi.Call // All but what needs pinning.
	input, output, bias region
	scalar              *region
	err                 error
}

func newCall[M Memory](operation ffi.Operation, in, out M, rank int) Call {
	call := Call{input: regionOf(in), output: regionOf(out)}
	call.plain = ffi.Call{
		Operation: operation, DataType: call.input.dataType, Operator: ffi.OperatorSum, Rank: int64(rank),
	}
	return call
}

func (c Call) by(reduction Reduction) Call {
	if reduction == nil {
		c.err = invalid("the reduction is nil")
	} else {
		c.err = reduction.apply(&c)
	}
	return c
}

// AllReduce gives every rank the reduction of all inputs.
func AllReduce[M Memory](in, out M, reduction Reduction) Call {
	return newCall(ffi.OperationAllReduce, in, out, 0).by(reduction)
}

// AllReduceBias is like [AllReduce], and each rank combines the rounded result with its own bias.
func AllReduceBias[M Memory](in, bias, out M, reduction Reduction) Call {
	call := newCall(ffi.OperationAllReduceBias, in, out, 0)
	call.bias = regionOf(bias)
	return call.by(reduction)
}

// AllGather gives every rank all inputs, in rank order.
func AllGather[M Memory](in, out M) Call { return newCall(ffi.OperationAllGather, in, out, 0) }

// ReduceScatter gives each rank its part of the reduction of all inputs.
func ReduceScatter[M Memory](in, out M, reduction Reduction) Call {
	return newCall(ffi.OperationReduceScatter, in, out, 0).by(reduction)
}

// Broadcast gives every rank the root's input.
func Broadcast[M Memory](in, out M, root int) Call {
	return newCall(ffi.OperationBroadcast, in, out, root)
}

// Reduce gives the root the reduction of all inputs.
func Reduce[M Memory](in, out M, reduction Reduction, root int) Call {
	return newCall(ffi.OperationReduce, in, out, root).by(reduction)
}

// AllToAll makes part p of rank r's input part r of rank p's output.
func AllToAll[M Memory](in, out M) Call { return newCall(ffi.OperationAllToAll, in, out, 0) }

// Parts says where each rank's part lies in a buffer, in elements.
type Parts struct{ Counts, Offsets []int }

// AllToAllV is like [AllToAll], with parts of any length and place.
func AllToAllV[M Memory](in M, sent Parts, out M, received Parts) Call {
	call := newCall(ffi.OperationAllToAllV, in, out, 0)
	call.plain.SendCounts, call.plain.SendOffsets = widened(sent.Counts), widened(sent.Offsets)
	call.plain.ReceiveCounts, call.plain.ReceiveOffsets = widened(received.Counts), widened(received.Offsets)
	return call
}

// Gather gives the root all inputs, in rank order.
func Gather[M Memory](in, out M, root int) Call { return newCall(ffi.OperationGather, in, out, root) }

// Scatter gives each rank its part of the root's input.
func Scatter[M Memory](in, out M, root int) Call { return newCall(ffi.OperationScatter, in, out, root) }

// Scan gives each rank the sum of the inputs of the ranks up to and including itself.
func Scan[M Memory](in, out M) Call { return newCall(ffi.OperationScan, in, out, 0) }

// ExclusiveScan gives each rank the sum of the inputs of the ranks below it, and rank 0 zeros.
func ExclusiveScan[M Memory](in, out M) Call { return newCall(ffi.OperationExclusiveScan, in, out, 0) }

// Send pairs with the peer's next receive from this rank, and may wait for it.
func Send[M Memory](in M, peer int) Call { return newCall(ffi.OperationSend, in, nil, peer) }

// Recv pairs with the peer's next send to this rank, which has the same type and length.
func Recv[M Memory](out M, peer int) Call { return newCall(ffi.OperationRecv, nil, out, peer) }

// Barrier holds each rank's stream until every rank's has reached it.
func Barrier() Call { return newCall[[]uint8](ffi.OperationBarrier, nil, nil, 0) }
