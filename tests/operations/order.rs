//! When calls run.

use crate::{in_threads, ranks, ranks_with};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};
use wccl::{Algorithm, Config, Device, Graph, Operator, Stream};

const PAUSE: Duration = Duration::from_millis(30);

pub fn a_barrier_holds_everyone_for_the_last_rank(device: &Device) {
    let arrived = AtomicUsize::new(0);
    in_threads(ranks(device, 4), |rank, _| {
        for late in 0..4 {
            if rank.comm.rank() == late {
                sleep(PAUSE);
            }
            arrived.fetch_add(1, SeqCst);
            rank.queue().barrier()?;
            rank.stream.synchronize()?;
            assert!(arrived.load(SeqCst) >= 4 * (late + 1), "rank {late} had not arrived");
        }
        rank.comm.status()
    });
}

/// The root waits for nobody, so only credits keep it from overwriting what is still unread.
pub fn a_root_runs_ten_thousand_broadcasts_ahead(device: &Device) {
    const CALLS: u32 = 10_000;
    in_threads(ranks(device, 2), |rank, meet| {
        let is_root = rank.comm.rank() == 0;
        let mut buffer = rank.buffer((0..3 * CALLS).map(|value| if is_root { value } else { !0 }));
        meet();
        for call in 0..CALLS as usize {
            if !is_root && call % 4000 == 0 {
                sleep(3 * PAUSE);
            }
            rank.queue().broadcast(buffer.slice_mut(3 * call..3 * call + 3), 0)?;
        }
        assert!(rank.read(&buffer).into_iter().eq(0..3 * CALLS));
        meet();
        Ok(())
    });
}

/// Under CUDA, streams that get their hardware queues at the same moment may get the same one.
pub fn ranks_may_start_on_new_streams_all_at_once(device: &Device) {
    in_threads(ranks(device, 8), |rank, meet| {
        let (input, mut output) = (rank.buffer([1u32]), rank.buffer([0]));
        let mut call =
            |stream: &Stream| rank.comm.on(stream).all_reduce((&input, &mut output), Operator::Sum);
        let graph = Graph::capture(&rank.stream, || call(&rank.stream))?;
        for round in 0..4000 {
            let stream = Stream::new(device)?;
            meet();
            for _ in 0..8 {
                // SAFETY: the buffers and the communicator outlive the replay.
                if round % 2 == 0 { call(&stream) } else { unsafe { graph.replay(&stream) } }?;
            }
            rank.comm.synchronize()?;
            meet();
        }
        assert_eq!(rank.read(&output), [8]);
        meet();
        Ok(())
    });
}

/// A peer may come just as a kernel gives up its quick attempt, and read what that has sent.
pub fn short_sums_finish_however_late_a_peer_comes(device: &Device) {
    const CALLS: usize = 1500;
    in_threads(ranks(device, 2), |rank, meet| {
        let mut buffer = rank.buffer((0..256 * CALLS).map(|value| value as f32));
        meet();
        for call in 0..CALLS {
            // In turn each rank comes from 0 to 4 ms late, in steps of a few percent.
            if call / 500 == rank.comm.rank() {
                rank.stream.synchronize()?;
                let late = Duration::from_nanos(200).mul_f64(1.02_f64.powi(call as i32 % 500));
                let start = Instant::now();
                while start.elapsed() < late {}
            }
            rank.queue()
                .all_reduce(buffer.slice_mut(256 * call..256 * (call + 1)), Operator::Sum)?;
        }
        assert!(
            rank.read(&buffer).into_iter().eq((0..256 * CALLS).map(|value| 2.0 * value as f32))
        );
        meet();
        Ok(())
    });
}

