//! Compressed sums: what the matrix leaves out.

use std::{sync::Mutex, time::Duration};

use wccl::DataType::{Bf16, F16, F32, I32};
use wccl::Operation::{self, *};
use wccl::{
    Call, Communicator, Compression, Config, DataType, Device, Graph, Norm, Operator, Result,
    Transport, UniqueId,
};
use wccl_conformance::oracle::{Bound, Format};
use wccl_conformance::{matrix::Values, random::mix};

use crate::{Rank, hosts::on_hosts_with, in_threads, ranks_with};

#[derive(Clone, Copy, Debug)]
struct Case {
    operation: Operation,
    data_type: DataType,
    count: usize,
    /// In elements.
    skew: usize,
}

const CASES: [Case; 4] = [
    Case { operation: AllReduce, data_type: Bf16, count: 70_001, skew: 0 },
    Case { operation: AllReduce, data_type: F32, count: 16_384, skew: 1 },
    Case { operation: AllReduceBias, data_type: F16, count: 33_333, skew: 0 },
    Case { operation: ReduceScatter, data_type: F32, count: 8209, skew: 0 },
];

fn config(compression: Compression) -> Config {
    let mut config = Config::default();
    (config.compress, config.timeout) = (Some(compression), Some(Duration::from_secs(120)));
    config
}

impl Case {
    fn format(self) -> Format {
        Format::of(self.data_type).unwrap()
    }

    /// Blocks take turns at being ordinary, tiny, huge, sparse and special. The bias is buffer 999.
    fn code(self, buffer: usize, index: usize) -> u64 {
        let (format, key) = (self.format(), mix(buffer as u64, index as u64));
        let draw = |values: Values| values.draw(self.data_type, Operator::Sum, key);
        let (least, largest) = (format.decode(1), format.decode(format.largest()));
        let scaled = |by: f64| format.encode(format.decode(draw(Values::Random)) * by);
        match index % self.count / Bound::BLOCK % 7 {
            0 => scaled(least * 3.0),
            1 => scaled(least * 4096.0),
            2 => scaled(largest / 64.0),
            3 if !index.is_multiple_of(5) => 0,
            4 => draw(Values::Special),
            _ => draw(Values::Random),
        }
    }

    /// The rank's output, with one code for all that is NaN.
    fn run(self, rank: &Rank, meet: &dyn Fn()) -> Result<Vec<u64>> {
        let (size, me, ranks) = (self.data_type.size(), rank.comm.rank(), rank.comm.size());
        let buffer = |buffer: usize, count: usize| {
            let codes = (0..self.skew).chain(0..count).map(|index| self.code(buffer, index));
            rank.buffer(codes.flat_map(|code| code.to_le_bytes().into_iter().take(size)))
        };
        let inputs = self.count * if self.operation == ReduceScatter { ranks } else { 1 };
        let buffers = [buffer(me, inputs), buffer(999, self.count), buffer(0, self.count + 1)];
        let [input, bias, output] =
            buffers.each_ref().map(|it| it.as_ptr().wrapping_add(self.skew * size).cast());
        let call = Call::new(self.operation, self.data_type, self.count).input(input).bias(bias);
        meet();
        // SAFETY: the buffers are as long as the call needs, and outlive it.
        unsafe { rank.queue().call(&call.output(output)) }?;
        let bytes = rank.read(&buffers[2]);
        meet();
        let code = |bytes: &[u8]| bytes.iter().rev().fold(0, |code, &it| code << 8 | u64::from(it));
        let mut codes = Vec::from_iter(bytes.chunks(size).skip(self.skew).map(code));
        assert_eq!(codes.pop(), Some(self.code(0, self.count)), "{self:?} wrote past its output");
        let nan = self.format().encode(f64::NAN);
        Ok(codes
            .into_iter()
            .map(|it| if self.format().decode(it).is_nan() { nan } else { it })
            .collect())
    }

    fn judge(self, bound: Bound, rank: usize, ranks: usize, found: &[u64]) {
        let first = if self.operation == ReduceScatter { rank * self.count } else { 0 };
        for (start, found) in (0..).step_by(Bound::BLOCK).zip(found.chunks(Bound::BLOCK)) {
            let block = |buffer, first: usize| {
                Vec::from_iter((0..found.len()).map(|at| self.code(buffer, first + start + at)))
            };
            let inputs = Vec::from_iter((0..ranks).map(|from| block(from, first)));
            let bias = (self.operation == AllReduceBias).then(|| block(999, 0));
            let judged = bound.judge(&inputs, bias.as_deref(), found);
            assert_eq!(judged, Ok(()), "the block at {start} of {self:?}");
        }
    }
}

/// Each rank's output of each case.
fn outputs(ranks: Vec<Rank>) -> Vec<Vec<Vec<u64>>> {
    let all = Mutex::new(vec![Vec::new(); ranks.len()]);
    in_threads(ranks, |rank, meet| {
        let outputs = CASES.iter().map(|case| case.run(rank, meet)).collect::<Result<_>>()?;
        all.lock().unwrap()[rank.comm.rank()] = outputs;
        Ok(())
    });
    all.into_inner().unwrap()
}

