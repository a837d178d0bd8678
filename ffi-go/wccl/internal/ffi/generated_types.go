// Code generated from ffi-go/src by `make generate`. DO NOT EDIT.

package ffi

// #include "generated.h"
import "C"
import "runtime"

type Failure struct {
	Kind    ErrorKind
	Rank    *uint64
	Message string
}

func readFailure(r *reader) (v Failure) {
	readInteger[int32](r)
	v.Kind = readErrorKind(r)
	v.Rank = readOptional(readInteger[uint64])(r)
	v.Message = readString(r)
	return v
}

type Axis int32

const (
	AxisRows    Axis = 1
	AxisColumns Axis = 2
)

// Valid tells whether the value is one of the constants.
func (v Axis) Valid() bool { return 1 <= v && v <= 2 }

func writeAxis(w *writer, v Axis) { writeInteger(w, v) }

func readAxis(r *reader) Axis { return readInteger[Axis](r) }

type DataType int32

const (
	DataTypeI8         DataType = 1
	DataTypeU8         DataType = 2
	DataTypeI32        DataType = 3
	DataTypeU32        DataType = 4
	DataTypeI64        DataType = 5
	DataTypeU64        DataType = 6
	DataTypeF16        DataType = 7
	DataTypeF32        DataType = 8
	DataTypeF64        DataType = 9
	DataTypeBf16       DataType = 10
	DataTypeF8E4M3     DataType = 11
	DataTypeF8E5M2     DataType = 12
	DataTypeF8E4M3Fnuz DataType = 13
	DataTypeF8E5M2Fnuz DataType = 14
)

// Valid tells whether the value is one of the constants.
func (v DataType) Valid() bool { return 1 <= v && v <= 14 }

func writeDataType(w *writer, v DataType) { writeInteger(w, v) }

func readDataType(r *reader) DataType { return readInteger[DataType](r) }

type ErrorKind int32

const (
	ErrorKindInvalidArgument ErrorKind = 1
	ErrorKindInvalidUsage    ErrorKind = 2
	ErrorKindUnsupported     ErrorKind = 3
	ErrorKindGpu             ErrorKind = 4
	ErrorKindSystem          ErrorKind = 5
	ErrorKindRemote          ErrorKind = 6
	ErrorKindMismatch        ErrorKind = 7
	ErrorKindTimeout         ErrorKind = 8
	ErrorKindAborted         ErrorKind = 9
	ErrorKindInternal        ErrorKind = 10
)

// Valid tells whether the value is one of the constants.
func (v ErrorKind) Valid() bool { return 1 <= v && v <= 10 }

func writeErrorKind(w *writer, v ErrorKind) { writeInteger(w, v) }

func readErrorKind(r *reader) ErrorKind { return readInteger[ErrorKind](r) }

type Operator int32

const (
	OperatorSum       Operator = 1
	OperatorProd      Operator = 2
	OperatorMax       Operator = 3
	OperatorMin       Operator = 4
	OperatorAvg       Operator = 5
	OperatorPreMulSum Operator = 6
)

// Valid tells whether the value is one of the constants.
func (v Operator) Valid() bool { return 1 <= v && v <= 6 }

func writeOperator(w *writer, v Operator) { writeInteger(w, v) }

func readOperator(r *reader) Operator { return readInteger[Operator](r) }

// The regions and their parts come in the order of the operation's arguments.
type Call struct {
	Communicator *Communicator
	// With none, the communicator's own.
	Stream    *Stream
	Operation uint8
	DataType  DataType
	Operator  Operator
	Scalar    *uint64
	ScalarAt  *Region
	// The root, or the peer.
	Rank    int64
	Regions []Region
	Parts   []Parts
	Norm    *Norm
	Experts *Experts
}

func writeCall(w *writer, v Call) {
	writeCommunicator(w, v.Communicator)
	writeNullable(writeStream)(w, v.Stream)
	writeInteger[uint8](w, v.Operation)
	writeDataType(w, v.DataType)
	writeOperator(w, v.Operator)
	writeOptional(writeInteger[uint64])(w, v.Scalar)
	writeOptional(writeRegion)(w, v.ScalarAt)
	writeInteger[int64](w, v.Rank)
	writeSlice(writeRegion)(w, v.Regions)
	writeSlice(writeParts)(w, v.Parts)
	writeOptional(writeNorm)(w, v.Norm)
	writeOptional(writeExperts)(w, v.Experts)
}

