//! Captured calls.

use crate::{in_threads, ranks};
use wccl::{Device, Graph, Group, Operator, Stream};

/// So many transfers overflow the kernel's arguments, and their list must outlive the group.
pub fn the_first_transfer_ever_is_captured(device: &Device) {
    const TRANSFERS: usize = 300;
    in_threads(ranks(device, 3), |rank, meet| {
        let me = rank.comm.rank();
        let (to, from) = ((me + 1) % 3, (me + 2) % 3);
        let data = |rank: usize, round: usize| {
            (0..TRANSFERS).map(move |it| (it * 9 + rank * 3 + round) as u32)
        };
        let (mut input, mut output) = (rank.buffer([0; TRANSFERS]), rank.buffer([0; TRANSFERS]));
        meet();
        let graph = Graph::capture(&rank.stream, || {
            let (mut group, mut rest) = (Group::new(), output.slice_mut(..));
            for index in 0..TRANSFERS {
                let (part, later) = rest.split_at(1);
                group.on(&rank.comm, &rank.stream).send(input.slice(index..=index), to)?;
                group.on(&rank.comm, &rank.stream).recv(part, from)?;
                rest = later;
            }
            group.run()
        })?;
        assert_eq!(rank.read(&output), [0; TRANSFERS], "capturing ran the calls");
        for round in 0..3 {
            input.slice_mut(..).copy_from(&Vec::from_iter(data(me, round)))?;
            meet();
            // SAFETY: the buffers and the communicator outlive the graph.
            unsafe { graph.replay(&rank.stream) }?;
            assert!(rank.read(&output).into_iter().eq(data(from, round)), "round {round}");
        }
        meet();
        Ok(())
    });
}

/// One rank replays what its peer calls eagerly, on changing streams, with no wait in between.
pub fn replays_mix_with_eager_calls(device: &Device) {
    const COUNT: u64 = 3001;
    in_threads(ranks(device, 2), |rank, meet| {
        let (me, other) = (rank.comm.rank(), Stream::new(device)?);
        let mut buffer = rank.buffer((0..COUNT).map(|value| value + me as u64));
        let mut copy = rank.buffer([0; 7]);
        let mut calls = |stream: &Stream| {
            rank.comm.on(stream).all_reduce(&mut buffer, Operator::Sum)?;
            // Only the root's input holds the first sums, and only this brings them to the copy.
            let input = buffer.slice(if me == 1 { 0..7 } else { 7..14 });
            rank.comm.on(stream).broadcast((input, &mut copy), 1)
        };
        meet();
        let graphs = [
            Graph::capture(&rank.stream, || calls(&rank.stream))?,
            Graph::capture(&other, || calls(&other))?,
        ];
        meet();
        for turn in 0..40 {
            let choice = wccl_conformance::random::mix(me as u64, turn) as usize;
            let stream = [&rank.stream, &other][choice / 3 % 2];
            match graphs.get(choice % 3) {
                // SAFETY: the buffer and the communicator outlive the graph.
                Some(graph) => unsafe { graph.replay(stream) }?,
                None => calls(stream)?,
            }
        }
        rank.comm.synchronize()?;
        let sums = (0..COUNT).map(|value| (2 * value + 1) << 39);
        assert!(buffer.to_vec()?.into_iter().eq(sums.clone()));
        assert!(copy.to_vec()?.into_iter().eq(sums.take(7)));
        meet();
        Ok(())
    });
}

/// The send has fewer channels than the receive, so some workers that failed in the first call have
/// no job in the second.
pub fn a_replay_after_a_failure_fills_its_outputs_with_ones(device: &Device) {
    const COUNT: usize = 2048;
    let ranks = ranks(device, 2);
    let (rank, input) = (&ranks[0], ranks[0].buffer([0_u32; 8]));
    let [mut total, mut received] = [(); 2].map(|()| rank.buffer([0_u32; COUNT]));
    let graph = Graph::capture(&rank.stream, || {
        rank.queue().all_reduce(&mut total, Operator::Sum)?;
        let mut group = Group::new();
        group.on(&rank.comm, &rank.stream).send(&input, 1)?;
        group.on(&rank.comm, &rank.stream).recv(&mut received, 1)?;
        group.run()
    });
    let graph = graph.unwrap();
    rank.comm.abort();
    // SAFETY: the buffers and the communicator outlive the graph.
    unsafe { graph.replay(&rank.stream) }.and(rank.stream.synchronize()).unwrap();
    for output in [total, received] {
        assert_eq!(output.to_vec().unwrap().iter().position(|&value| value != u32::MAX), None);
    }
}
