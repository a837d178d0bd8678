//! The functions that the CUDA driver API and HIP both have, with the same ABI.

use super::{abi::*, table::function_table};
use std::ffi::{c_char, c_int, c_void};

function_table!(Api {
    init: cuda cuInit hip hipInit(u32);
    version: cuda cuDriverGetVersion hip hipRuntimeGetVersion(*mut c_int);
    device_count: cuda cuDeviceGetCount hip hipGetDeviceCount(*mut c_int);
    device: cuda cuDeviceGet hip hipDeviceGet(*mut c_int, c_int);
    attribute: cuda cuDeviceGetAttribute hip hipDeviceGetAttribute(*mut c_int, Attribute, c_int);
    name: cuda cuDeviceGetName hip hipDeviceGetName(*mut c_char, c_int, c_int);
    bus_id: cuda cuDeviceGetPCIBusId hip hipDeviceGetPCIBusId(*mut c_char, c_int, c_int);
    uuid: cuda cuDeviceGetUuid_v2 hip hipDeviceGetUuid(*mut Uuid, c_int);
    can_access_peer: cuda cuDeviceCanAccessPeer hip hipDeviceCanAccessPeer(*mut c_int, c_int, c_int);

    allocate: cuda cuMemAlloc_v2 hip hipMalloc(*mut *mut c_void, usize);
    free: cuda cuMemFree_v2 hip hipFree(*mut c_void);
    allocate_host: cuda cuMemHostAlloc hip hipHostMalloc(*mut *mut c_void, usize, u32);
    free_host: cuda cuMemFreeHost hip hipHostFree(*mut c_void);
    register_host: cuda cuMemHostRegister_v2 hip hipHostRegister(*mut c_void, usize, u32);
    unregister_host: cuda cuMemHostUnregister hip hipHostUnregister(*mut c_void);
    host_address: cuda cuMemHostGetDevicePointer_v2 hip hipHostGetDevicePointer
        (*mut *mut c_void, *mut c_void, u32);
    fill: cuda cuMemsetD8Async hip hipMemsetD8Async(*mut c_void, u8, usize, RawStream);
    memory_info: cuda cuMemGetInfo_v2 hip hipMemGetInfo(*mut usize, *mut usize);
    address_range: cuda cuMemGetAddressRange_v2 hip hipMemGetAddressRange
        (*mut *mut c_void, *mut usize, *mut c_void);
    pointer_attribute: cuda cuPointerGetAttribute hip hipPointerGetAttribute
        (*mut c_void, PointerAttribute, *mut c_void);
    export: cuda cuIpcGetMemHandle hip hipIpcGetMemHandle(*mut IpcHandle, *mut c_void);
    import: cuda cuIpcOpenMemHandle_v2 hip hipIpcOpenMemHandle(*mut *mut c_void, IpcHandle, u32);
    close_import: cuda cuIpcCloseMemHandle hip hipIpcCloseMemHandle(*mut c_void);

    create_stream: cuda cuStreamCreateWithPriority hip hipStreamCreateWithPriority
        (*mut RawStream, u32, c_int);
    destroy_stream: cuda cuStreamDestroy_v2 hip hipStreamDestroy(RawStream);
    synchronize_stream: cuda cuStreamSynchronize hip hipStreamSynchronize(RawStream);
    query_stream: cuda cuStreamQuery hip hipStreamQuery(RawStream);
    wait_event: cuda cuStreamWaitEvent hip hipStreamWaitEvent(RawStream, RawEvent, u32);

    create_event: cuda cuEventCreate hip hipEventCreateWithFlags(*mut RawEvent, u32);
    destroy_event: cuda cuEventDestroy_v2 hip hipEventDestroy(RawEvent);
    record_event: cuda cuEventRecord hip hipEventRecord(RawEvent, RawStream);
    query_event: cuda cuEventQuery hip hipEventQuery(RawEvent);
    synchronize_event: cuda cuEventSynchronize hip hipEventSynchronize(RawEvent);

    begin_capture: cuda cuStreamBeginCapture_v2 hip hipStreamBeginCapture(RawStream, CaptureMode);
    end_capture: cuda cuStreamEndCapture hip hipStreamEndCapture(RawStream, *mut RawGraph);
    capture_info: cuda cuStreamGetCaptureInfo_v2 hip hipStreamGetCaptureInfo_v2
        (RawStream, *mut CaptureStatus, *mut u64, *mut RawGraph, *mut *const RawNode, *mut usize);
    update_capture: cuda cuStreamUpdateCaptureDependencies hip hipStreamUpdateCaptureDependencies
        (RawStream, *mut RawNode, usize, u32);
    exchange_capture_mode: cuda cuThreadExchangeStreamCaptureMode
        hip hipThreadExchangeStreamCaptureMode(*mut CaptureMode);
    add_record_node: cuda cuGraphAddEventRecordNode hip hipGraphAddEventRecordNode
        (*mut RawNode, RawGraph, *const RawNode, usize, RawEvent);
    add_edges: cuda cuGraphAddDependencies hip hipGraphAddDependencies
        (RawGraph, *const RawNode, *const RawNode, usize);
    remove_edges: cuda cuGraphRemoveDependencies hip hipGraphRemoveDependencies
        (RawGraph, *const RawNode, *const RawNode, usize);
    instantiate: cuda cuGraphInstantiateWithFlags hip hipGraphInstantiateWithFlags
        (*mut RawGraphExec, RawGraph, u64);
    upload_graph: cuda cuGraphUpload hip hipGraphUpload(RawGraphExec, RawStream);
    launch_graph: cuda cuGraphLaunch hip hipGraphLaunch(RawGraphExec, RawStream);
    destroy_graph: cuda cuGraphDestroy hip hipGraphDestroy(RawGraph);
    destroy_graph_exec: cuda cuGraphExecDestroy hip hipGraphExecDestroy(RawGraphExec);
    create_user_object: cuda cuUserObjectCreate hip hipUserObjectCreate
        (*mut RawUserObject, *mut c_void, Destructor, u32, u32);
    retain_user_object: cuda cuGraphRetainUserObject hip hipGraphRetainUserObject
        (RawGraph, RawUserObject, u32, u32);

    load_module: cuda cuModuleLoadData hip hipModuleLoadData(*mut RawModule, *const c_void);
    function: cuda cuModuleGetFunction hip hipModuleGetFunction
        (*mut RawFunction, RawModule, *const c_char);
    occupancy: cuda cuOccupancyMaxActiveBlocksPerMultiprocessor
        hip hipModuleOccupancyMaxActiveBlocksPerMultiprocessor(*mut c_int, RawFunction, c_int, usize);
    launch: cuda cuLaunchKernel hip hipModuleLaunchKernel
        (RawFunction, u32, u32, u32, u32, u32, u32, u32, RawStream, *mut *mut c_void, *mut *mut c_void);
});
