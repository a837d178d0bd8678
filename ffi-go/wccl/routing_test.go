package wccl_test

import (
	"slices"
	"testing"

	"wccl"
)

// Rank 0 has two tokens, of which the second goes to both ranks. Rank 1 has none.
func TestDispatchAndCombine(t *testing.T) {
	comms := must(wccl.Local(t.Context(), []wccl.Device{cpu, cpu}, nil))
	tokens, ids := [][]float32{{1, 2}, nil}, [][]int32{{1, -1, 1, 0}, nil}
	weights, sums := [][]float32{{.1, .2, .3, .4}, nil}, [][]float32{{0, 0}, nil}
	var rows, received [2][]float32
	var counts [2][]int32
	var batch wccl.Batch
	for rank, comm := range comms {
		defer comm.Close()
		rows[rank], received[rank], counts[rank] = make([]float32, 4), make([]float32, 8), make([]int32, 3)
		routing := wccl.Routing{
			Experts: 2, TopK: 2, Capacity: 2,
			IDs: wccl.Int32sIn(ids[rank]), Handle: wccl.Int32sIn(make([]int32, 6)),
			Counts: wccl.Int32sIn(counts[rank]), ReceivedIDs: wccl.Int32sIn(make([]int32, 8)),
			Weights: wccl.ScalesIn(weights[rank]), ReceivedWeights: wccl.ScalesIn(received[rank]),
		}
		batch.Add(comm, wccl.Dispatch(tokens[rank], rows[rank], routing), wccl.Combine(rows[rank], sums[rank], routing))
	}
	check(batch.Do(t.Context()))
	got := slices.Concat(rows[0][:1], rows[1][:2], received[0][:2], sums[0])
	if !slices.Equal(got, []float32{2, 1, 2, .3, .4, 1, 4}) || !slices.Equal(counts[1], []int32{2, 0, 2}) {
		t.Errorf("got %v and %v", got, counts)
	}
	if must(cpu.HasFNUZ()) {
		t.Error("the CPU's fp8 is e4m3")
	}
}