/// The early rank gives up any quick attempt and the late one does not. Both must take as many steps.
pub fn short_calls_of_every_algorithm_survive_a_late_peer(device: &Device) {
    for &algorithm in Algorithm::ALL {
        let mut config = Config::default();
        config.algorithm = Some(algorithm);
        in_threads(ranks_with(device, 2, config), |rank, meet| {
            let mut buffer = rank.buffer([1.0_f32; 64]);
            let be_late = || sleep(3 * PAUSE * rank.comm.rank() as u32);
            meet();
            be_late();
            rank.queue().barrier()?;
            be_late();
            rank.queue().all_reduce(&mut buffer, Operator::Sum)?;
            assert_eq!(rank.read(&buffer), [2.0; 64], "{algorithm:?}");
            meet();
            Ok(())
        });
    }
}

/// The early ranks give up the quick attempt in place, and the late one does not.
pub fn registered_sums_are_right_however_late_a_peer_comes(device: &Device) {
    const COUNT: usize = 70_004;
    let mut config = Config::default();
    config.unroll = Some(2);
    in_threads(ranks_with(device, 4, config), |rank, meet| {
        let values = |factor: usize| Vec::from_iter((0..COUNT).map(|at| (factor * at) as f32));
        let mut buffer = wccl::Buffer::<f32>::shareable(device, COUNT)?;
        let _registered = rank.comm.register(&buffer)?;
        for call in 0..8 {
            buffer.slice_mut(..).copy_from(&values(rank.comm.rank() + 1))?;
            meet();
            if rank.comm.rank() == 0 {
                sleep(PAUSE * call * call / 12);
            }
            rank.queue().all_reduce(&mut buffer, Operator::Sum)?;
            assert!(rank.read(&buffer) == values(10), "call {call}");
        }
        meet();
        Ok(())
    });
}

pub fn calls_are_asynchronous_and_in_stream_order(device: &Device) {
    let ranks = ranks(device, 2);
    let mut buffers =
        [0, 1].map(|rank| [rank as i32 + 1, 0, 0].map(|it| ranks[rank].buffer([it; 99])));
    for (rank, [source, middle, result]) in ranks.iter().zip(&mut buffers) {
        rank.stream.copy(&*source, &mut *middle).unwrap();
        rank.queue().all_reduce(&mut *middle, Operator::Sum).unwrap();
        rank.stream.copy(&*middle, result).unwrap();
        if rank.comm.rank() == 0 {
            sleep(PAUSE);
            assert!(!rank.stream.is_idle().unwrap(), "the call ended before its peer's began");
        }
    }
    for (rank, [_, _, result]) in ranks.iter().zip(&buffers) {
        assert_eq!(rank.read(result), [3; 99]);
    }
}

/// Each call needs the result of the one before, and the user orders no streams.
pub fn calls_on_several_streams_run_as_issued(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let streams = [Stream::new(device)?, Stream::new(device)?, Stream::new(device)?];
        let mut buffer = rank.buffer(0..5003_u64);
        meet();
        for call in 0..40 {
            if rank.comm.rank() == 1 && call == 0 {
                sleep(PAUSE);
            }
            let stream = &streams[call * (1 + rank.comm.rank()) % 3];
            rank.comm.on(stream).all_reduce(&mut buffer, Operator::Sum)?;
        }
        rank.comm.synchronize()?;
        assert!(buffer.to_vec()?.into_iter().eq((0..5003).map(|value| value << 40)));
        meet();
        Ok(())
    });
}

/// Freeing waits for the device's kernels, and the peer's would wait for the rank that frees.
pub fn a_rank_frees_memory_while_its_peer_launches(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        for round in 0..4 {
            if rank.comm.rank() == 0 {
                let mut buffers = Vec::from_iter((0..200).map(|_| rank.buffer([0u8; 1 << 16])));
                // Dropped under a collective, these wait to be freed along with the last one.
                rank.queue().barrier()?;
                buffers.truncate(1);
                meet();
                rank.comm.synchronize()?;
                meet();
                drop(buffers);
            } else {
                meet();
                rank.queue().barrier()?;
                rank.comm.synchronize()?;
                meet();
                sleep(Duration::from_micros(100 * round));
            }
            rank.queue().barrier()?;
            rank.comm.synchronize()?;
        }
        Ok(())
    });
}
