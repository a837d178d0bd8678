package wccl

import (
	"fmt"

	"wccl/internal/ffi"
)

// Backend is what runs a rank's calls.
type Backend string

const (
	Auto Backend = "" // WCCL_BACKEND, or else the first backend that has a device.
	HIP  Backend = "hip"
	CUDA Backend = "cuda"
	CPU  Backend = "cpu"
)

// Device is the CPU or one GPU. The zero value is GPU 0, or the CPU if there is no GPU. There is no
// current device, since goroutines change threads.
type Device struct {
	Backend Backend
	Index   int // In the runtime's numbering. On the CPU, any index is the host.
}

// GPUInfo is what is known about a GPU.
type GPUInfo struct {
	Name         string
	Architecture string // Such as "gfx1151" or "sm_90".
	BusID        string
	WaveWidth    int
	ComputeUnits int
	Integrated   bool // Whether host memory is its own memory.
}

// DeviceCount returns how many devices a backend has: none if its runtime is missing, and one CPU.
func DeviceCount(backend Backend) (int, error) {
	count, err := ffi.CountDevices(string(backend))
	return int(count), translate(err)
}

// Resolve checks that the device can be used, and returns it with its real backend.
func (d Device) Resolve() (Device, error) {
	opened, err := ffi.OpenDevice(d.lower())
	return liftDevice(opened), translate(err)
}

// Info returns nil for the CPU.
func (d Device) Info() (*GPUInfo, error) {
	info, err := ffi.DescribeGpu(d.lower())
	if info == nil {
		return nil, translate(err)
	}
	return &GPUInfo{
		info.Name, info.Architecture, info.BusID,
		int(info.WaveWidth), int(info.ComputeUnits), info.Integrated,
	}, nil
}

// HasFNUZ reports whether a [Norm] writes [F8E4M3FNUZ] here, and not [F8E4M3].
func (d Device) HasFNUZ() (bool, error) {
	fp8, err := ffi.DeviceFp8(d.lower())
	return fp8 == ffi.DataTypeF8E4M3Fnuz, translate(err)
}

func (d Device) String() string {
	switch d.Backend {
	case CPU:
		return "cpu"
	case Auto:
		d.Backend = "auto"
	}
	return fmt.Sprintf("%s:%d", d.Backend, d.Index)
}

func (d Device) lower() ffi.Device {
	return ffi.Device{Backend: string(d.Backend), Index: int64(d.Index)}
}

func liftDevice(d ffi.Device) Device { return Device{Backend(d.Backend), int(d.Index)} }
