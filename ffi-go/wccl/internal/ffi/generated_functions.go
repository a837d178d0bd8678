// Code generated from ffi-go/src by `make generate`. DO NOT EDIT.

package ffi

// #include "generated.h"
import "C"

func NewPrimitives(device Device) (value *Primitives, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_new_primitives(lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptPrimitives(result)
	}
	return
}

// Makes the calls as one group, and perhaps waits for their communicators.
func Run(calls []Call, wait bool) error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_func_run(lower(writeSlice(writeCall), calls), lowerBool(wait), &status)
	return check(readFailure, &status)
}

func DetectLauncher() (value *Launcher, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_detect_launcher(&status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readOptional(readLauncher), result)
	}
	return
}

func NewConfig(settings []Setting) (value *Config, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_new_config(lower(writeSlice(writeSetting), settings), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptConfig(result)
	}
	return
}

func NewUniqueID() (value []byte, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_new_unique_id(&status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readBytes, result)
	}
	return
}

// The address of a [`wccl_boundary::log::Function`], or 0 for none.
func SetLogFunction(function uint64, context uint64) {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_func_set_log_function(C.uint64_t(function), C.uint64_t(context), &status)
	must(&status)
}

func CountDevices(backend string) (value uint64, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_count_devices(lowerString(backend), &status)
	if err = check(readFailure, &status); err == nil {
		value = uint64(result)
	}
	return
}

func DescribeGpu(device Device) (value *GpuInfo, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_describe_gpu(lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readOptional(readGpuInfo), result)
	}
	return
}

func DeviceFp8(device Device) (value DataType, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_device_fp8(lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readDataType, result)
	}
	return
}

func NewDeviceLog(device Device, warps int64, bytesPerWarp int64) (value *DeviceLog, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_new_device_log(lower(writeDevice, device), C.int64_t(warps), C.int64_t(bytesPerWarp), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptDeviceLog(result)
	}
	return
}

func OpenDevice(device Device) (value Device, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_open_device(lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readDevice, result)
	}
	return
}

// The bits of the element that is nearest to a float64 with these bits.
func Narrow(dataType DataType, bits uint64) uint64 {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_narrow(lower(writeDataType, dataType), C.uint64_t(bits), &status)
	must(&status)
	return uint64(result)
}

func Version() string {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_version(&status)
	must(&status)
	return liftString(result)
}

// The bits of the float64 that equals the element with these bits.
func Widen(dataType DataType, bits uint64) uint64 {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_widen(lower(writeDataType, dataType), C.uint64_t(bits), &status)
	must(&status)
	return uint64(result)
}

func Allocate(device Device, dataType DataType, count int64, shareable bool) (value *Memory, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_allocate(lower(writeDevice, device), lower(writeDataType, dataType), C.int64_t(count), lowerBool(shareable), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptMemory(result)
	}
	return
}

func BorrowMemory(device Device, address uint64) (value *Memory, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_borrow_memory(lower(writeDevice, device), C.uint64_t(address), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptMemory(result)
	}
	return
}

func CopyNow(dataType DataType, from Region, to Region) error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_func_copy_now(lower(writeDataType, dataType), lower(writeRegion, from), lower(writeRegion, to), &status)
	return check(readFailure, &status)
}

func BorrowStream(device Device, raw uint64) (value *Stream, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_borrow_stream(lower(writeDevice, device), C.uint64_t(raw), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptStream(result)
	}
	return
}

func NewStream(device Device) (value *Stream, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_func_new_stream(lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptStream(result)
	}
	return
}

func (o *Primitives) Close() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_primitives_close(o.clone(), &status)
	must(&status)
}

func (o *Primitives) Cumsum(stream *Stream, job Job, exclusive bool, reverse bool) error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_primitives_cumsum(o.clone(), stream.clone(), lower(writeJob, job), lowerBool(exclusive), lowerBool(reverse), &status)
	return check(readFailure, &status)
}

func (o *Primitives) Reduce(stream *Stream, job Job, operator Operator) error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_primitives_reduce(o.clone(), stream.clone(), lower(writeJob, job), lower(writeOperator, operator), &status)
	return check(readFailure, &status)
}

func (o *Communicator) Abort() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_communicator_abort(o.clone(), &status)
	must(&status)
}

func (o *Communicator) Close() error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_communicator_close(o.clone(), &status)
	return check(readFailure, &status)
}

func (o *Communicator) Device() Device {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_device(o.clone(), &status)
	must(&status)
	return lift(readDevice, result)
}

// An empty id is none.
func (o *Communicator) Grow(id []byte, size int64, config *Config) (value *Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_grow(o.clone(), lower(writeBytes, id), C.int64_t(size), config.clone(), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptCommunicator(result)
	}
	return
}

func (o *Communicator) Rank() uint64 {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_rank(o.clone(), &status)
	must(&status)
	return uint64(result)
}

