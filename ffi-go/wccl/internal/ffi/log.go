package ffi

// #include <stdint.h>
// extern void wcclGoLog(int, char*, uintptr_t);
import "C"

import (
	"runtime/cgo"
	"sync"
)

var logging struct {
	sync.Mutex
	current cgo.Handle
}

// SetLogCallback counts levels from 1, for errors.
func SetLogCallback(callback func(level int, message string)) {
	logging.Lock()
	defer logging.Unlock()
	var function uintptr
	var next cgo.Handle
	if callback != nil {
		function, next = uintptr(C.wcclGoLog), cgo.NewHandle(callback)
	}
	SetLogFunction(uint64(function), uint64(next))
	if logging.current != 0 {
		logging.current.Delete()
	}
	logging.current = next
}

//export wcclGoLog
func wcclGoLog(level C.int, message *C.char, handle C.uintptr_t) {
	cgo.Handle(handle).Value().(func(int, string))(int(level), C.GoString(message))
}
