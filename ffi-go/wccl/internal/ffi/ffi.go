// Package ffi is the uniffi interface of libwccl_go: generated code, and what that code relies on.
package ffi

/*
#cgo LDFLAGS: -L${SRCDIR}/../../../lib -l:libwccl_go.a -ldl -lm -lpthread
#include "generated.h"
extern void wcclGoCallback(uintptr_t);
*/
import "C"

import (
	"runtime/cgo"
	"unsafe"
)

func init() {
	if !libraryMatches() {
		panic("wccl: the Go module and libwccl_go.a come from different versions")
	}
}

// object is a counted reference to a Rust value. A call consumes a clone of it.
type object struct {
	handle C.uint64_t
	// The allocator packs small values with no pointers together, which holds back their cleanups.
	_ *byte
}

const (
	succeeded = 0
	failed    = 1
)

func (f *Failure) Error() string { return f.Message }

// check returns the error of a call, or the panic that Rust caught.
func check(read func(*reader) Failure, status *C.RustCallStatus) error {
	switch status.code {
	case succeeded:
		return nil
	case failed:
		failure := lift(read, status.error)
		return &failure
	}
	return &Failure{Kind: ErrorKindInternal, Message: "wccl panicked: " + liftString(status.error)}
}

// must follows a call that cannot fail.
func must(status *C.RustCallStatus) {
	if err := check(readFailure, status); err != nil {
		panic(err)
	}
}

func lowerBool(v bool) C.int8_t {
	if v {
		return 1
	}
	return 0
}

func lowerBytes(bytes []byte) C.RustBuffer {
	var status C.RustCallStatus
	buffer := C.ffi_wccl_go_rustbuffer_alloc(C.uint64_t(len(bytes)), &status)
	must(&status)
	buffer.len = C.uint64_t(copy(unsafe.Slice((*byte)(buffer.data), buffer.capacity), bytes))
	return buffer
}

func lowerString(v string) C.RustBuffer { return lowerBytes(utf8(v)) }

func lower[T any](write func(*writer, T), v T) C.RustBuffer {
	w := writer{make([]byte, 0, 128)}
	write(&w, v)
	return lowerBytes(w.bytes)
}

func lift[T any](read func(*reader) T, buffer C.RustBuffer) T {
	defer func() { C.ffi_wccl_go_rustbuffer_free(buffer, new(C.RustCallStatus)) }()
	return read(&reader{unsafe.Slice((*byte)(buffer.data), buffer.len)})
}

func liftString(buffer C.RustBuffer) string {
	return lift(func(r *reader) string { return string(r.bytes) }, buffer)
}

// WithCallback lends use a Callback that runs body on the calling thread.
// A panic in body must not unwind through Rust, so it resumes when use has returned.
func WithCallback(body func(), use func(Callback)) {
	var caught any
	handle := cgo.NewHandle(func() {
		defer func() { caught = recover() }()
		body()
	})
	defer handle.Delete()
	use(Callback{Function: uint64(uintptr(C.wcclGoCallback)), Argument: uint64(handle)})
	if caught != nil {
		panic(caught)
	}
}

//export wcclGoCallback
func wcclGoCallback(handle C.uintptr_t) { cgo.Handle(handle).Value().(func())() }
