// Package wccl is collective communication for inference on AMD and NVIDIA GPUs and on CPUs.
//
// Each rank joins a [Communicator]. Functions such as [AllReduce] describe a [Call] on plain slices
// or on a device's [Buffer], and [Communicator.Do] makes it:
//
//	values := []float32{1, 2, 3}
//	err := comm.Do(ctx, wccl.AllReduce(values, values, wccl.Sum))
//
// Calls that are given together, or in one [Batch], progress together. Nothing depends on the
// calling thread, and everything but a Batch is safe for concurrent use.
//
// A context that ends while a call is under way aborts the communicator, because its peers have
// seen a part of that call. One that has already ended starts nothing and aborts nothing.
package wccl

import "wccl/internal/ffi"

// Version returns the library's version, such as "0.1.0".
func Version() string { return ffi.Version() }
