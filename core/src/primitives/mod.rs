//! Reduce and cumsum across a wave, a block and a tile: the twins of `<wccl/device.h>`.
//!
//! A slice stands for the values of a team's lanes or threads. At the same wave width and block
//! size these combine values in the same order as the device does, so floats get the same bits.
//! A block that is not a whole number of wavefronts does not compile.
//!
//! A [`Matrix`] of any size passes through those, and [`reduce`] and [`cumsum`] take a slice.
//! A [`LaneMap`] says which lane holds what in a wave's matrix product.

mod block;
mod cascade;
mod fragment;
mod matrix;
mod row;
mod tile;
mod wave;

pub use block::{BlockReduce, BlockScan};
pub use cascade::start_of;
pub use fragment::{Cell, LaneMap, Operand};
pub use matrix::{Cumsum, Matrix, Storage};
pub use row::{cumsum, reduce};
pub use tile::{Axis, Direction, Tile};
pub use wave::Wave;
