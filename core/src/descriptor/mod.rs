//! What an executor is given. The kernels see these same structs through a generated header.

mod channels;
mod fifo;
mod norm;
mod packing;
mod primitives;
mod routing;
mod status;
mod step;
mod task;
mod transfer;
mod work;

pub use channels::*;
pub use fifo::*;
pub use norm::*;
pub use packing::*;
pub use primitives::*;
pub use routing::*;
pub use status::*;
pub use step::*;
pub use task::*;
pub use transfer::*;
pub use work::*;
