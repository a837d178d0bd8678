//! Calls that must progress together.

use crate::{in_threads, ranks};
use std::{
    sync::{Arc, mpsc},
    thread,
    time::Duration,
};
use wccl::{Device, Group, Operator};
use wccl_conformance::random::mix;

/// Some lanes of a warp then skip the last row of lines, and the rest do not.
pub fn short_messages_may_end_in_any_row(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let (own, peer) = (rank.comm.rank() as u32, 1 - rank.comm.rank());
        let (sent, mut received) =
            (rank.buffer((0..1100).map(|at| 2 * at + own)), rank.buffer([0; 1100]));
        meet();
        for count in (1..1100).step_by(37) {
            let mut group = Group::new();
            group.on(&rank.comm, &rank.stream).send(sent.slice(..count), peer)?;
            group.on(&rank.comm, &rank.stream).recv(received.slice_mut(..count), peer)?;
            group.run()?;
            drop(group);
            let wanted = (0..count as u32).map(|at| 2 * at + peer as u32);
            assert!(rank.read(&received).into_iter().take(count).eq(wanted), "{count}");
        }
        meet();
        Ok(())
    });
}

pub fn one_thread_drives_all_ranks(device: &Device) {
    let ranks = ranks(device, 4);
    // The larger count does not fit the FIFOs, so no rank can finish before another starts.
    for count in [5, if wccl_rigs::is_inside() { 300_007 } else { 3_000_017 }] {
        let own = |rank: usize| (0..count).map(move |index| (index % 1021 * (rank + 1)) as u32);
        let mut buffers = Vec::from_iter(
            ranks.iter().zip(0..).map(|(rank, number)| [(); 3].map(|()| rank.buffer(own(number)))),
        );
        let mut group = Group::new();
        for ((rank, [sum, sent, received]), number) in ranks.iter().zip(&mut buffers).zip(0..) {
            group.on(&rank.comm, &rank.stream).send(&*sent, (number + 1) % 4).unwrap();
            group.on(&rank.comm, &rank.stream).all_reduce(sum, Operator::Sum).unwrap();
            group.on(&rank.comm, &rank.stream).recv(received, (number + 3) % 4).unwrap();
        }
        group.run().unwrap();
        for ((rank, [sum, _, received]), number) in ranks.iter().zip(&buffers).zip(0..) {
            assert!(rank.read(sum).into_iter().eq(own(9)), "the sum on rank {number}");
            assert!(rank.read(received).into_iter().eq(own((number + 3) % 4)), "rank {number}");
        }
    }
}

/// Rank 0 makes one group of everything. The others cut theirs in places of their own.
pub fn a_thousand_transfers_are_grouped_differently_on_each_side(device: &Device) {
    const SIZE: usize = 3;
    let lengths = |from: usize| {
        Vec::from_iter((0..1000).map(|number| match mix(from as u64, number) as usize {
            _ if number % 400 == 7 => 300_007,
            random => [0, 1, 13, 64, 700][random % 5],
        }))
    };
    let data = |from: usize| {
        let total = lengths(from).iter().sum::<usize>() as u64;
        (0..total).map(move |index| mix(from as u64, index) as u32)
    };
    in_threads(ranks(device, SIZE), |rank, meet| {
        let me = rank.comm.rank();
        let (to, from) = ((me + 1) % SIZE, (me + SIZE - 1) % SIZE);
        let (input, mut output) = (rank.buffer(data(me)), rank.buffer(data(from).map(|_| 0)));
        meet();
        let (mut group, mut start, mut rest) = (Group::new(), 0, output.slice_mut(..));
        for ((sent, received), number) in lengths(me).into_iter().zip(lengths(from)).zip(0..) {
            let (part, later) = rest.split_at(received);
            group.on(&rank.comm, &rank.stream).recv(part, from)?;
            group.on(&rank.comm, &rank.stream).send(input.slice(start..start + sent), to)?;
            (start, rest) = (start + sent, later);
            if me > 0 && mix(me as u64, number).is_multiple_of([1, 3, 90][me]) {
                group.run()?;
            }
        }
        group.run()?;
        assert!(rank.read(&output).into_iter().eq(data(from)), "rank {me}");
        meet();
        Ok(())
    });
}

#[test]
fn two_threads_may_group_the_same_communicators_in_opposite_orders() {
    let alone = Arc::new([(); 2].map(|()| ranks(&Device::cpu(), 1).remove(0)));
    let (finish, finished) = mpsc::channel();
    for order in [[0, 1], [1, 0]] {
        let (alone, finish) = (alone.clone(), finish.clone());
        thread::spawn(move || {
            let mut group = Group::new();
            for _ in 0..200_000 {
                for rank in order.map(|index| &alone[index]) {
                    group.on(&rank.comm, &rank.stream).barrier().unwrap();
                }
                group.run().unwrap();
            }
            finish.send(()).unwrap();
        });
    }
    (0..2).for_each(|_| finished.recv_timeout(Duration::from_secs(60)).expect("a deadlock"));
}