func (o *Communicator) Register(dataType DataType, region Region) (value *Registration, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_register(o.clone(), lower(writeDataType, dataType), lower(writeRegion, region), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptRegistration(result)
	}
	return
}

func (o *Communicator) Shrink(exclude []int64, config *Config) (value *Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_shrink(o.clone(), lower(writeSlice(writeInteger[int64]), exclude), config.clone(), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptCommunicator(result)
	}
	return
}

func (o *Communicator) Size() uint64 {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_size(o.clone(), &status)
	must(&status)
	return uint64(result)
}

// A negative color is none.
func (o *Communicator) Split(color int64, key int64, config *Config) (value *Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_split(o.clone(), C.int64_t(color), C.int64_t(key), config.clone(), &status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readNullable(readCommunicator), result)
	}
	return
}

func (o *Communicator) Status() error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_communicator_status(o.clone(), &status)
	return check(readFailure, &status)
}

func (o *Communicator) Synchronize() error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_communicator_synchronize(o.clone(), &status)
	return check(readFailure, &status)
}

// Empty if there is none.
func (o *Communicator) Transport(peer uint64) string {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_communicator_transport(o.clone(), C.uint64_t(peer), &status)
	must(&status)
	return liftString(result)
}

func (o *Config) Cancel() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_config_cancel(o.clone(), &status)
	must(&status)
}

func (o *Config) Connect(address string, rank int64, size int64, device Device) (value *Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_config_connect(o.clone(), lowerString(address), C.int64_t(rank), C.int64_t(size), lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptCommunicator(result)
	}
	return
}

func (o *Config) Join(id []byte, rank int64, size int64, device Device) (value *Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_config_join(o.clone(), lower(writeBytes, id), C.int64_t(rank), C.int64_t(size), lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptCommunicator(result)
	}
	return
}

func (o *Config) JoinFromEnv(device Device) (value *Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_config_join_from_env(o.clone(), lower(writeDevice, device), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptCommunicator(result)
	}
	return
}

func (o *Config) Local(devices []Device) (value []*Communicator, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_config_local(o.clone(), lower(writeSlice(writeDevice), devices), &status)
	if err = check(readFailure, &status); err == nil {
		value = lift(readSlice(readCommunicator), result)
	}
	return
}

func (o *Registration) Close() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_registration_close(o.clone(), &status)
	must(&status)
}

func (o *Registration) IsMapped() bool {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_registration_is_mapped(o.clone(), &status)
	must(&status)
	return result != 0
}

func (o *DeviceLog) Address() uint64 {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_devicelog_address(o.clone(), &status)
	must(&status)
	return uint64(result)
}

func (o *DeviceLog) Close() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_devicelog_close(o.clone(), &status)
	must(&status)
}

func (o *DeviceLog) ReadText() (value string, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_devicelog_read_text(o.clone(), &status)
	if err = check(readFailure, &status); err == nil {
		value = liftString(result)
	}
	return
}

func (o *Graph) Close() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_graph_close(o.clone(), &status)
	must(&status)
}

func (o *Graph) Replay(stream *Stream) error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_graph_replay(o.clone(), stream.clone(), &status)
	return check(readFailure, &status)
}

func (o *Stream) Capture(record Callback) (value *Graph, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_stream_capture(o.clone(), lower(writeCallback, record), &status)
	if err = check(readFailure, &status); err == nil {
		value = adoptGraph(result)
	}
	return
}

func (o *Memory) Address() uint64 {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_memory_address(o.clone(), &status)
	must(&status)
	return uint64(result)
}

func (o *Memory) Close() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_memory_close(o.clone(), &status)
	must(&status)
}

func (o *Memory) Device() Device {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_memory_device(o.clone(), &status)
	must(&status)
	return lift(readDevice, result)
}

func (o *Stream) Close() {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_stream_close(o.clone(), &status)
	must(&status)
}

func (o *Stream) Copy(dataType DataType, from Region, to Region) error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_stream_copy(o.clone(), lower(writeDataType, dataType), lower(writeRegion, from), lower(writeRegion, to), &status)
	return check(readFailure, &status)
}

func (o *Stream) IsIdle() (value bool, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_stream_is_idle(o.clone(), &status)
	if err = check(readFailure, &status); err == nil {
		value = result != 0
	}
	return
}

func (o *Stream) Raw() (value uint64, err error) {
	var status C.RustCallStatus
	result := C.uniffi_wccl_go_fn_method_stream_raw(o.clone(), &status)
	if err = check(readFailure, &status); err == nil {
		value = uint64(result)
	}
	return
}

func (o *Stream) Synchronize() error {
	var status C.RustCallStatus
	C.uniffi_wccl_go_fn_method_stream_synchronize(o.clone(), &status)
	return check(readFailure, &status)
}