func readCall(r *reader) (v Call) {
	v.Communicator = readCommunicator(r)
	v.Stream = readNullable(readStream)(r)
	v.Operation = readInteger[uint8](r)
	v.DataType = readDataType(r)
	v.Operator = readOperator(r)
	v.Scalar = readOptional(readInteger[uint64])(r)
	v.ScalarAt = readOptional(readRegion)(r)
	v.Rank = readInteger[int64](r)
	v.Regions = readSlice(readRegion)(r)
	v.Parts = readSlice(readParts)(r)
	v.Norm = readOptional(readNorm)(r)
	v.Experts = readOptional(readExperts)(r)
	return v
}

type Experts struct {
	Count    int64
	TopK     int64
	Capacity int64
}

func writeExperts(w *writer, v Experts) {
	writeInteger[int64](w, v.Count)
	writeInteger[int64](w, v.TopK)
	writeInteger[int64](w, v.Capacity)
}

func readExperts(r *reader) (v Experts) {
	v.Count = readInteger[int64](r)
	v.TopK = readInteger[int64](r)
	v.Capacity = readInteger[int64](r)
	return v
}

type Job struct {
	DataType     DataType
	Input        Region
	Output       Region
	Rows         int64
	Columns      int64
	Axis         Axis
	Stride       int64
	OutputStride int64
}

func writeJob(w *writer, v Job) {
	writeDataType(w, v.DataType)
	writeRegion(w, v.Input)
	writeRegion(w, v.Output)
	writeInteger[int64](w, v.Rows)
	writeInteger[int64](w, v.Columns)
	writeAxis(w, v.Axis)
	writeInteger[int64](w, v.Stride)
	writeInteger[int64](w, v.OutputStride)
}

func readJob(r *reader) (v Job) {
	v.DataType = readDataType(r)
	v.Input = readRegion(r)
	v.Output = readRegion(r)
	v.Rows = readInteger[int64](r)
	v.Columns = readInteger[int64](r)
	v.Axis = readAxis(r)
	v.Stride = readInteger[int64](r)
	v.OutputStride = readInteger[int64](r)
	return v
}

type Norm struct {
	Epsilon      float32
	WeightOffset float32
	OutputType   DataType
}

func writeNorm(w *writer, v Norm) {
	writeFloat32(w, v.Epsilon)
	writeFloat32(w, v.WeightOffset)
	writeDataType(w, v.OutputType)
}

func readNorm(r *reader) (v Norm) {
	v.Epsilon = readFloat32(r)
	v.WeightOffset = readFloat32(r)
	v.OutputType = readDataType(r)
	return v
}

type Parts struct {
	Counts  []int64
	Offsets []int64
}

func writeParts(w *writer, v Parts) {
	writeSlice(writeInteger[int64])(w, v.Counts)
	writeSlice(writeInteger[int64])(w, v.Offsets)
}

func readParts(r *reader) (v Parts) {
	v.Counts = readSlice(readInteger[int64])(r)
	v.Offsets = readSlice(readInteger[int64])(r)
	return v
}

type Launcher struct {
	Rank      uint64
	Size      uint64
	LocalRank uint64
}

func writeLauncher(w *writer, v Launcher) {
	writeInteger[uint64](w, v.Rank)
	writeInteger[uint64](w, v.Size)
	writeInteger[uint64](w, v.LocalRank)
}

func readLauncher(r *reader) (v Launcher) {
	v.Rank = readInteger[uint64](r)
	v.Size = readInteger[uint64](r)
	v.LocalRank = readInteger[uint64](r)
	return v
}

type Setting struct {
	Name  string
	Value string
}

func writeSetting(w *writer, v Setting) {
	writeString(w, v.Name)
	writeString(w, v.Value)
}

func readSetting(r *reader) (v Setting) {
	v.Name = readString(r)
	v.Value = readString(r)
	return v
}

type Device struct {
	// Empty for the default.
	Backend string
	Index   int64
}

func writeDevice(w *writer, v Device) {
	writeString(w, v.Backend)
	writeInteger[int64](w, v.Index)
}

func readDevice(r *reader) (v Device) {
	v.Backend = readString(r)
	v.Index = readInteger[int64](r)
	return v
}

type GpuInfo struct {
	Name         string
	Architecture string
	BusID        string
	WaveWidth    uint32
	ComputeUnits uint32
	Integrated   bool
}

func writeGpuInfo(w *writer, v GpuInfo) {
	writeString(w, v.Name)
	writeString(w, v.Architecture)
	writeString(w, v.BusID)
	writeInteger[uint32](w, v.WaveWidth)
	writeInteger[uint32](w, v.ComputeUnits)
	writeBool(w, v.Integrated)
}

func readGpuInfo(r *reader) (v GpuInfo) {
	v.Name = readString(r)
	v.Architecture = readString(r)
	v.BusID = readString(r)
	v.WaveWidth = readInteger[uint32](r)
	v.ComputeUnits = readInteger[uint32](r)
	v.Integrated = readBool(r)
	return v
}