/// Some ranks are on the device, and then none is.
pub fn compressed_sums_keep_their_bound_and_their_bits_on_every_backend(device: &Device) {
    use Compression::*;
    // With how often a sum is compressed.
    let layouts = [
        (&[1, 1][..], &[1][..], Int8, "auto", 0),
        (&[1, 1], &[0], Int4, "auto", 0),
        (&[1, 1, 1], &[0, 2], Int4, "auto", 1),
        (&[1, 1, 1], &[1], Int8, "oneshot", 0),
        (&[1, 1, 1, 1], &[1, 2], Int8, "ring", 3),
        (&[2, 3, 2], &[0, 2, 3, 6], Int4, "auto", 3),
        (&[9, 9], &[0, 17], Int8, "auto", 2),
    ];
    for (hosts, on_device, compression, algorithm, times) in layouts {
        let mut config = config(compression);
        config.set("algo", algorithm).unwrap();
        let found = outputs(on_hosts_with(device, hosts, on_device, &config));
        assert!(found == outputs(on_hosts_with(device, hosts, &[], &config)), "{hosts:?}");
        for (index, case) in CASES.iter().enumerate() {
            let bound = Bound::new(compression, case.format(), times).unwrap();
            for (rank, outputs) in found.iter().enumerate() {
                if rank == 0 || case.operation == ReduceScatter {
                    case.judge(bound, rank, found.len(), &outputs[index]);
                } else {
                    assert!(outputs[index] == found[0][index], "{hosts:?} {case:?} on {rank}");
                }
            }
        }
    }
}

/// Whether a sum of large and small values in turns loses the small ones.
fn is_compressed(rank: &Rank, meet: &dyn Fn(), call: Call, count: usize) -> Result<bool> {
    let input = rank.buffer((0..2 * count).map(|index| [7.0_f32, 0.25][index % 2]));
    let output = rank.buffer(vec![0.0_f32; count]);
    meet();
    // SAFETY: the buffers are as long as the call needs, and outlive it.
    unsafe {
        rank.queue().call(&call.input(input.as_ptr().cast()).output(output.as_ptr().cast()))
    }?;
    let is_lost = rank.read(&output)[1] == 0.0;
    meet();
    Ok(is_lost)
}

pub fn only_long_sums_of_floats_on_slow_links_are_compressed(device: &Device) {
    for link in [None, Some(Transport::Shm), Some(Transport::Tcp)] {
        let is_slow = link == Some(Transport::Tcp) || link.is_some() && !device.is_cpu();
        let least = if link == Some(Transport::Tcp) { 16 << 10 } else { 128 << 10 };
        let mut config = config(Compression::Int4);
        config.transport = link;
        in_threads(ranks_with(device, 2, config), |rank, meet| {
            for (operation, data_type, operator, count, applies) in [
                (AllReduce, F32, Operator::Sum, least, true),
                (AllReduce, F32, Operator::Sum, least - 1, false),
                (ReduceScatter, F32, Operator::Sum, least / 2, true),
                (ReduceScatter, F32, Operator::Sum, least / 2 - 2, false),
                (AllReduce, F32, Operator::Max, least, false),
                (AllReduce, F32, Operator::Avg, least, false),
                (AllReduce, I32, Operator::Sum, least, false),
                (Scan, F32, Operator::Sum, least, false),
            ] {
                let call = Call::new(operation, data_type, count).operator(operator);
                let found = is_compressed(rank, meet, call, count)?;
                assert_eq!(found, applies && is_slow, "{link:?} {call:?}");
            }
            Ok(())
        });
    }
}

pub fn a_compressed_norm_is_the_norm_of_the_compressed_sums(device: &Device) {
    const WIDTH: usize = 2880;
    let mut config = config(Compression::Int8);
    config.transport = Some(Transport::Tcp);
    let values = |seed: usize, count: usize| {
        let draw = move |at| Values::Random.draw(Bf16, Operator::Sum, mix(seed as u64, at as u64));
        (0..count).map(move |at| wccl::Bf16::from_bits(draw(at) as u16))
    };
    let results = Mutex::new(Vec::new());
    in_threads(ranks_with(device, 3, config), |rank, meet| {
        let [mut fused, mut sums] =
            [(); 2].map(|()| rank.buffer(values(rank.comm.rank(), 13 * WIDTH)));
        let (mut residual, weight) =
            (rank.buffer(values(7, 13 * WIDTH)), rank.buffer(values(8, WIDTH)));
        meet();
        let mut calls = || {
            let added = Some((&mut residual).into());
            rank.queue().all_reduce_norm(&mut fused, added, Norm::new(&weight, 1e-6))?;
            rank.queue().all_reduce(&mut sums, Operator::Sum)
        };
        let graph =
            (!device.is_cpu()).then(|| Graph::capture(&rank.stream, &mut calls)).transpose()?;
        meet();
        // SAFETY: the buffers and the communicator outlive the graph.
        graph.as_ref().map_or_else(calls, |graph| unsafe { graph.replay(&rank.stream) })?;
        let found = [&sums, &fused, &residual].map(|it| rank.read(it));
        results.lock().unwrap().push(found);
        meet();
        Ok(())
    });
    let results = results.into_inner().unwrap();
    let alone = &crate::ranks(&Device::cpu(), 1)[0];
    let (mut normed, mut residual) = (results[0][0].clone(), Vec::from_iter(values(7, 13 * WIDTH)));
    let weight = Vec::from_iter(values(8, WIDTH));
    alone
        .queue()
        .all_reduce_norm(&mut normed, Some((&mut residual).into()), Norm::new(&weight, 1e-6))
        .unwrap();
    assert!(results.iter().all(|[_, fused, added]| *fused == normed && *added == residual));
}

#[test]
fn ranks_that_differ_in_compression_get_an_error_that_names_both() {
    let id = &UniqueId::new().unwrap();
    std::thread::scope(|scope| {
        for (rank, config) in [Config::default(), config(Compression::Int4)].into_iter().enumerate()
        {
            scope.spawn(move || {
                let error = Communicator::join(id, rank, 2, &Device::cpu(), &config).unwrap_err();
                let says = |words| error.to_string().contains(words);
                assert!(
                    says("WCCL_COMPRESS is off on rank 0") && says("but int4 on rank 1"),
                    "{error}"
                );
            });
        }
    });
}
