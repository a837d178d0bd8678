//! What an executor is given. The kernels see these same structs through a generated header.

mod channels;
mod fifo;
mod status;
mod transfer;
mod work;

pub use channels::*;
pub use fifo::*;
pub use status::*;
pub use transfer::*;
pub use work::*;
