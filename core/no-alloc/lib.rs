//! A static library around `wccl-core` with no allocator and no `std`. If the crate or any of its
//! dependencies used either, this would not compile. `scripts/prove-no-alloc` builds it.
#![no_std]

#[cfg(plant = "alloc")]
extern crate alloc;
#[cfg(plant = "std")]
extern crate std;

use wccl_core::{arch::Architecture, descriptor::ChannelMask};

#[unsafe(no_mangle)]
extern "C" fn last_channel() -> u32 {
    let wave = Architecture::amd("gfx942").map_or(1, |gpu| gpu.wave);
    ChannelMask::first(wave).without(1).nth(wave - 2)
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    loop {}
}
