package wccl

import (
	"math"
	"reflect"

	"wccl/internal/ffi"
)

// The floats that Go lacks, as their bits. See [FromFloat] and [ToFloat].
type (
	F16        uint16
	BF16       uint16
	F8E4M3     uint8
	F8E5M2     uint8
	F8E4M3FNUZ uint8
	F8E5M2FNUZ uint8
)

// SmallFloat is a float of 16 or 8 bits.
type SmallFloat interface {
	F16 | BF16 | F8E4M3 | F8E5M2 | F8E4M3FNUZ | F8E5M2FNUZ
}

// Element is a type that buffers hold.
type Element interface {
	int8 | uint8 | int32 | uint32 | int64 | uint64 | float32 | float64 | SmallFloat
}

// Memory is what a call reads or writes: a slice, on the CPU backend, or a [Buffer] on any.
// Slices are used where they are, and pinned until the call is complete.
type Memory interface {
	~[]int8 | *Buffer[int8] | ~[]uint8 | *Buffer[uint8] |
		~[]int32 | *Buffer[int32] | ~[]uint32 | *Buffer[uint32] |
		~[]int64 | *Buffer[int64] | ~[]uint64 | *Buffer[uint64] |
		~[]float32 | *Buffer[float32] | ~[]float64 | *Buffer[float64] |
		~[]F16 | *Buffer[F16] | ~[]BF16 | *Buffer[BF16] |
		~[]F8E4M3 | *Buffer[F8E4M3] | ~[]F8E5M2 | *Buffer[F8E5M2] |
		~[]F8E4M3FNUZ | *Buffer[F8E4M3FNUZ] | ~[]F8E5M2FNUZ | *Buffer[F8E5M2FNUZ]
}

var dataTypes = map[reflect.Type]ffi.DataType{
	reflect.TypeFor[int8]():       ffi.DataTypeI8,
	reflect.TypeFor[uint8]():      ffi.DataTypeU8,
	reflect.TypeFor[int32]():      ffi.DataTypeI32,
	reflect.TypeFor[uint32]():     ffi.DataTypeU32,
	reflect.TypeFor[int64]():      ffi.DataTypeI64,
	reflect.TypeFor[uint64]():     ffi.DataTypeU64,
	reflect.TypeFor[float32]():    ffi.DataTypeF32,
	reflect.TypeFor[float64]():    ffi.DataTypeF64,
	reflect.TypeFor[F16]():        ffi.DataTypeF16,
	reflect.TypeFor[BF16]():       ffi.DataTypeBf16,
	reflect.TypeFor[F8E4M3]():     ffi.DataTypeF8E4M3,
	reflect.TypeFor[F8E5M2]():     ffi.DataTypeF8E5M2,
	reflect.TypeFor[F8E4M3FNUZ](): ffi.DataTypeF8E4M3Fnuz,
	reflect.TypeFor[F8E5M2FNUZ](): ffi.DataTypeF8E5M2Fnuz,
}

func dataTypeOf[T Element]() ffi.DataType { return dataTypes[reflect.TypeFor[T]()] }

// FromFloat rounds to nearest even.
func FromFloat[T SmallFloat](value float64) T {
	return T(ffi.Narrow(dataTypeOf[T](), math.Float64bits(value)))
}

// ToFloat is exact.
func ToFloat[T SmallFloat](value T) float64 {
	return math.Float64frombits(ffi.Widen(dataTypeOf[T](), uint64(value)))
}
