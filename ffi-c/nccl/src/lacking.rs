//! What NCCL has and wccl does not. Each is exported all the same: a preloaded drop-in that left
//! one out would have the real library called with our handle.

use std::ffi::c_int;

use wccl::{Error, ErrorKind};
use wccl_boundary::argument::null;

use crate::{
    abi::{self, EncryptionConfig},
    export::export,
    export_twice,
    result::{Code, finish},
};

pub(crate) fn lack(feature: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format_args!("wccl does not implement {feature}"))
}

/// Fails a call to `function`, which belongs to a feature that we lack.
pub fn refuse(function: &str, feature: &str) -> Code {
    finish::<()>(function, || Err(lack(feature)))
}

/// Exports functions that only fail. The C calling convention lets them ignore their arguments.
#[macro_export]
#[doc(hidden)]
macro_rules! lacking {
    ($($feature:literal: $($name:ident)*;)*) => {$($(
        $crate::export_twice! {
            fn $name() -> $crate::Code { $crate::refuse(stringify!($name), $feature) }
        }
    )*)*};
}

lacking! {
    "NCCL's device API":
        ncclDevCommCreate ncclDevCommDestroy
        ncclGetLsaDevicePointer ncclGetPeerDevicePointer
        ncclGetMultimemDevicePointer ncclGetLsaMultimemDevicePointer
        ncclGetCftDeviceLeInfo ncclGetMultimemDeviceLeInfo ncclGetPeerDeviceLeInfo
        ncclLsaBarrierCreateRequirement ncclCftBarrierCreateRequirement
        ncclGinBarrierCreateRequirement ncclGinInboxA2ACreateRequirement
        ncclGinOutboxCreateRequirement ncclLLA2ACreateRequirement;
    "one-sided operations":
        ncclPutSignal ncclSignal ncclWaitSignal;
    "NCCL's parameter registry":
        ncclParamBind ncclParamGet ncclParamGetStr ncclParamGetParameter
        ncclParamGetAllParameterKeys ncclParamDumpAll
        ncclParamGetI8 ncclParamGetI16 ncclParamGetI32 ncclParamGetI64
        ncclParamGetU8 ncclParamGetU16 ncclParamGetU32 ncclParamGetU64;
}

export! {
    fn ncclSetEncryption(config: *const EncryptionConfig) {
        if config.is_null() {
            return Err(null("config"));
        }
        // SAFETY: the caller's pointer.
        match unsafe { abi::read("config", config) }?.mode {
            0 => Ok(()),
            _ => Err(lack("encryption")),
        }
    }
}

// It returns a count, so it has no way to fail. Using the count does.
export_twice! { fn ncclLLA2ACalcSlots() -> c_int { 0 } }

// Nothing is cached: each communicator reads the log settings when it joins.
export_twice! { fn ncclResetDebugInit() -> () {} }
export_twice! { fn ncclResetDebugInitInternal() -> () {} }
