package wccl

import (
	"log"
	"log/slog"

	"wccl/internal/ffi"
)

// SetLogCallback sends the process's log lines to callback, in place of stderr and NCCL_DEBUG_FILE.
// Nil sends them there again. [Config].Log or WCCL_LOG still says which lines there are, and a trace
// is four below [slog.LevelDebug].
//
// It runs on any goroutine, for one line at a time, and must not call wccl. The one that it replaces
// has ended by the time this returns.
func SetLogCallback(callback func(level slog.Level, message string)) {
	if callback == nil {
		ffi.SetLogCallback(nil)
		return
	}
	ffi.SetLogCallback(func(level int, message string) {
		// A panic must not unwind through Rust, and the thread may have no Go caller to resume it in.
		defer func() {
			if caught := recover(); caught != nil {
				log.Printf("wccl: the log callback panicked with %v at: %s", caught, message)
			}
		}()
		callback(slog.LevelError-slog.Level(4*(level-1)), message)
	})
}
