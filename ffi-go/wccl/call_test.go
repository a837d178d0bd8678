package wccl_test

import (
	"runtime"
	"slices"
	"testing"

	"wccl"
)

func TestOperations(t *testing.T) {
	type each [][]int32
	all := []int32{1, 2, 3, 10, 20, 30, 100, 200, 300}
	ranks := joinRanks(t, wccl.Device{})
	expect := func(name string, want each, calls ...func(rank) wccl.Call) {
		t.Run(name, func(t *testing.T) {
			var batch wccl.Batch
			for _, r := range ranks {
				check(r.out.CopyFrom(blank))
				for _, call := range calls {
					batch.Add(r.Communicator, call(r))
				}
			}
			check(batch.Do(t.Context()))
			for i, r := range ranks {
				wantValues(t, r.out, slices.Concat(want[i%len(want)], blank)[:len(blank)]...)
			}
		})
	}
	expect("AllReduce", each{{111, 222, 333}},
		func(r rank) wccl.Call { return wccl.AllReduce(r.in, r.first(3), wccl.Sum) })
	expect("in place", each{{-3, -3}},
		func(r rank) wccl.Call { return wccl.AllReduce(r.first(2), r.first(2), wccl.Sum) })
	expect("Premultiplied", each{{-321, -642, -963}}, func(r rank) wccl.Call {
		return wccl.AllReduce(r.in, r.first(3), wccl.Premultiplied(int32(-1-r.Rank())))
	})
	expect("PremultipliedBy", each{{10101, 20202, 30303}}, func(r rank) wccl.Call {
		return wccl.AllReduce(r.in, r.first(3), wccl.PremultipliedBy(r.in.Slice(0, 1)))
	})
	expect("AllReduceBias", each{{114}, {141}, {411}}, func(r rank) wccl.Call {
		return wccl.AllReduceBias(r.in.Slice(0, 1), r.in.Slice(2, 3), r.first(1), wccl.Sum)
	})
	expect("AllGather", each{all}, func(r rank) wccl.Call { return wccl.AllGather(r.in, r.out) })
	expect("ReduceScatter", each{{111}, {222}, {333}},
		func(r rank) wccl.Call { return wccl.ReduceScatter(r.in, r.first(1), wccl.Sum) })
	expect("Broadcast", each{{10, 20, 30}}, func(r rank) wccl.Call {
		if r.Rank() != 1 {
			return wccl.Broadcast(nil, r.first(3), 1)
		}
		return wccl.Broadcast(r.in, r.first(3), 1)
	})
	expect("Reduce", each{{}, {}, {1, 2, 3}},
		func(r rank) wccl.Call { return wccl.Reduce(r.in, r.first(3), wccl.Min, 2) })
	expect("AllToAll", each{{1, 10, 100}, {2, 20, 200}, {3, 30, 300}},
		func(r rank) wccl.Call { return wccl.AllToAll(r.in, r.first(3)) })
	expect("AllToAllV", each{{}, {300, -1, -1, 30, -1, -1, 3}, {100, 200, -1, 10, 20, -1, 1, 2}},
		func(r rank) wccl.Call {
			sent := wccl.Parts{Counts: []int{0, 1, 2}, Offsets: []int{0, 2, 0}}
			received := wccl.Parts{Counts: slices.Repeat([]int{r.Rank()}, 3), Offsets: []int{6, 3, 0}}
			return wccl.AllToAllV(r.in, sent, r.out, received)
		})
	expect("Gather", each{{}, all, {}}, func(r rank) wccl.Call { return wccl.Gather(r.in, r.out, 1) })
	expect("Scatter", each{{100}, {200}, {300}},
		func(r rank) wccl.Call { return wccl.Scatter(r.in, r.first(1), 2) })
	expect("Scan", each{{1, 2, 3}, {11, 22, 33}, {111, 222, 333}},
		func(r rank) wccl.Call { return wccl.Scan(r.in, r.first(3)) })
	expect("ExclusiveScan", each{{0, 0, 0}, {1, 2, 3}, {11, 22, 33}},
		func(r rank) wccl.Call { return wccl.ExclusiveScan(r.in, r.first(3)) })
	expect("Send, Recv and Barrier", each{{100, 200, 300}, {1, 2, 3}, {10, 20, 30}},
		func(r rank) wccl.Call { return wccl.Recv(r.first(3), (r.Rank()+2)%3) },
		func(r rank) wccl.Call { return wccl.Send(r.in, (r.Rank()+1)%3) },
		func(r rank) wccl.Call { return wccl.Barrier() })
}

func TestBadArgumentsLeaveItUsable(t *testing.T) {
	ranks := joinRanks(t, wccl.Device{})
	r := ranks[0]
	for text, call := range map[string]wccl.Call{
		"has 3 elements":    wccl.AllReduce(r.in, r.out, wccl.Sum),
		"root is 7":         wccl.Broadcast(r.in, r.in, 7),
		"-1 is negative":    wccl.Send(r.in, -1),
		`operator "xor"`:    wccl.AllReduce(r.in, r.in, wccl.Operator("xor")),
		"reduction is nil":  wccl.AllReduce(r.in, r.in, nil),
		"the scalar's type": wccl.AllReduce(r.in, r.in, wccl.Premultiplied(0.5)),
		"for 3 ranks":       wccl.AllToAllV(r.in, wccl.Parts{}, r.out, wccl.Parts{}),
		"zero value":        {},
	} {
		// The barrier would wait for ever, were it made.
		wantError(t, r.Do(t.Context(), wccl.Barrier(), call), wccl.ErrInvalidArgument, text)
	}
	inParallel(3, func(i int) {
		check(ranks[i].Do(t.Context(), wccl.AllReduce(ranks[i].in, ranks[i].in, wccl.Avg)))
		wantValues(t, ranks[i].in, 37, 74, 111)
	})
}

func TestSlicesUnderGarbageCollection(t *testing.T) {
	ranks := joinRanks(t, cpu)
	inParallel(3, func(i int) {
		for round := range 20 {
			// Small enough for a goroutine's stack, which moves.
			values := []wccl.BF16{wccl.FromFloat[wccl.BF16](1.5), wccl.FromFloat[wccl.BF16](float64(round))}
			if i == round%3 {
				runtime.GC()
			}
			check(ranks[i].Do(t.Context(), wccl.AllReduce(values, values, wccl.Sum)))
			if values[0] != 0x4090 || wccl.ToFloat(values[1]) != float64(3*round) {
				t.Errorf("round %d: got %x", round, values)
			}
		}
	})
}

func TestSlicesAreNotCopied(t *testing.T) {
	ranks := joinRanks(t, cpu)
	values := make([]float32, 4)
	// Only the library, given the slices' own addresses, can see that they overlap.
	err := ranks[0].Do(t.Context(), wccl.AllReduce(values[:3], values[1:], wccl.Sum))
	wantError(t, err, wccl.ErrInvalidArgument, "overlap")
}

func TestAGPURefusesSlices(t *testing.T) {
	needGPU(t)
	err := joinRanks(t, wccl.Device{})[0].Do(t.Context(), wccl.Send([]int32{1}, 1))
	wantError(t, err, wccl.ErrInvalidArgument, "is on cpu")
}