func libraryMatches() bool {
	return C.ffi_wccl_go_uniffi_contract_version() == 33 &&
		C.uniffi_wccl_go_checksum_func_new_primitives() == 17887 &&
		C.uniffi_wccl_go_checksum_func_run() == 6208 &&
		C.uniffi_wccl_go_checksum_func_detect_launcher() == 54396 &&
		C.uniffi_wccl_go_checksum_func_new_config() == 58959 &&
		C.uniffi_wccl_go_checksum_func_new_unique_id() == 11728 &&
		C.uniffi_wccl_go_checksum_func_set_log_function() == 15185 &&
		C.uniffi_wccl_go_checksum_func_count_devices() == 53970 &&
		C.uniffi_wccl_go_checksum_func_describe_gpu() == 52946 &&
		C.uniffi_wccl_go_checksum_func_device_fp8() == 24073 &&
		C.uniffi_wccl_go_checksum_func_new_device_log() == 58414 &&
		C.uniffi_wccl_go_checksum_func_open_device() == 9348 &&
		C.uniffi_wccl_go_checksum_func_narrow() == 40927 &&
		C.uniffi_wccl_go_checksum_func_version() == 41371 &&
		C.uniffi_wccl_go_checksum_func_widen() == 47956 &&
		C.uniffi_wccl_go_checksum_func_allocate() == 57164 &&
		C.uniffi_wccl_go_checksum_func_borrow_memory() == 28868 &&
		C.uniffi_wccl_go_checksum_func_copy_now() == 33992 &&
		C.uniffi_wccl_go_checksum_func_borrow_stream() == 25349 &&
		C.uniffi_wccl_go_checksum_func_new_stream() == 25111 &&
		C.uniffi_wccl_go_checksum_method_primitives_close() == 17584 &&
		C.uniffi_wccl_go_checksum_method_primitives_cumsum() == 60836 &&
		C.uniffi_wccl_go_checksum_method_primitives_reduce() == 37556 &&
		C.uniffi_wccl_go_checksum_method_communicator_abort() == 29468 &&
		C.uniffi_wccl_go_checksum_method_communicator_close() == 16271 &&
		C.uniffi_wccl_go_checksum_method_communicator_device() == 59559 &&
		C.uniffi_wccl_go_checksum_method_communicator_grow() == 28675 &&
		C.uniffi_wccl_go_checksum_method_communicator_rank() == 23598 &&
		C.uniffi_wccl_go_checksum_method_communicator_register() == 20991 &&
		C.uniffi_wccl_go_checksum_method_communicator_shrink() == 22648 &&
		C.uniffi_wccl_go_checksum_method_communicator_size() == 31702 &&
		C.uniffi_wccl_go_checksum_method_communicator_split() == 23139 &&
		C.uniffi_wccl_go_checksum_method_communicator_status() == 3875 &&
		C.uniffi_wccl_go_checksum_method_communicator_synchronize() == 37309 &&
		C.uniffi_wccl_go_checksum_method_communicator_transport() == 31357 &&
		C.uniffi_wccl_go_checksum_method_config_cancel() == 47980 &&
		C.uniffi_wccl_go_checksum_method_config_connect() == 32141 &&
		C.uniffi_wccl_go_checksum_method_config_join() == 1908 &&
		C.uniffi_wccl_go_checksum_method_config_join_from_env() == 8166 &&
		C.uniffi_wccl_go_checksum_method_config_local() == 19565 &&
		C.uniffi_wccl_go_checksum_method_registration_close() == 27547 &&
		C.uniffi_wccl_go_checksum_method_registration_is_mapped() == 58913 &&
		C.uniffi_wccl_go_checksum_method_devicelog_address() == 36791 &&
		C.uniffi_wccl_go_checksum_method_devicelog_close() == 2996 &&
		C.uniffi_wccl_go_checksum_method_devicelog_read_text() == 19135 &&
		C.uniffi_wccl_go_checksum_method_graph_close() == 25610 &&
		C.uniffi_wccl_go_checksum_method_graph_replay() == 15676 &&
		C.uniffi_wccl_go_checksum_method_stream_capture() == 39496 &&
		C.uniffi_wccl_go_checksum_method_memory_address() == 63380 &&
		C.uniffi_wccl_go_checksum_method_memory_close() == 9083 &&
		C.uniffi_wccl_go_checksum_method_memory_device() == 38097 &&
		C.uniffi_wccl_go_checksum_method_stream_close() == 42198 &&
		C.uniffi_wccl_go_checksum_method_stream_copy() == 788 &&
		C.uniffi_wccl_go_checksum_method_stream_is_idle() == 17167 &&
		C.uniffi_wccl_go_checksum_method_stream_raw() == 33014 &&
		C.uniffi_wccl_go_checksum_method_stream_synchronize() == 20779
}
