package wccl

import (
	"runtime"

	"wccl/internal/ffi"
)

// Stream is a HIP or CUDA stream. On the CPU it is null, and work is complete when a call returns.
type Stream struct{ inner *ffi.Stream }

// NewStream creates a stream that does not synchronize with the null stream.
func NewStream(device Device) (*Stream, error) { return wrapStream(ffi.NewStream(device.lower())) }

// UnsafeStream borrows a hipStream_t or cudaStream_t of the device, which may be null.
func UnsafeStream(device Device, raw uintptr) (*Stream, error) {
	return wrapStream(ffi.BorrowStream(device.lower(), uint64(raw)))
}

func wrapStream(inner *ffi.Stream, err error) (*Stream, error) {
	if err != nil {
		return nil, translate(err)
	}
	return &Stream{inner}, nil
}

var errNoStream = invalid("the stream is nil")

// Raw returns the hipStream_t or cudaStream_t. Keep the stream alive while using it.
func (s *Stream) Raw() (uintptr, error) {
	raw, err := s.inner.Raw()
	return uintptr(raw), translate(err)
}

// Synchronize waits for everything queued so far. To wait for a communicator's calls with a
// deadline, and to learn how they went, use [Communicator.Synchronize].
func (s *Stream) Synchronize() error { return translate(s.inner.Synchronize()) }

// Idle tells whether everything queued so far has run.
func (s *Stream) Idle() (bool, error) {
	idle, err := s.inner.IsIdle()
	return idle, translate(err)
}

// Close releases the stream. Its queued work still runs.
func (s *Stream) Close() error {
	s.inner.Close()
	return nil
}

// Copy queues a copy within the stream's device.
func Copy[M Memory](stream *Stream, from, to M) error {
	if stream == nil {
		return errNoStream
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	source := regionOf(from)
	return translate(stream.inner.Copy(source.dataType, source.pin(&pinner), regionOf(to).pin(&pinner)))
}

// Graph is a HIP or CUDA graph. It keeps the buffers of its calls alive.
type Graph struct{ inner *ffi.Graph }

// Capture records, without running it, what record queues on the stream. The goroutine stays on one
// thread meanwhile. The CPU backend has no graphs.
func (s *Stream) Capture(record func() error) (*Graph, error) {
	var graph *ffi.Graph
	var recorded, captured error
	ffi.WithCallback(
		func() { recorded = record() },
		func(callback ffi.Callback) { graph, captured = s.inner.Capture(callback) },
	)
	switch {
	case recorded == nil && captured == nil:
		return &Graph{graph}, nil
	case recorded == nil:
		return nil, translate(captured)
	case graph != nil:
		graph.Close()
	}
	return nil, recorded
}

// Replay queues the recorded work on a stream of the same device.
func (g *Graph) Replay(stream *Stream) error {
	if stream == nil {
		return errNoStream
	}
	return translate(g.inner.Replay(stream.inner))
}

// Close releases the graph. Its queued replays still run.
func (g *Graph) Close() error {
	g.inner.Close()
	return nil
}
