package wccl_test

import (
	"errors"
	"runtime"
	"slices"
	"testing"

	"wccl"
)

func TestDevices(t *testing.T) {
	device := must(wccl.Device{}.Resolve())
	if info := must(device.Info()); (info == nil) != (device == cpu) || info != nil && info.WaveWidth < 32 {
		t.Errorf("%v has info %+v", device, info)
	}
	if count := must(wccl.DeviceCount(device.Backend)); count < 1 {
		t.Errorf("%d devices", count)
	}
}

func TestBuffers(t *testing.T) {
	buffer := upload(wccl.Device{}, 1, 2, 3)
	tail := buffer.Slice(1, 3)
	wantValues(t, must(wccl.UnsafeBuffer[int32](tail.Device(), tail.Address(), 2)), 2, 3)
	wantError(t, tail.CopyFrom([]int32{1}), wccl.ErrInvalidArgument, "cannot copy")
	wantError(t, errorOf(wccl.NewBuffer[int32](cpu, -1)), wccl.ErrInvalidArgument, "negative")
	check(buffer.Close())
	wantError(t, tail.CopyFrom([]int32{1, 2}), wccl.ErrInvalidUsage, "buffer is closed")
	defer func() {
		if recover() == nil {
			t.Error("a slice out of range did not panic")
		}
	}()
	tail.Slice(0, 3)
}

func TestRegisteredBuffers(t *testing.T) {
	const length = 1 << 16
	ranks := joinRanks(t, wccl.Device{})
	var batch wccl.Batch
	var buffers []ints
	for i, r := range ranks {
		buffer := must(wccl.NewShareableBuffer[int32](r.Device(), length))
		check(buffer.CopyFrom(slices.Repeat([]int32{int32(i)}, length)))
		registration := must(wccl.Register(r.Communicator, buffer))
		defer registration.Close()
		if !registration.Mapped() {
			t.Errorf("rank %d's buffer is not mapped", i)
		}
		batch.Add(r.Communicator, wccl.AllReduce(buffer, buffer, wccl.Sum))
		buffers = append(buffers, buffer)
	}
	check(errors.Join(batch.Do(t.Context()), batch.Do(t.Context())))
	for _, buffer := range buffers {
		wantValues(t, buffer, slices.Repeat([]int32{9}, length)...)
	}
}

func TestPrimitives(t *testing.T) {
	var device wccl.Device
	p, stream := must(wccl.NewPrimitives(device)), must(wccl.NewStream(device))
	defer stream.Close()
	in, out := upload(device, 1, 2, 3, 99, 10, 20, 30), upload(device, 0, 0, 0, 0, 0, 0)
	want := func(err error, values ...int32) {
		t.Helper()
		check(errors.Join(err, stream.Synchronize()))
		wantValues(t, out, values...)
	}
	shape := wccl.Shape{Rows: 2, Columns: 3, Axis: wccl.Rows, Stride: 4}
	want(wccl.Fold(p, stream, in, out, shape, wccl.Prod), 10, 40, 90, 0, 0, 0)
	shape.Axis = wccl.Columns
	want(wccl.Cumsum(p, stream, in, out, shape, wccl.CumsumKind{Exclusive: true}), 0, 1, 3, 0, 10, 30)
	borrowed := must(wccl.UnsafeStream(device, must(stream.Raw())))
	check(wccl.Copy(borrowed, in.Slice(0, 6), out))
	want(wccl.Cumsum(p, stream, out, out, wccl.Vector(3), wccl.CumsumKind{Reverse: true}), 6, 5, 3, 99, 10, 20)
	if !must(stream.Idle()) {
		t.Error("the stream is not idle")
	}
	shape.OutputStride = 5
	wantError(t, wccl.Cumsum(p, stream, in, out, shape, wccl.CumsumKind{}), wccl.ErrInvalidArgument, "needs 8")
	check(p.Close())
	wantError(t, wccl.Fold(p, stream, in, out, shape, wccl.Sum), wccl.ErrInvalidUsage, "closed")
}

func TestTheCPUHasNoGraphs(t *testing.T) {
	_, err := must(wccl.NewStream(cpu)).Capture(func() error { return nil })
	wantError(t, err, wccl.ErrUnsupported, "no graphs")
}

func TestGraphs(t *testing.T) {
	needGPU(t)
	ranks := joinRanks(t, wccl.Device{})
	var streams []*wccl.Stream
	var graphs []*wccl.Graph
	for _, r := range ranks {
		stream := must(wccl.NewStream(r.Device()))
		defer stream.Close()
		graph := must(stream.Capture(func() error {
			runtime.Gosched()
			return r.Enqueue(t.Context(), stream, wccl.AllReduceBias(r.in, r.first(3), r.first(3), wccl.Sum))
		}))
		defer graph.Close()
		check(r.in.Close()) // The graph keeps it.
		streams, graphs = append(streams, stream), append(graphs, graph)
	}
	for replay := range 2 * len(ranks) {
		check(graphs[replay%3].Replay(streams[replay%3]))
	}
	for _, r := range ranks {
		check(r.Synchronize(t.Context()))
		wantValues(t, r.first(3), 221, 443, 665)
	}
	check(ranks[0].Close())
	wantError(t, graphs[0].Replay(streams[0]), wccl.ErrInvalidUsage, "communicator is closed")

	planted := errors.New("planted")
	wantError(t, errorOf(streams[0].Capture(func() error { return planted })), planted, "")
	_, err := streams[0].Capture(func() error { return errorOf(streams[0].Capture(nil)) })
	wantError(t, err, wccl.ErrInvalidUsage, "already capturing")
	defer func() {
		if caught := recover(); caught != planted {
			t.Errorf("recovered %v", caught)
		}
	}()
	streams[0].Capture(func() error { panic(planted) })
}

func TestDeviceLog(t *testing.T) {
	wantError(t, errorOf(wccl.NewDeviceLog(cpu, 4, 1024)), wccl.ErrUnsupported, "GPU")
	needGPU(t)
	log := must(wccl.NewDeviceLog(wccl.Device{}, 4, 1024))
	if text := must(log.ReadText()); log.Handle() == 0 || text != "" {
		t.Errorf("a new log has handle %d and text %q", log.Handle(), text)
	}
	check(log.Close())
	wantError(t, errorOf(log.ReadText()), wccl.ErrInvalidUsage, "closed")
}
