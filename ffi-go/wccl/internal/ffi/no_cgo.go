//go:build !cgo

package ffi

// The compiler has no way to print a message, but it quotes this one.
var _ int = "wccl needs cgo: set CGO_ENABLED=1, with a C compiler"
