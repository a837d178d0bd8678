//! Checks at compile time that our HIP declarations are hip-sys's. Nothing here is linked.
//!
//! hip-sys describes HIP 5.4, so it lacks `hipGetDevicePropertiesR0600`, `hipExtModuleLaunchKernel`,
//! the wall clock rate and the uncached flag, and has 0 for the IPC flag that is 1 since ROCm 6.

use super::{abi::*, hip, hip_graph::KernelNode, table::Declared};
use hip_sys::hiprt;
use hiprt::{hipDeviceAttribute_t as HipAttribute, hipError_t as HipError};
use std::ffi::c_void;

impl<T: Declared> Declared for *mut T {
    type As = *mut T::As;
}

impl<T: Declared> Declared for *const T {
    type As = *const T::As;
}

macro_rules! declared {
    ($($ours:ty => $theirs:ty,)*) => {$(
        impl Declared for $ours {
            type As = $theirs;
        }
        const _: () = assert!(size_of::<$ours>() == size_of::<$theirs>());
        const _: () = assert!(align_of::<$ours>() == align_of::<$theirs>());
    )*};
}

declared! {
    c_void => c_void,
    i8 => i8,
    u8 => u8,
    i32 => i32,
    u32 => u32,
    u64 => u64,
    usize => usize,
    Destructor => hiprt::hipHostFn_t,
    RawStream => hiprt::hipStream_t,
    RawEvent => hiprt::hipEvent_t,
    RawGraph => hiprt::hipGraph_t,
    RawGraphExec => hiprt::hipGraphExec_t,
    RawNode => hiprt::hipGraphNode_t,
    RawModule => hiprt::hipModule_t,
    RawFunction => hiprt::hipFunction_t,
    RawUserObject => hiprt::hipUserObject_t,
    Attribute => HipAttribute,
    CaptureMode => hiprt::hipStreamCaptureMode,
    CaptureStatus => hiprt::hipStreamCaptureStatus,
    CopyKind => hiprt::hipMemcpyKind,
    PointerAttribute => hiprt::hipPointer_attribute,
    IpcHandle => hiprt::hipIpcMemHandle_t,
    KernelNode => hiprt::hipKernelNodeParams,
    Uuid => hiprt::hipUUID,
}

macro_rules! same_values {
    ($($ours:expr => $theirs:expr,)*) => {$(const _: () = assert!($ours as i64 == $theirs as i64);)*};
}

same_values! {
    SUCCESS => HipError::hipSuccess,
    OUT_OF_MEMORY => HipError::hipErrorOutOfMemory,
    NO_DEVICE => HipError::hipErrorNoDevice,
    NOT_READY => HipError::hipErrorNotReady,
    PEER_ACCESS_ALREADY_ENABLED => HipError::hipErrorPeerAccessAlreadyEnabled,
    STREAM_NON_BLOCKING => hiprt::hipStreamNonBlocking,
    EVENT_DISABLE_TIMING => hiprt::hipEventDisableTiming,
    HOST_PORTABLE_MAPPED => hiprt::hipHostMallocPortable | hiprt::hipHostMallocMapped,
    HOST_PORTABLE_MAPPED => hiprt::hipHostRegisterPortable | hiprt::hipHostRegisterMapped,
    ADD_CAPTURE_DEPENDENCIES =>
        hiprt::hipStreamUpdateCaptureDependenciesFlags::hipStreamAddCaptureDependencies,
    SET_CAPTURE_DEPENDENCIES =>
        hiprt::hipStreamUpdateCaptureDependenciesFlags::hipStreamSetCaptureDependencies,
    USER_OBJECT_NO_DESTRUCTOR_SYNC => hiprt::hipUserObjectFlags::hipUserObjectNoDestructorSync,
    USER_OBJECT_MOVE => hiprt::hipUserObjectRetainFlags::hipGraphUserObjectMove,
    CAPTURE_THREAD_LOCAL.0 => hiprt::hipStreamCaptureMode::hipStreamCaptureModeThreadLocal,
    CAPTURE_RELAXED.0 => hiprt::hipStreamCaptureMode::hipStreamCaptureModeRelaxed,
    NOT_CAPTURING.0 => hiprt::hipStreamCaptureStatus::hipStreamCaptureStatusNone,
    CAPTURING.0 => hiprt::hipStreamCaptureStatus::hipStreamCaptureStatusActive,
    POINTER_BUFFER_ID.0 => hiprt::hipPointer_attribute::HIP_POINTER_ATTRIBUTE_BUFFER_ID,
    POINTER_DEVICE.0 => hiprt::hipPointer_attribute::HIP_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
    hip::COPY_BY_ADDRESS.0 => hiprt::hipMemcpyKind::hipMemcpyDefault,
    hip::HOST_COHERENT => hiprt::hipHostMallocCoherent,
    hip::FINE_GRAINED => hiprt::hipDeviceMallocFinegrained,
    hip::FINE_GRAIN_SUPPORT.0 => HipAttribute::hipDeviceAttributeFineGrainSupport,
    hip::CONSTANTS.wave_width.0 => HipAttribute::hipDeviceAttributeWarpSize,
    hip::CONSTANTS.compute_units.0 => HipAttribute::hipDeviceAttributeMultiprocessorCount,
    hip::CONSTANTS.integrated.0 => HipAttribute::hipDeviceAttributeIntegrated,
    hip::CONSTANTS.host_atomics.0 => HipAttribute::hipDeviceAttributeHostNativeAtomicSupported,
}
