//! The allocator, registered buffers and windows.

use std::ffi::c_int;

use wccl::{Buffer, Config, Device, Result};
use wccl_boundary::{Owners, argument::output};

use crate::{
    abi::{Out, Window},
    export::export,
    handle::{Handle, Registered},
};

static ALLOCATIONS: Owners<Buffer<u8>> = Owners::new();

export! {
    fn ncclMemAlloc(ptr: *mut Out, size: usize) {
        // SAFETY: the caller's pointer.
        let out = unsafe { output("ptr", ptr) }?.write(std::ptr::null_mut());
        if size > 0 {
            let device = Device::current(Config::default().resolved()?.backend)?;
            let buffer = Buffer::<u8>::shareable(&device, size)?;
            *out = ALLOCATIONS.keep(buffer.as_ptr().cast(), buffer);
        }
        Ok(())
    }

    fn ncclMemFree(ptr: Out) {
        ALLOCATIONS.release("ptr", ptr)
    }

    fn ncclCommRegister(comm: Handle, buff: Out, size: usize, handle: *mut Out) {
        // SAFETY: the caller's pointers.
        unsafe { output("handle", handle)?.write(register(comm, buff, size)?) };
        Ok(())
    }

    fn ncclCommDeregister(comm: Handle, handle: Out) {
        comm.get()?.registered.release("handle", handle)
    }

    /// The flags describe what NCCL's device API may do with a window.
    fn ncclCommWindowRegister(comm: Handle, buff: Out, size: usize, win: *mut Window, _flags: c_int) {
        // SAFETY: the caller's pointers.
        unsafe { output("win", win)?.write(register(comm, buff, size)?) };
        Ok(())
    }

    fn ncclCommWindowDeregister(comm: Handle, win: Window) {
        comm.get()?.registered.release("win", win)
    }

    fn ncclWinGetUserPtr(comm: Handle, win: Window, outUserPtr: *mut Out) {
        let address = comm.get()?.registered.read("win", win, |window| window.address)?;
        // SAFETY: the caller's pointer.
        unsafe { output("outUserPtr", outUserPtr) }?.write(address as Out);
        Ok(())
    }
}

unsafe fn register(comm: Handle, address: Out, bytes: usize) -> Result<Out> {
    let comm = comm.get()?;
    if address.is_null() || bytes == 0 {
        return Ok(std::ptr::null_mut());
    }
    // SAFETY: the caller keeps the memory until it deregisters it.
    let _registration = unsafe { comm.communicator()?.register_raw(address, bytes) }?;
    let registered = Box::new(Registered { address: address as usize, _registration });
    Ok(comm.registered.keep(&raw const *registered as Out, registered))
}
