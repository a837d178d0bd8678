//go:build cgo

package ffi

import (
	"encoding/binary"
	"math"
	"strings"
	"unsafe"
)

// uniffi's serialization: big-endian integers, and a 32-bit length before anything that has one.

type writer struct{ bytes []byte }

type reader struct{ bytes []byte }

func (r *reader) take(n int) []byte {
	taken := r.bytes[:n]
	r.bytes = r.bytes[n:]
	return taken
}

type integer interface {
	~uint8 | ~int32 | ~uint32 | ~int64 | ~uint64
}

func writeInteger[T integer](w *writer, v T) {
	var wide [8]byte
	binary.BigEndian.PutUint64(wide[:], uint64(v))
	w.bytes = append(w.bytes, wide[8-unsafe.Sizeof(v):]...)
}

func readInteger[T integer](r *reader) (v T) {
	var wide [8]byte
	copy(wide[8-unsafe.Sizeof(v):], r.take(int(unsafe.Sizeof(v))))
	return T(binary.BigEndian.Uint64(wide[:]))
}

func writeFloat32(w *writer, v float32) { writeInteger(w, math.Float32bits(v)) }

func readFloat32(r *reader) float32 { return math.Float32frombits(readInteger[uint32](r)) }

func writeBool(w *writer, v bool) { writeInteger(w, uint8(lowerBool(v))) }

func readBool(r *reader) bool { return readInteger[uint8](r) != 0 }

func writeBytes(w *writer, v []byte) {
	writeInteger(w, int32(len(v)))
	w.bytes = append(w.bytes, v...)
}

func readBytes(r *reader) []byte { return []byte(readString(r)) }

// utf8 mends a string, since Rust's must be valid.
func utf8(v string) []byte { return []byte(strings.ToValidUTF8(v, "\uFFFD")) }

func writeString(w *writer, v string) { writeBytes(w, utf8(v)) }

func readString(r *reader) string { return string(r.take(int(readInteger[int32](r)))) }

func writeSlice[T any](write func(*writer, T)) func(*writer, []T) {
	return func(w *writer, items []T) {
		writeInteger(w, int32(len(items)))
		for _, item := range items {
			write(w, item)
		}
	}
}

func readSlice[T any](read func(*reader) T) func(*reader) []T {
	return func(r *reader) []T {
		items := make([]T, readInteger[int32](r))
		for i := range items {
			items[i] = read(r)
		}
		return items
	}
}

func writeNullable[T any](write func(*writer, *T)) func(*writer, *T) {
	return func(w *writer, v *T) {
		if writeBool(w, v != nil); v != nil {
			write(w, v)
		}
	}
}

func readNullable[T any](read func(*reader) *T) func(*reader) *T {
	return func(r *reader) *T {
		if !readBool(r) {
			return nil
		}
		return read(r)
	}
}

func writeOptional[T any](write func(*writer, T)) func(*writer, *T) {
	return writeNullable(func(w *writer, v *T) { write(w, *v) })
}

func readOptional[T any](read func(*reader) T) func(*reader) *T {
	return readNullable(func(r *reader) *T {
		v := read(r)
		return &v
	})
}