// A C function that takes one word and does not unwind, and that word.
type Callback struct {
	Function uint64
	Argument uint64
}

func writeCallback(w *writer, v Callback) {
	writeInteger[uint64](w, v.Function)
	writeInteger[uint64](w, v.Argument)
}

func readCallback(r *reader) (v Callback) {
	v.Function = readInteger[uint64](r)
	v.Argument = readInteger[uint64](r)
	return v
}

// Elements that lie within `memory`. With none, they are a Go slice that is pinned for the call.
type Region struct {
	Memory  *Memory
	Address uint64
	Count   uint64
}

func writeRegion(w *writer, v Region) {
	writeNullable(writeMemory)(w, v.Memory)
	writeInteger[uint64](w, v.Address)
	writeInteger[uint64](w, v.Count)
}

func readRegion(r *reader) (v Region) {
	v.Memory = readNullable(readMemory)(r)
	v.Address = readInteger[uint64](r)
	v.Count = readInteger[uint64](r)
	return v
}

type Primitives struct{ object }

func adoptPrimitives(handle C.uint64_t) *Primitives {
	o := &Primitives{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_primitives(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Primitives) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_primitives(o.handle, new(C.RustCallStatus))
}

func writePrimitives(w *writer, o *Primitives) { writeInteger(w, o.clone()) }

func readPrimitives(r *reader) *Primitives { return adoptPrimitives(readInteger[C.uint64_t](r)) }

type Communicator struct{ object }

func adoptCommunicator(handle C.uint64_t) *Communicator {
	o := &Communicator{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_communicator(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Communicator) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_communicator(o.handle, new(C.RustCallStatus))
}

func writeCommunicator(w *writer, o *Communicator) { writeInteger(w, o.clone()) }

func readCommunicator(r *reader) *Communicator { return adoptCommunicator(readInteger[C.uint64_t](r)) }

type Config struct{ object }

func adoptConfig(handle C.uint64_t) *Config {
	o := &Config{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_config(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Config) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_config(o.handle, new(C.RustCallStatus))
}

func writeConfig(w *writer, o *Config) { writeInteger(w, o.clone()) }

func readConfig(r *reader) *Config { return adoptConfig(readInteger[C.uint64_t](r)) }

type Registration struct{ object }

func adoptRegistration(handle C.uint64_t) *Registration {
	o := &Registration{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_registration(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Registration) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_registration(o.handle, new(C.RustCallStatus))
}

func writeRegistration(w *writer, o *Registration) { writeInteger(w, o.clone()) }

func readRegistration(r *reader) *Registration { return adoptRegistration(readInteger[C.uint64_t](r)) }

type DeviceLog struct{ object }

func adoptDeviceLog(handle C.uint64_t) *DeviceLog {
	o := &DeviceLog{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_devicelog(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *DeviceLog) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_devicelog(o.handle, new(C.RustCallStatus))
}

func writeDeviceLog(w *writer, o *DeviceLog) { writeInteger(w, o.clone()) }

func readDeviceLog(r *reader) *DeviceLog { return adoptDeviceLog(readInteger[C.uint64_t](r)) }

type Graph struct{ object }

func adoptGraph(handle C.uint64_t) *Graph {
	o := &Graph{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_graph(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Graph) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_graph(o.handle, new(C.RustCallStatus))
}

func writeGraph(w *writer, o *Graph) { writeInteger(w, o.clone()) }

func readGraph(r *reader) *Graph { return adoptGraph(readInteger[C.uint64_t](r)) }

type Memory struct{ object }

func adoptMemory(handle C.uint64_t) *Memory {
	o := &Memory{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_memory(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Memory) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_memory(o.handle, new(C.RustCallStatus))
}

func writeMemory(w *writer, o *Memory) { writeInteger(w, o.clone()) }

func readMemory(r *reader) *Memory { return adoptMemory(readInteger[C.uint64_t](r)) }

type Stream struct{ object }

func adoptStream(handle C.uint64_t) *Stream {
	o := &Stream{object{handle: handle}}
	runtime.AddCleanup(o, func(handle C.uint64_t) { C.uniffi_wccl_go_fn_free_stream(handle, new(C.RustCallStatus)) }, handle)
	return o
}

func (o *Stream) clone() C.uint64_t {
	defer runtime.KeepAlive(o)
	return C.uniffi_wccl_go_fn_clone_stream(o.handle, new(C.RustCallStatus))
}

func writeStream(w *writer, o *Stream) { writeInteger(w, o.clone()) }

func readStream(r *reader) *Stream { return adoptStream(readInteger[C.uint64_t](r)) }
