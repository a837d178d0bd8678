package wccl

import (
	"context"
	"runtime"

	"wccl/internal/ffi"
)

// Batch is calls that progress together, on any number of communicators, so that ranks can exchange
// messages of any size and one goroutine can drive several ranks. A rank's collectives run in the
// order given, and then all its sends and receives at once.
//
// The zero value is empty. A batch keeps its calls, so it can be run again.
type Batch struct{ entries []entry }

type entry struct {
	comm   *Communicator
	stream *Stream
	call   Call
}

// Add adds calls for the communicator's own stream.
func (b *Batch) Add(comm *Communicator, calls ...Call) { b.AddOn(comm, nil, calls...) }

// AddOn adds calls for a stream. If that is nil, it is the communicator's own.
func (b *Batch) AddOn(comm *Communicator, stream *Stream, calls ...Call) {
	for _, call := range calls {
		b.entries = append(b.entries, entry{comm, stream, call})
	}
}

// Do makes the calls and waits for them. If one has a bad argument, none is made.
func (b *Batch) Do(ctx context.Context) error { return b.run(ctx, true) }

// Enqueue is like Do, but on a GPU it returns once the calls are queued.
func (b *Batch) Enqueue(ctx context.Context) error { return b.run(ctx, false) }

func (b *Batch) run(ctx context.Context, wait bool) error {
	// Only the CPU backend accepts slices, and its calls are complete on return.
	var pinner runtime.Pinner
	defer pinner.Unpin()
	calls := make([]ffi.Call, len(b.entries))
	for i, entry := range b.entries {
		var err error
		if calls[i], err = entry.lower(&pinner); err != nil {
			return err
		}
	}
	abort := func() {
		for _, call := range calls {
			call.Communicator.Abort()
		}
	}
	return interruptible(ctx, abort, func() error { return ffi.Run(calls, wait) })
}

func (e entry) lower(pinner *runtime.Pinner) (ffi.Call, error) {
	call, lowered := e.call, e.call.plain
	switch {
	case call.err != nil:
		return lowered, call.err
	case !lowered.DataType.Valid():
		return lowered, invalid("the Call is a zero value")
	case e.comm == nil:
		return lowered, invalid("the communicator is nil")
	}
	lowered.Communicator = e.comm.inner
	if e.stream != nil {
		lowered.Stream = e.stream.inner
	}
	lowered.Regions = make([]ffi.Region, call.buffers)
	for i := range lowered.Regions {
		lowered.Regions[i] = call.regions[i].pin(pinner)
	}
	if call.scalar != nil {
		scalar := call.scalar.pin(pinner)
		lowered.ScalarAt = &scalar
	}
	return lowered, nil
}
