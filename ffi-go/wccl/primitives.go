package wccl

import (
	"cmp"
	"runtime"

	"wccl/internal/ffi"
)

// Axis is the direction of a reduction or a running sum, numbered as in NumPy.
type Axis int

const (
	Rows    Axis = 0 // Down each column.
	Columns Axis = 1 // Along each row.
)

// Shape is a row-major matrix and one of its axes. Strides count elements, and zero is dense.
type Shape struct {
	Rows, Columns int
	Axis          Axis
	Stride        int // Between the starts of the input's rows.
	OutputStride  int // Between the starts of the rows that a cumsum writes.
}

// Vector is the shape of length elements in a row.
func Vector(length int) Shape { return Shape{Rows: 1, Columns: length, Axis: Columns} }

// CumsumKind is the kind of running sum. The zero value is inclusive and forward.
type CumsumKind struct{ Exclusive, Reverse bool }

// Primitives is the kernels and scratch memory for [Fold] and [Cumsum] on one device. Calls on one
// take turns, also across streams.
type Primitives struct{ inner *ffi.Primitives }

// NewPrimitives loads the kernels, which may wait for those that are running.
func NewPrimitives(device Device) (*Primitives, error) {
	inner, err := ffi.NewPrimitives(device.lower())
	if err != nil {
		return nil, translate(err)
	}
	return &Primitives{inner}, nil
}

// Close frees the scratch memory, once no call or graph needs it.
func (p *Primitives) Close() error {
	p.inner.Close()
	return nil
}

// Fold queues a reduction along the shape's axis, by [Sum], [Prod], [Min] or [Max].
func Fold[M Memory](p *Primitives, stream *Stream, in, out M, shape Shape, operator Operator) error {
	lowered, err := operator.lower()
	if err != nil {
		return err
	}
	return p.run(stream, regionOf(in), regionOf(out), shape, func(job ffi.Job) error {
		return p.inner.Reduce(stream.inner, job, lowered)
	})
}

// Cumsum queues the running sums along the shape's axis. In place, the two strides must be equal.
func Cumsum[M Memory](p *Primitives, stream *Stream, in, out M, shape Shape, kind CumsumKind) error {
	return p.run(stream, regionOf(in), regionOf(out), shape, func(job ffi.Job) error {
		return p.inner.Cumsum(stream.inner, job, kind.Exclusive, kind.Reverse)
	})
}

var axes = map[Axis]ffi.Axis{Rows: ffi.AxisRows, Columns: ffi.AxisColumns}

func (p *Primitives) run(stream *Stream, in, out region, shape Shape, launch func(ffi.Job) error) error {
	axis, known := axes[shape.Axis]
	switch {
	case p == nil:
		return invalid("the Primitives is nil")
	case stream == nil:
		return errNoStream
	case !known:
		return invalid("the axis is %d, but a matrix has 0 and 1", shape.Axis)
	}
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return translate(launch(ffi.Job{
		DataType: in.dataType, Input: in.pin(&pinner), Output: out.pin(&pinner),
		Rows: int64(shape.Rows), Columns: int64(shape.Columns), Axis: axis,
		Stride:       int64(cmp.Or(shape.Stride, shape.Columns)),
		OutputStride: int64(cmp.Or(shape.OutputStride, shape.Columns)),
	}))
}
