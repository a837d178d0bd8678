//! Sends and receives that use one range, and collectives that are made of transfers.

use crate::{Rank, in_threads, ranks};
use wccl::{Buffer, Call, DataType, Device, ErrorKind, Graph, Group, Operation, Parts, Result};
use wccl_conformance::random::mix;

/// One that takes lines, and one that does not fit the FIFOs.
fn counts() -> [usize; 2] {
    [5, if wccl_rigs::is_inside() { 300_007 } else { 3_000_017 }]
}

/// What part `part` of a rank's buffer starts with.
fn values(rank: usize, part: usize, count: usize) -> impl Iterator<Item = u32> {
    (0..count as u64).map(move |index| mix((1000 * rank + part) as u64, index) as u32)
}

fn parts(rank: &Rank, parts: usize, count: usize) -> Buffer<u32> {
    rank.buffer((0..parts).flat_map(|part| values(rank.comm.rank(), part, count)))
}

fn transfer(
    operation: Operation,
    buffer: &Buffer<u32>,
    start: usize,
    count: usize,
) -> Call<'static> {
    let start = buffer.slice(start..start + count).as_ptr();
    Call::new(operation, DataType::U32, count).input(start.cast()).output(start.cast_mut().cast())
}

fn run_group(calls: &[(&Rank, Call)]) -> Result<()> {
    let mut group = Group::new();
    for (rank, call) in calls {
        // SAFETY: each test keeps its buffers until it has read them.
        unsafe { group.add(&rank.comm, &rank.stream, call) }?;
    }
    group.run()
}

/// Each part arrives in the other's range, so no order of tiles could do without a copy.
pub fn a_group_sends_what_its_receives_overwrite(device: &Device) {
    in_threads(ranks(device, 3), |rank, meet| {
        let me = rank.comm.rank();
        let (next, previous) = ((me + 1) % 3, (me + 2) % 3);
        for count in counts() {
            let buffer = parts(rank, 3, count);
            let call = |operation, part: usize, peer| {
                (rank, transfer(operation, &buffer, part * count, count).peer(peer))
            };
            let shift = || {
                run_group(&[
                    call(Operation::Send, 0, next),
                    call(Operation::Send, 1, next),
                    call(Operation::Recv, 1, previous),
                    call(Operation::Recv, 0, previous),
                    call(Operation::Send, 2, me),
                    call(Operation::Recv, 2, me),
                ])
            };
            let is = |sources: [(usize, usize); 3]| {
                let expected = sources.into_iter().flat_map(|(r, part)| values(r, part, count));
                rank.read(&buffer).into_iter().eq(expected)
            };
            meet();
            shift()?;
            assert!(is([(previous, 1), (previous, 0), (me, 2)]), "{count}");
            if !device.is_cpu() {
                let graph = Graph::capture(&rank.stream, shift)?;
                meet();
                // SAFETY: the buffer is read, and so waited for, before it is dropped.
                unsafe { graph.replay(&rank.stream) }?;
                assert!(is([(next, 0), (next, 1), (me, 2)]), "{count} in a graph");
            }
            meet();
        }
        Ok(())
    });
}

