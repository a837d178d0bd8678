//! What the ranks of these tests do once they have joined.

use wccl::{Buffer, Communicator, Group, Operator, Stream};
use wccl_conformance::random::mix;
use wccl_job::{Process, Rank, device};

/// Either protocol, and several tiles.
pub const COUNTS: [usize; 5] = [1, 7, 1000, 20_011, 150_001];
/// For the stand-in GPU, which is slow.
pub const FEW_COUNTS: [usize; 2] = [3, 20_011];

fn try_join(me: &Rank) -> wccl::Result<(Communicator, Stream)> {
    let device = device();
    Ok((me.join(&device)?, Stream::new(&device)?))
}

pub fn join(me: &Rank) -> (Communicator, Stream) {
    try_join(me).unwrap()
}

/// Their sum depends on the order of adding.
pub fn values(size: usize, rank: usize, seed: usize, count: usize) -> Vec<f32> {
    let value = |index| (mix((seed * size + rank) as u64, index) % 4001) as f32 / 7.0;
    (0..count as u64).map(value).collect()
}

pub fn sum(size: usize, seed: usize, count: usize) -> Vec<f32> {
    let inputs = (0..size).map(|rank| values(size, rank, seed, count));
    inputs.reduce(|sum, next| sum.iter().zip(next).map(|(a, b)| a + b).collect()).unwrap()
}

#[track_caller]
pub fn check(what: &str, stream: &Stream, output: &Buffer<f32>, expected: &[f32]) {
    stream.synchronize().unwrap();
    let output = output.to_vec().unwrap();
    assert_eq!(output.len(), expected.len());
    let wrong = output.iter().zip(expected).position(|(a, b)| a.to_bits() != b.to_bits());
    assert_eq!(wrong, None, "{what} of {} elements", expected.len());
}

/// Runs a collective of each shape, and compares the bits with those worked out here.
pub fn exercise(comm: &Communicator, stream: &Stream, counts: &[usize]) {
    let (rank, size, device) = (comm.rank(), comm.size(), comm.device());
    for &count in counts {
        let of = |rank| values(size, rank, count, count);
        let (part, total) = (count / size, sum(size, count, count));
        let input = Buffer::from_slice(device, &of(rank)).unwrap();
        let mut output = Buffer::zeroed(device, count).unwrap();
        let mut parts = Buffer::zeroed(device, part * size).unwrap();
        let mut one_part = Buffer::zeroed(device, part).unwrap();
        let (ours, all) = (rank * part..(rank + 1) * part, ..part * size);

        comm.on(stream).all_reduce((&input, &mut output), Operator::Sum).unwrap();
        check("all-reduce", stream, &output, &total);
        comm.on(stream).reduce_scatter((input.slice(all), &mut one_part), Operator::Sum).unwrap();
        check("reduce-scatter", stream, &one_part, &total[ours.clone()]);
        comm.on(stream).all_gather((&one_part, &mut parts)).unwrap();
        check("all-gather", stream, &parts, &total[all]);
        comm.on(stream).broadcast((&input, &mut output), size - 1).unwrap();
        check("broadcast", stream, &output, &of(size - 1));

        let (next, previous) = ((rank + 1) % size, (rank + size - 1) % size);
        let mut group = Group::new();
        group.on(comm, stream).send(&input, next).unwrap();
        group.on(comm, stream).recv(&mut output, previous).unwrap();
        group.run().unwrap();
        drop(group);
        check("receive", stream, &output, &of(previous));

        // Past 16 ranks it would connect every pair.
        if size <= 16 {
            comm.on(stream).all_to_all((input.slice(all), &mut parts)).unwrap();
            let expected: Vec<_> =
                (0..size).flat_map(|peer| of(peer)[ours.clone()].to_vec()).collect();
            check("all-to-all", stream, &parts, &expected);
        }
    }
    comm.status().unwrap();
}

/// As in `links - shm tcp`, with a dash for the rank itself.
pub fn say_links(me: &Rank, comm: &Communicator) {
    let links = (0..me.size).map(|peer| comm.transport(peer).map_or("-", |link| link.name()));
    me.say(format_args!("links {}", links.collect::<Vec<_>>().join(" ")));
}

/// A rank's whole life. It says `refused` and why if it cannot join.
pub fn work_out(me: &Rank) {
    match try_join(me) {
        Err(error) => me.say(format_args!("refused {error}")),
        Ok((comm, stream)) => {
            exercise(&comm, &stream, if me.case == "few" { &FEW_COUNTS } else { &COUNTS });
            say_links(me, &comm);
            comm.close().unwrap();
        }
    }
}

/// Waits for all the ranks, of which the first has these links. Returns that rank's log.
#[track_caller]
pub fn finish(mut ranks: Vec<Process>, links: &str) -> String {
    assert_eq!(ranks[0].expect("links"), links);
    let logs: Vec<_> = ranks.iter_mut().map(Process::finish).collect();
    logs[0].clone()
}

#[track_caller]
pub fn all_are_refused(ranks: Vec<Process>, cause: &str) {
    for mut rank in ranks {
        let message = rank.expect("refused");
        assert!(message.contains(cause), "{message}");
        rank.finish();
    }
}
