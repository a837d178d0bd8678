package wccl

import "wccl/internal/ffi"

// DeviceLog is the host's end of the printf and trace in <wccl/device.h>: a ring in pinned host
// memory for each warp. Keep it alive until the kernel has ended.
type DeviceLog struct{ inner *ffi.DeviceLog }

// NewDeviceLog makes rings for the first warps of a grid.
func NewDeviceLog(device Device, warps, bytesPerWarp int) (*DeviceLog, error) {
	inner, err := ffi.NewDeviceLog(device.lower(), int64(warps), int64(bytesPerWarp))
	if err != nil {
		return nil, translate(err)
	}
	return &DeviceLog{inner}, nil
}

// Handle returns the value of a kernel's wccl::WaveLog.
func (l *DeviceLog) Handle() uint64 { return l.inner.Address() }

// ReadText takes what was written since the last read. It works while a kernel is stuck.
func (l *DeviceLog) ReadText() (string, error) {
	text, err := l.inner.ReadText()
	return text, translate(err)
}

// Close frees the rings.
func (l *DeviceLog) Close() error {
	l.inner.Close()
	return nil
}