fn all_to_all_in_place(device: &Device, size: usize, operation: Operation, count: usize) {
    let (counts, offsets) = (vec![count; size], Vec::from_iter((0..size).map(|peer| peer * count)));
    in_threads(ranks(device, size), |rank, meet| {
        let (me, buffer) = (rank.comm.rank(), parts(rank, size, count));
        let both = Parts::new(&counts, &offsets);
        meet();
        if me == 1 {
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        // SAFETY: the buffer holds every part, and is read before it is dropped.
        unsafe { rank.queue().call(&transfer(operation, &buffer, 0, count).parts(both, both)) }?;
        assert!(
            rank.read(&buffer).into_iter().eq((0..size).flat_map(|peer| values(peer, me, count)))
        );
        meet();
        Ok(())
    });
}

pub fn all_to_all_v_works_in_place(device: &Device) {
    counts()
        .into_iter()
        .for_each(|count| all_to_all_in_place(device, 3, Operation::AllToAllV, count));
}

#[test]
fn all_to_all_works_in_place_past_16_ranks() {
    all_to_all_in_place(&Device::cpu(), 17, Operation::AllToAll, 200_000);
}

/// Ranks 1 and 2 stand for one process with a communicator towards each neighbour.
pub fn a_range_may_be_sent_on_one_rank_and_received_on_another(device: &Device) {
    let (ranks, count) = (ranks(device, 3), counts()[1]);
    let [outer, inner] = [0, 1].map(|rank| parts(&ranks[rank], 2, count));
    let call = |rank: usize, operation, buffer, start, peer| {
        (&ranks[rank], transfer(operation, buffer, start, count).peer(peer))
    };
    run_group(&[
        call(1, Operation::Recv, &inner, 0, 0),
        call(0, Operation::Send, &outer, 0, 1),
        call(0, Operation::Recv, &outer, count, 2),
        call(2, Operation::Send, &inner, 0, 0),
    ])
    .unwrap();
    let expected = values(0, 0, count).chain(values(1, 0, count));
    assert!(ranks[0].read(&outer).into_iter().eq(expected));
    assert!(ranks[1].read(&inner).into_iter().take(count).eq(values(0, 0, count)));
}

pub fn any_other_overlap_is_refused_unless_allowed(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let (me, buffer) = (rank.comm.rank(), parts(rank, 1, 30));
        let refused = |outcome: Result<()>| {
            let error = outcome.unwrap_err();
            assert!(error.to_string().contains("overlaps"), "{error}");
            assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        };
        let pair = |peer, start, count| {
            let send = transfer(Operation::Send, &buffer, 10, 10);
            [send, transfer(Operation::Recv, &buffer, start, count)].map(|c| (rank, c.peer(peer)))
        };
        meet();
        for (start, count) in [(1, 10), (19, 10), (10, 9), (10, 11), (12, 1), (0, 30)] {
            refused(run_group(&pair(1 - me, start, count)));
        }
        refused(run_group(&pair(me, 11, 10)));
        let (sent, received) = (Parts::new(&[5, 5], &[0, 5]), Parts::new(&[5, 5], &[20, 6]));
        let exchange = transfer(Operation::AllToAllV, &buffer, 0, 30).parts(sent, received);
        refused(run_group(&[(rank, exchange)]));
        assert!(rank.read(&buffer).into_iter().eq(values(me, 0, 30)));

        run_group(&pair(1 - me, 15, 10).map(|(rank, call)| (rank, call.overlapping())))?;
        assert!(rank.read(&buffer)[15..25].iter().copied().eq(values(1 - me, 0, 20).skip(10)));
        meet();
        Ok(())
    });
}

fn a_send_waits_out(device: &Device, size: usize, operation: Operation) {
    let (counts, offsets) = (vec![4; size], Vec::from_iter((0..size).map(|peer| 4 * peer)));
    in_threads(ranks(device, size), |rank, meet| {
        let (me, both) = (rank.comm.rank(), Parts::new(&counts, &offsets));
        let [input, output, mut mail] = [size, size, 1].map(|count| parts(rank, count, 4));
        meet();
        if me == 1 {
            rank.queue().send(&mail, 0)?;
        }
        let call = transfer(operation, &output, 0, 4).input(input.as_ptr().cast());
        // SAFETY: both buffers have a part for each rank, and the stream drains below.
        unsafe { rank.queue().call(&call.parts(both, both)) }?;
        if me == 0 {
            rank.queue().recv(&mut mail, 1)?;
            assert!(rank.read(&mail).into_iter().eq(values(1, 0, 4)));
            assert!(
                rank.read(&output).into_iter().eq((0..size).flat_map(|peer| values(peer, 0, 4)))
            );
        }
        rank.comm.synchronize()?;
        meet();
        Ok(())
    });
}

pub fn a_send_may_be_received_after_all_to_all_v(device: &Device) {
    a_send_waits_out(device, 3, Operation::AllToAllV);
}

#[test]
fn a_send_may_be_received_after_any_collective_past_16_ranks() {
    for operation in [Operation::Gather, Operation::AllToAll, Operation::AllToAllV] {
        a_send_waits_out(&Device::cpu(), 17, operation);
    }
}

#[test]
fn an_exchange_may_not_overlap_a_call_on_another_communicator() {
    let [first, second] = [(); 2].map(|()| ranks(&Device::cpu(), 1).remove(0));
    let (buffer, whole) = (parts(&first, 3, 4), Parts::new(&[4], &[0]));
    let part = |operation, part: usize| transfer(operation, &buffer, 4 * part, 4);
    let exchange = |from: usize, to| {
        part(Operation::AllToAllV, to)
            .input(buffer.slice(4 * from..).as_ptr().cast())
            .parts(whole, whole)
    };
    let into_first = [(&second, part(Operation::Send, 2)), (&second, part(Operation::Recv, 0))];
    for others in [&into_first[..], &[(&second, exchange(2, 0))]] {
        let error = run_group(&[&[(&first, exchange(0, 1))], others].concat()).unwrap_err();
        assert!(error.to_string().contains("overlaps a call on another"), "{error}");
    }
    run_group(&[(&first, exchange(0, 1)), (&second, exchange(0, 2))]).unwrap();
    assert!(first.read(&buffer).into_iter().eq((0..3).flat_map(|_| values(0, 0, 4))));
}
