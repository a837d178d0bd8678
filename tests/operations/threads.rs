//! CPU ranks that several threads call at once, whatever their floating-point state.

use std::thread;

use wccl::{Communicator, Config, Device, Group, Operator, Stream, Transport};

fn over(transport: Transport, size: usize) -> Vec<Communicator> {
    let mut config = Config::default();
    (config.transport, config.timeout) =
        (Some(transport), Some(std::time::Duration::from_secs(60)));
    Communicator::local(&vec![Device::cpu(); size], &config).unwrap()
}

#[test]
fn a_reader_a_writer_and_a_collective_progress_together() {
    let counts = || (0..60).map(|round| [1, 3000, 700_001][round % 3]).zip(0u32..);
    for transport in [Transport::Shm, Transport::Tcp] {
        let (ranks, stream) = (over(transport, 2), &Stream::new(&Device::cpu()).unwrap());
        thread::scope(|scope| {
            for comm in &ranks {
                let (me, peer) = (comm.rank() as u32, 1 - comm.rank());
                scope.spawn(move || {
                    for (count, round) in counts() {
                        let mut mail = vec![0; count];
                        comm.on(stream).recv(&mut mail[..], peer).unwrap();
                        assert!(mail.iter().all(|&value| value == 2 * round + 1 - me));
                    }
                });
                scope.spawn(move || {
                    // The readers are waiting by now.
                    thread::sleep(std::time::Duration::from_millis(100));
                    for (count, round) in counts() {
                        comm.on(stream).send(&vec![2 * round + me; count][..], peer).unwrap();
                    }
                });
                scope.spawn(move || {
                    for (count, round) in counts() {
                        let mut sum = vec![round + me; count];
                        comm.on(stream).all_reduce(&mut sum[..], Operator::Sum).unwrap();
                        assert!(sum.iter().all(|&value| value == 2 * round + 1));
                    }
                });
            }
        });
    }
}

#[test]
fn a_group_lets_go_of_a_peer_as_soon_as_it_is_done_with_it() {
    let (ranks, stream) = (over(Transport::Shm, 2), &Stream::new(&Device::cpu()).unwrap());
    let (first, second) = (&ranks[0], &ranks[1]);
    thread::scope(|scope| {
        scope.spawn(|| {
            let (mut group, mut answer) = (Group::new(), [0u8]);
            group.on(first, stream).send(&[1u8][..], 1).unwrap();
            group.on(first, stream).recv(&mut answer[..], 1).unwrap();
            group.run().unwrap();
            drop(group);
            assert_eq!(answer, [3]);
        });
        let mut mail = [0u8; 2];
        second.on(stream).recv(&mut mail[..1], 0).unwrap();
        first.on(stream).send(&[2u8][..], 1).unwrap();
        second.on(stream).recv(&mut mail[1..], 0).unwrap();
        assert_eq!(mail, [1, 2]);
        second.on(stream).send(&[3u8][..], 0).unwrap();
    });
}

#[test]
fn finishing_waits_for_other_threads_calls_and_tells_the_peers() {
    let (ranks, stream) = (over(Transport::Tcp, 2), &Stream::new(&Device::cpu()).unwrap());
    let (sent, mut received) = (vec![7u8; 32 << 20], vec![0u8; 32 << 20]);
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut group = Group::new();
            group.on(&ranks[0], stream).barrier().unwrap();
            group.on(&ranks[0], stream).send(&sent[..], 1).unwrap();
            group.run().unwrap();
        });
        ranks[1].on(stream).barrier().unwrap();
        scope.spawn(|| ranks[0].deliver().unwrap());
        thread::sleep(std::time::Duration::from_millis(200));
        ranks[1].on(stream).recv(&mut received[..], 0).unwrap();
    });
    assert!(received == sent);
    let error = ranks[1].on(stream).recv(&mut received[..], 0).unwrap_err();
    assert!(error.to_string().contains("closed its communicator"), "{error}");
}

#[cfg(target_arch = "x86_64")]
mod float_state {
    use std::{arch::asm, hint::black_box};

    use wccl::{Cumsum, Element, F8E4M3, F16, Primitives, Shape};
    use wccl_conformance::random::mix;

    use super::*;

    /// Runs `work` under this MXCSR, and sees that it is left as it was.
    fn under<T>(state: u32, work: impl FnOnce() -> T) -> T {
        let (mut before, mut after) = (0u32, 0u32);
        // SAFETY: the state is put back, and only wccl does arithmetic meanwhile.
        let result = unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut before, in(reg) &state);
            let result = work();
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &raw mut after, in(reg) &before);
            result
        };
        assert_eq!(after, state);
        result
    }

    /// Flushing, each other way of rounding, and traps on all but inexact results.
    const STATES: [u32; 5] = [0x9fc0, 0x3f80, 0x5f80, 0x7f80, 0x1020];
    const STANDARD: u32 = 0x1fbf;

    fn results<T: Element>(state: u32) -> Vec<u64> {
        let (ranks, cpu) = (over(Transport::Shm, 3), Device::cpu());
        let (stream, primitives) = (Stream::new(&cpu).unwrap(), Primitives::new(&cpu).unwrap());
        let tiny_or_any = |seed, index| match mix(seed, index) {
            bits if index % 2 == 0 => T::from_word(bits % 8),
            bits => T::from_word(bits),
        };
        let mut all = Vec::new();
        for operator in [Operator::Sum, Operator::Avg, Operator::Prod, Operator::Max] {
            let mut buffers =
                [0, 1, 2].map(|seed| Vec::from_iter((0..301).map(|i| tiny_or_any(seed, i))));
            let mut group = Group::new();
            for (rank, buffer) in ranks.iter().zip(&mut buffers) {
                group.on(rank, &stream).all_reduce(&mut buffer[..], operator).unwrap();
            }
            under(state, || group.run()).unwrap();
            drop(group);
            all.extend_from_slice(&buffers[0]);
        }
        let input = Vec::from_iter((0..64).map(|index| tiny_or_any(9, 2 * index)));
        let (mut sums, mut total, shape) = (input.clone(), [input[0]], Shape::vector(64));
        under(state, || {
            primitives.cumsum(&stream, Cumsum::default(), shape, &input[..], &mut sums[..])?;
            primitives.reduce(&stream, Operator::Sum, shape, &input[..], &mut total[..])
        })
        .unwrap();
        all.into_iter().chain(sums).chain(total).map(T::to_word).collect()
    }

    #[test]
    fn results_do_not_depend_on_it_and_the_caller_keeps_it() {
        for results in [
            results::<f32>,
            results::<f64>,
            results::<wccl::Bf16>,
            results::<F16>,
            results::<F8E4M3>,
        ] {
            let expected = results(STANDARD);
            STATES.iter().for_each(|&state| assert!(results(state) == expected, "{state:#x}"));
        }
    }

    #[test]
    fn small_floats_convert_alike_in_every_rounding_mode() {
        let convert = |bits| F16::from_f32(f32::from_bits(black_box(bits))).to_f32().to_bits();
        for bits in [0, 0x3300_0000, 0x33c0_0001, 0x3555_5555, 0xb555_5555] {
            let expected = convert(bits);
            STATES.iter().for_each(|&state| assert_eq!(under(state, || convert(bits)), expected));
        }
    }
}
