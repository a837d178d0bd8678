package wccl

import (
	"context"
	"errors"
	"fmt"

	"wccl/internal/ffi"
)

// ErrorKind is the class of a failure. Test for one with errors.Is(err, wccl.ErrRemote).
type ErrorKind string

const (
	ErrInvalidArgument ErrorKind = "invalid argument" // Nothing was launched.
	ErrInvalidUsage    ErrorKind = "invalid usage"    // Not allowed in this state, as after Close.
	ErrUnsupported     ErrorKind = "unsupported"      // wccl lacks the feature, or kernels for the GPU.
	ErrGPU             ErrorKind = "gpu"              // The GPU runtime failed.
	ErrSystem          ErrorKind = "system"           // The system failed, or a resource ran out.
	ErrRemote          ErrorKind = "remote"           // Another rank died, left or cannot be reached.
	ErrMismatch        ErrorKind = "mismatch"         // Ranks disagree on a call or a setting.
	ErrTimeout         ErrorKind = "timeout"          // A rank did not arrive in time.
	ErrAborted         ErrorKind = "aborted"          // The communicator was aborted here.
	ErrInternal        ErrorKind = "internal"         // A fault in wccl itself.
)

var errorKinds = map[ffi.ErrorKind]ErrorKind{
	ffi.ErrorKindInvalidArgument: ErrInvalidArgument,
	ffi.ErrorKindInvalidUsage:    ErrInvalidUsage,
	ffi.ErrorKindUnsupported:     ErrUnsupported,
	ffi.ErrorKindGpu:             ErrGPU,
	ffi.ErrorKindSystem:          ErrSystem,
	ffi.ErrorKindRemote:          ErrRemote,
	ffi.ErrorKindMismatch:        ErrMismatch,
	ffi.ErrorKindTimeout:         ErrTimeout,
	ffi.ErrorKindAborted:         ErrAborted,
	ffi.ErrorKindInternal:        ErrInternal,
}

func (k ErrorKind) Error() string { return "wccl: " + string(k) }

// Error is the type of every error from this package.
type Error struct {
	Kind    ErrorKind
	Rank    int // The rank at fault, or -1.
	Message string
	context []error
}

func (e *Error) Error() string { return "wccl: " + e.Message }

// Unwrap returns the kind and, if a context ended the call, its error and its cause.
func (e *Error) Unwrap() []error { return append([]error{e.Kind}, e.context...) }

func invalid(format string, arguments ...any) error {
	return &Error{Kind: ErrInvalidArgument, Rank: -1, Message: fmt.Sprintf(format, arguments...)}
}

func translate(err error) error {
	var failure *ffi.Failure
	if !errors.As(err, &failure) {
		return err
	}
	result := &Error{Kind: errorKinds[failure.Kind], Rank: -1, Message: failure.Message}
	if failure.Rank != nil {
		result.Rank = int(*failure.Rank)
	}
	return result
}

func interrupted(ctx context.Context, message string) error {
	cause := context.Cause(ctx)
	return &Error{ErrAborted, -1, fmt.Sprintf("%s: %v", message, cause), []error{ctx.Err(), cause}}
}

// interruptible runs work, and calls interrupt if the context ends meanwhile. Once it has, the
// result is the context's error, even if the work just made it.
func interruptible(ctx context.Context, interrupt func(), work func() error) error {
	if ctx.Err() != nil {
		return interrupted(ctx, "not started")
	}
	if ctx.Done() == nil {
		return translate(work())
	}
	stop := context.AfterFunc(ctx, interrupt)
	err := work()
	if stop() {
		return translate(err)
	}
	interrupt() // The context's goroutine may not have got there yet.
	return interrupted(ctx, "aborted")
}
