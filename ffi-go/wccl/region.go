package wccl

import (
	"reflect"
	"runtime"
	"unsafe"

	"wccl/internal/ffi"
)

// region is a [Memory] of any type.
type region struct {
	ffi.Region
	dataType ffi.DataType
	slice    unsafe.Pointer // A slice has no address until it is pinned.
}

func regionOf[M Memory](memory M) region {
	if buffer, ok := any(memory).(interface{ region() region }); ok {
		return buffer.region()
	}
	slice := reflect.ValueOf(memory)
	return sliceRegion(dataTypes[slice.Type().Elem()], slice.UnsafePointer(), slice.Len())
}

func hostRegion[T Element](slice []T) region {
	return sliceRegion(dataTypeOf[T](), unsafe.Pointer(unsafe.SliceData(slice)), len(slice))
}

func sliceRegion(dataType ffi.DataType, start unsafe.Pointer, length int) region {
	return region{ffi.Region{Count: uint64(length)}, dataType, start}
}

// pin gives the form that Rust may use until the pinner lets go.
func (r region) pin(pinner *runtime.Pinner) ffi.Region {
	if r.slice != nil && r.Count > 0 {
		pinner.Pin(r.slice)
		r.Address = uint64(uintptr(r.slice))
	}
	return r.Region
}
