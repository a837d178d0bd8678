package wccl

import "wccl/internal/ffi"

// Norm says how [AllReduceNorm] norms each row, which is as long as the weight.
type Norm[M Memory] struct {
	Weight       M
	Epsilon      float32
	WeightOffset float32 // Added to each weight: 1 for Gemma.
	// Scales, if set, gets a scale for each row. The output then holds the device's fp8, or bytes.
	Scales Scales
}

// Scales is float32 values that go with rows, in a [Norm] or a [Routing]. [ScalesIn] makes one.
type Scales struct{ region region }

// ScalesIn takes a slice, on the CPU backend, or a buffer.
func ScalesIn[M ~[]float32 | *Buffer[float32]](scales M) Scales { return Scales{regionOf(scales)} }

func (n Norm[M]) lower() (ffi.Norm, region, region) {
	lowered := ffi.Norm{Epsilon: n.Epsilon, WeightOffset: n.WeightOffset}
	return lowered, regionOf(n.Weight), n.Scales.region
}

// withNorm follows the output.
func (c Call) withNorm(norm ffi.Norm, weight, scales region) Call {
	norm.OutputType = c.regions[c.buffers-1].dataType
	c.plain.Norm = &norm
	c.buffers += copy(c.regions[c.buffers:], []region{weight, scales})
	return c
}
