//! Premultiplied sums.

use std::ffi::c_int;

use wccl_boundary::argument::{output, unknown};

use crate::{
    abi::{In, RawOp, RawType, Residence},
    collectives::data_type,
    export::export,
    handle::Handle,
};

const SCALAR_ON_DEVICE: c_int = 0;
const SCALAR_ON_HOST: c_int = 1;

export! {
    fn ncclRedOpCreatePreMulSum(
        op: *mut RawOp, scalar: In, datatype: RawType, residence: Residence, comm: Handle,
    ) {
        let comm = comm.get()?;
        let data_type = data_type(comm.communicator()?, datatype)?;
        let on_device = match residence {
            SCALAR_ON_DEVICE => true,
            SCALAR_ON_HOST => false,
            _ => return Err(unknown("residence", residence)),
        };
        // SAFETY: the caller's pointers.
        unsafe { output("op", op)?.write(comm.operators.create(data_type, scalar, on_device)?) };
        Ok(())
    }

    fn ncclRedOpDestroy(op: RawOp, comm: Handle) {
        comm.get()?.operators.destroy(op)
    }
}
