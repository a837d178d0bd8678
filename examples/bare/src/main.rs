//! Four threads all-reduce and cumsum through `wccl-core` alone, with no `std` and no allocator.
//!
//! `cargo run --release`
#![no_std]
#![no_main]

mod os;

use core::{array, ffi::c_int, ops::ControlFlow};

use wccl_core::{
    Error, Operation, Operator,
    host::Team,
    primitives::{self, Cumsum},
};

const RANKS: usize = 4;
/// The memory that each rank brings.
const BYTES: usize = 512 << 10;
/// The elements that each rank has.
const SHARE: usize = 10_000;

#[unsafe(no_mangle)]
extern "C" fn main() -> c_int {
    let mut memory = [[0; BYTES]; RANKS];
    let team = Team::new(RANKS, BYTES).expect("the memory is enough");
    os::in_threads(memory.each_mut(), |rank, memory| {
        work(&team, rank, memory).unwrap_or_else(|error| panic!("rank {rank}: {error}"));
    });
    os::print(format_args!("{RANKS} ranks all-reduced and cumsummed with no allocator"));
    0
}

fn work<'m>(team: &Team<'m>, number: usize, memory: &'m mut [u8]) -> Result<(), Error> {
    let mut rank = team.join(number, memory, |_| {
        os::yield_now();
        ControlFlow::Continue(())
    })?;

    let mut values: [f32; SHARE] = array::from_fn(|index| (index * (number + 1)) as f32);
    rank.all_reduce(&mut values, Operator::Sum)?;
    assert!(values == array::from_fn(|index| (index * triangle(RANKS)) as f32));

    // The ranks share the row 1, 2, 3 and so on. Each sums its part, then adds the parts before it.
    let nth = |index| number * SHARE + index + 1;
    let mut part: [u32; SHARE] = array::from_fn(|index| nth(index) as u32);
    primitives::cumsum(&mut part, Cumsum::default());
    let mut before = [0];
    rank.call(Operation::ExclusiveScan, &part[SHARE - 1..], &mut before)?;
    part.iter_mut().for_each(|sum| *sum += before[0]);
    assert!(part == array::from_fn(|index| triangle(nth(index)) as u32));
    Ok(())
}

/// The sum of 1 to `last`.
fn triangle(last: usize) -> usize {
    last * (last + 1) / 2
}
