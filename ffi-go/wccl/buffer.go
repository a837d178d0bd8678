package wccl

import (
	"fmt"
	"runtime"
	"unsafe"

	"wccl/internal/ffi"
)

// Buffer is elements in a device's memory. As an argument of a call, nil is no elements.
type Buffer[T Element] struct {
	memory  *ffi.Memory
	address uint64
	length  int
}

// NewBuffer allocates zeros.
func NewBuffer[T Element](device Device, length int) (*Buffer[T], error) {
	memory, err := ffi.Allocate(device.lower(), dataTypeOf[T](), int64(length), false)
	return wrapBuffer[T](memory, length, err)
}

// NewShareableBuffer allocates zeros in memory that is made for [Register].
func NewShareableBuffer[T Element](device Device, length int) (*Buffer[T], error) {
	memory, err := ffi.Allocate(device.lower(), dataTypeOf[T](), int64(length), true)
	return wrapBuffer[T](memory, length, err)
}

// UnsafeBuffer borrows memory that is not Go's. It must stay valid while calls use it.
func UnsafeBuffer[T Element](device Device, address uintptr, length int) (*Buffer[T], error) {
	if length < 0 {
		return nil, invalid("the length %d is negative", length)
	}
	memory, err := ffi.BorrowMemory(device.lower(), uint64(address))
	return wrapBuffer[T](memory, length, err)
}

func wrapBuffer[T Element](memory *ffi.Memory, length int, err error) (*Buffer[T], error) {
	if err != nil {
		return nil, translate(err)
	}
	return &Buffer[T]{memory, memory.Address(), length}, nil
}

// Len returns the number of elements.
func (b *Buffer[T]) Len() int { return b.length }

// Device returns the device whose memory this is.
func (b *Buffer[T]) Device() Device { return liftDevice(b.memory.Device()) }

// Address returns the first element's address on the device. Keep the buffer alive while using it.
func (b *Buffer[T]) Address() uintptr { return uintptr(b.address) }

// Slice is b[low:high]: it shares the memory, and panics if the bounds are out of range.
func (b *Buffer[T]) Slice(low, high int) *Buffer[T] {
	if low < 0 || high < low || b.length < high {
		panic(fmt.Sprintf("wccl: slice bounds [%d:%d] out of range with length %d", low, high, b.length))
	}
	return &Buffer[T]{b.memory, b.address + uint64(low)*uint64(unsafe.Sizeof(T(0))), high - low}
}

// CopyFrom fills the buffer from a slice of the same length. It does not wait for streams.
func (b *Buffer[T]) CopyFrom(host []T) error { return copyNow(hostRegion(host), b.region()) }

// CopyTo fills a slice of the same length from the buffer. It does not wait for streams.
func (b *Buffer[T]) CopyTo(host []T) error { return copyNow(b.region(), hostRegion(host)) }

// Close ends the use of the buffer and of every slice of it. The memory is freed once no call,
// graph or registration needs it.
func (b *Buffer[T]) Close() error {
	b.memory.Close()
	return nil
}

func (b *Buffer[T]) region() region {
	r := region{dataType: dataTypeOf[T]()}
	if b != nil {
		r.Region = ffi.Region{Memory: b.memory, Address: b.address, Count: uint64(b.length)}
	}
	return r
}

func copyNow(from, to region) error {
	var pinner runtime.Pinner
	defer pinner.Unpin()
	return translate(ffi.CopyNow(from.dataType, from.pin(&pinner), to.pin(&pinner)))
}

// Registration keeps a buffer registered with one communicator.
type Registration struct {
	inner *ffi.Registration
	comm  *Communicator
}

// Register lets peers on this host use the buffer in place. Only this rank takes part.
func Register[T Element](comm *Communicator, buffer *Buffer[T]) (*Registration, error) {
	inner, err := comm.inner.Register(dataTypeOf[T](), buffer.region().Region)
	if err != nil {
		return nil, translate(err)
	}
	// The communicator holds it, or the garbage collector could deregister under a running call.
	comm.registrations.Store(inner, nil)
	return &Registration{inner, comm}, nil
}

// Mapped tells whether every peer has mapped the buffer. If not, calls on it take the ordinary
// path, with the same results.
func (r *Registration) Mapped() bool { return r.inner.IsMapped() }

// Close deregisters. Calls that were queued or captured before are not affected.
func (r *Registration) Close() error {
	r.inner.Close()
	r.comm.registrations.Delete(r.inner)
	return nil
}
