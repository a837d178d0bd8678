package wccl_test

import (
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"wccl"
)

var cpu = wccl.Device{Backend: wccl.CPU}

type ints = *wccl.Buffer[int32]

// rank r's input is {1, 2, 3} times 10 to the r.
type rank struct {
	*wccl.Communicator
	in, out ints
}

func (r rank) first(count int) ints { return r.out.Slice(0, count) }

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func upload(device wccl.Device, values ...int32) ints {
	buffer := must(wccl.NewBuffer[int32](device, len(values)))
	check(buffer.CopyFrom(values))
	return buffer
}

func joinRanks(t *testing.T, device wccl.Device) (ranks []rank) {
	unit := int32(1)
	for _, comm := range must(wccl.Local(t.Context(), []wccl.Device{device, device, device}, nil)) {
		t.Cleanup(func() { comm.Close() })
		ranks = append(ranks, rank{comm, upload(device, unit, 2*unit, 3*unit), upload(device, blank...)})
		unit *= 10
	}
	return ranks
}

var blank = slices.Repeat([]int32{-1}, 9)

func inParallel(count int, body func(index int)) {
	var goroutines sync.WaitGroup
	for index := range count {
		goroutines.Add(1)
		go func() {
			defer goroutines.Done()
			body(index)
		}()
	}
	goroutines.Wait()
}

func wantValues(t *testing.T, buffer ints, want ...int32) {
	t.Helper()
	got := make([]int32, buffer.Len())
	check(buffer.CopyTo(got))
	if !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func wantError(t *testing.T, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %v with %q", err, kind, text)
	}
}

func errorOf[T any](_ T, err error) error { return err }

func needGPU(t *testing.T) {
	if must(wccl.Device{}.Resolve()) == cpu {
		t.Skip("needs a GPU")
	}
}
