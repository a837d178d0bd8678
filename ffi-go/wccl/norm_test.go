package wccl_test

import (
	"slices"
	"testing"

	"wccl"
)

func TestNorm(t *testing.T) {
	comms := must(wccl.Local(t.Context(), []wccl.Device{cpu, cpu}, nil))
	defer comms[0].Close()
	defer comms[1].Close()
	in, weight := []float32{0.5, -1.5, 0, 1}, []float32{0, 1, 3, 13}
	out, residual := make([]float32, 4), []float32{3, -1, 0, 2}
	fp8, scale := make([]uint8, 4), make([]float32, 1)
	plain := wccl.Norm[[]float32]{Weight: weight, Epsilon: 0.5, WeightOffset: 1}
	quantising := plain
	quantising.Epsilon, quantising.Scales = 4, wccl.ScalesIn(scale)

	wantError(t, comms[0].Do(t.Context(), wccl.AllReduceNorm(in, nil, fp8, plain)),
		wccl.ErrInvalidArgument, "output")
	var batch wccl.Batch
	batch.Add(comms[0], wccl.AllReduceNorm(in, nil, out, plain))
	batch.Add(comms[1], wccl.AllReduceNorm(in, residual, fp8, quantising))
	check(batch.Do(t.Context()))
	got := slices.Concat(out, residual, scale)
	if !slices.Equal(got, []float32{0.5, -3, 0, 14, 4, -4, 0, 4, 1.0 / 32}) ||
		!slices.Equal(fp8, []uint8{0x60, 0xe8, 0, 0x7e}) {
		t.Errorf("got %v and %x", got, fp8)
	}
}
