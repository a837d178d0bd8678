package wccl

import (
	"encoding/binary"
	"unsafe"

	"wccl/internal/ffi"
)

// Reduction is how a call combines values: an [Operator], [Premultiplied] or [PremultipliedBy].
type Reduction interface{ apply(Call) Call }

// Operator is a plain reduction.
type Operator string

const (
	Sum  Operator = "sum"
	Prod Operator = "prod"
	Max  Operator = "max"
	Min  Operator = "min"
	Avg  Operator = "avg" // The sum divided by the number of ranks.
)

var operators = map[Operator]ffi.Operator{
	Sum: ffi.OperatorSum, Prod: ffi.OperatorProd, Max: ffi.OperatorMax, Min: ffi.OperatorMin,
	Avg: ffi.OperatorAvg,
}

func (o Operator) lower() (ffi.Operator, error) {
	if lowered, ok := operators[o]; ok {
		return lowered, nil
	}
	return 0, invalid("the operator %q is unknown", string(o))
}

func (o Operator) apply(call Call) Call {
	call.plain.Operator, call.err = o.lower()
	return call
}

type premultiplied struct {
	dataType ffi.DataType
	bits     *uint64
	at       *region
}

// Premultiplied is the sum of each rank's values times its scalar, which has the call's type.
func Premultiplied[T Element](scalar T) Reduction {
	var bytes [8]byte
	copy(bytes[:], unsafe.Slice((*byte)(unsafe.Pointer(&scalar)), unsafe.Sizeof(scalar)))
	bits := binary.LittleEndian.Uint64(bytes[:])
	return premultiplied{dataType: dataTypeOf[T](), bits: &bits}
}

// PremultipliedBy is the same, with one element on the device that is read when the call runs.
func PremultipliedBy[M Memory](scalar M) Reduction {
	at := regionOf(scalar)
	return premultiplied{dataType: at.dataType, at: &at}
}

func (p premultiplied) apply(call Call) Call {
	if p.dataType != call.plain.DataType {
		call.err = invalid("the scalar's type differs from that of the call's elements")
	}
	call.plain.Operator, call.plain.Scalar, call.scalar = ffi.OperatorPreMulSum, p.bits, p.at
	return call
}
