//! The fused norm: what the matrix leaves out.

use std::{thread::sleep, time::Duration};

use wccl::{Bf16, Buffer, Call, Config, DataType, Device, ErrorKind, Graph, Norm, Operation};
use wccl::{Operator, Result};
use wccl_conformance::oracle::{self, Format, Reduction};
use wccl_conformance::{matrix::Values, random::mix};

use crate::{Rank, hosts::on_hosts, in_threads, ranks, ranks_with};

const EPSILON: f32 = 1e-5;
const RESIDUAL: usize = 100;
const WEIGHT: usize = 101;

/// Rows of bf16. Buffers are numbered by the rank whose input they are, or by the constants above.
#[derive(Clone, Copy, Debug)]
struct Rows {
    rows: usize,
    width: usize,
    quantises: bool,
}

fn rows(rows: usize, width: usize) -> Rows {
    Rows { rows, width, quantises: false }
}

fn quantised(rows: usize, width: usize) -> Rows {
    Rows { rows, width, quantises: true }
}

/// The input, the residual, the weight and the output; the fp8 and the scales.
struct Memory([Buffer<Bf16>; 4], Buffer<u8>, Buffer<f32>);

impl Rows {
    /// Rows repeat after three, which spares the oracle.
    fn codes(self, buffer: usize, row: usize) -> Vec<u64> {
        let key = |column| mix((3 * buffer + row % 3) as u64, column as u64);
        let draw = |column| Values::Random.draw(DataType::Bf16, Operator::Sum, key(column));
        (0..self.width).map(draw).collect()
    }

    fn allocate(self, rank: &Rank) -> Memory {
        let buffer = |(buffer, rows)| {
            let codes = (0..rows).flat_map(|row| self.codes(buffer, row));
            rank.buffer(codes.map(|code| Bf16::from_bits(code as u16)))
        };
        let Self { rows, width, .. } = self;
        let buffers = [(rank.comm.rank(), rows), (RESIDUAL, rows), (WEIGHT, 1), (0, rows)];
        Memory(
            buffers.map(buffer),
            rank.buffer(vec![0; rows * width]),
            rank.buffer(vec![0.0; rows]),
        )
    }

    fn call(self, rank: &Rank, memory: &mut Memory) -> Result<()> {
        let Memory([input, residual, weight, output], fp8, scales) = memory;
        let (norm, residual) = (Norm::new(&*weight, EPSILON), Some(residual.into()));
        match self.quantises {
            true => rank.queue().all_reduce_norm((&*input, fp8), residual, norm.scales(scales)),
            false => rank.queue().all_reduce_norm((&*input, output), residual, norm),
        }
    }

    /// The oracle sees one row at a time, and knows nothing of links or grids.
    fn judge(self, rank: &Rank, Memory([_, residual, _, output], fp8, scales): &Memory) {
        let (format, weight) = (Format::of(DataType::Bf16).unwrap(), &self.codes(WEIGHT, 0));
        let norm = oracle::Norm { format, weight, epsilon: EPSILON, weight_offset: 0.0 };
        let codes = |buffer: &Buffer<Bf16>| {
            Vec::from_iter(rank.read(buffer).iter().map(|it| it.to_bits().into()))
        };
        let (residual, scales): (Vec<u64>, _) = (codes(residual), rank.read(scales));
        let output: Vec<u64> = match self.quantises {
            true => rank.read(fp8).into_iter().map(u64::from).collect(),
            false => codes(output),
        };
        for first in 0..self.rows.min(3) {
            let inputs = Vec::from_iter((0..rank.comm.size()).map(|from| self.codes(from, first)));
            let sum = |column: usize| {
                let values = &Vec::from_iter(inputs.iter().map(|input| input[column]));
                let (data_type, operator) = (DataType::Bf16, Operator::Sum);
                Reduction { data_type, operator, values, scalars: &[], bias: None }.in_rank_order()
            };
            let sums = Vec::from_iter((0..self.width).map(sum));
            let added = norm.add(&sums, &self.codes(RESIDUAL, first));
            let (mut scale, mut normed) = (0.0, norm.apply(&added));
            if self.quantises {
                (scale, normed) =
                    norm.quantise(&normed, Format::of(rank.comm.device().fp8()).unwrap());
            }
            for row in (first..self.rows).step_by(3) {
                let at = row * self.width..(row + 1) * self.width;
                assert!(residual[at.clone()] == added, "residual {row} of {self:?}");
                assert!(output[at] == normed && scales[row] == scale, "row {row} of {self:?}");
            }
        }
    }

    /// With rank 0 coming so late.
    fn check(self, rank: &Rank, registers: bool, late: Duration, meet: &dyn Fn()) -> Result<()> {
        let mut memory = self.allocate(rank);
        let registered = [&memory.0[0], &memory.0[3]].into_iter().filter(|_| registers);
        let _registrations = Vec::from_iter(registered.map(|it| rank.comm.register(it).unwrap()));
        meet();
        sleep(late * u32::from(rank.comm.rank() == 0));
        self.call(rank, &mut memory)?;
        self.judge(rank, &memory);
        meet();
        Ok(())
    }
}

pub fn a_norm_gives_known_values_in_place_and_as_fp8(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let [input, mut own] = [(); 2].map(|()| rank.buffer([0.5_f32, -1.5, 0.0, 1.0]));
        let mut residual = rank.buffer([3.0_f32, -1.0, 0.0, 2.0]);
        let weight = rank.buffer([0.0_f32, 1.0, 3.0, 13.0]);
        let (mut fp8, mut scale) = (rank.buffer([0_u8; 4]), rank.buffer([0.0_f32]));
        meet();
        let norm = |epsilon| Norm::new(&weight, epsilon).weight_offset(1.0);
        rank.queue().all_reduce_norm(&mut own, None, norm(0.5))?;
        assert_eq!(rank.read(&own), [0.5, -3.0, 0.0, 14.0]);
        let norm = norm(4.0).scales(&mut scale);
        rank.queue().all_reduce_norm((&input, &mut fp8), Some((&mut residual).into()), norm)?;
        assert_eq!(rank.read(&residual), [4.0, -4.0, 0.0, 4.0]);
        assert_eq!(rank.read(&fp8), [0x60, 0xe8, 0, 0x7e]);
        let most = if device.fp8() == DataType::F8E4M3 { 448.0 } else { 224.0 };
        assert_eq!(rank.read(&scale), [14.0 / most]);
        meet();
        Ok(())
    });
}

pub fn a_norm_of_no_rows_touches_nothing(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let [input, residual, output] = [1.0_f32, 2.0, 3.0].map(|it| rank.buffer([it; 2048]));
        meet();
        for width in [64, 128, 2048] {
            let call = Call::new(Operation::AllReduceNorm, DataType::F32, 0);
            let call = call.input(input.as_ptr().cast()).output(output.as_ptr().cast());
            let call = call.norm(input.as_ptr().cast(), width, EPSILON, 0.0);
            // SAFETY: the buffers hold a row, and outlive the call.
            unsafe { rank.queue().call(&call.residual(residual.as_ptr().cast())) }?;
            assert!(rank.read(&residual) == [2.0; 2048] && rank.read(&output) == [3.0; 2048]);
        }
        meet();
        Ok(())
    });
}

pub fn a_bad_norm_names_its_argument_and_changes_nothing(device: &Device) {
    let ranks = ranks(device, 2);
    let rank = &ranks[0];
    let [mut values, mut residual] = [(); 2].map(|()| rank.buffer([1.0_f32; 6]));
    let (weight, mut scales) = (rank.buffer(vec![1.0_f32; 32_769]), rank.buffer([1.0_f32; 3]));
    let (mut fp8, mut integers) = (rank.buffer([1_u8; 6]), rank.buffer([1_i32; 6]));
    let refused = |word: &str, result: Result<()>| {
        let error = result.expect_err(word);
        assert!([ErrorKind::InvalidArgument, ErrorKind::Unsupported].contains(&error.kind()));
        assert!(error.to_string().contains(word), "`{error}` does not name the {word}");
    };
    let norm = |width, epsilon| Norm::new(weight.slice(..width), epsilon);
    for (word, norm) in [
        ("width", norm(0, EPSILON)),
        ("width", norm(32_769, EPSILON)),
        ("whole rows", norm(4, EPSILON)),
        ("epsilon", norm(3, -1.0)),
        ("epsilon", norm(3, f32::NAN)),
        ("offset", norm(3, EPSILON).weight_offset(f32::INFINITY)),
        ("output", norm(2, EPSILON).scales(&mut scales)),
    ] {
        refused(word, rank.queue().all_reduce_norm(&mut values, None, norm));
    }
    let fine = || norm(3, EPSILON);
    refused(
        "residual",
        rank.queue().all_reduce_norm(&mut values, Some(residual.slice_mut(..3)), fine()),
    );
    refused("output", rank.queue().all_reduce_norm((&values, &mut fp8), None, fine()));
    refused(
        "scales",
        rank.queue().all_reduce_norm((&values, &mut fp8), None, fine().scales(&mut scales)),
    );
    let ones = rank.buffer([1_i32; 3]);
    refused("i32", rank.queue().all_reduce_norm(&mut integers, None, Norm::new(&ones, EPSILON)));
    let start = values.as_ptr().cast();
    let call = Call::new(Operation::AllReduceNorm, DataType::F32, 6).input(start).output(start);
    let call = call.norm(weight.as_ptr().cast(), 3, EPSILON, 0.0);
    for call in [call.residual(start), call.norm(start, 3, EPSILON, 0.0)] {
        // SAFETY: the buffers are large enough, were the call accepted.
        refused("overlap", unsafe { rank.queue().call(&call) });
    }
    assert_eq!([rank.read(&values), rank.read(&residual)], [[1.0; 6]; 2]);
}

pub fn norms_that_differ_in_width_fail_and_leave_ones(device: &Device) {
    for [case, other] in [[rows(2, 512), rows(1, 1024)], [quantised(300, 1024), rows(600, 512)]] {
        in_threads(ranks(device, 2), |rank, meet| {
            let case = [case, other][rank.comm.rank()];
            let mut memory = case.allocate(rank);
            meet();
            let error = case.call(rank, &mut memory).and(rank.comm.synchronize()).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Mismatch, "{error}");
            assert!(error.to_string().contains(&format!("x {} x bf16", other.width)), "{error}");
            rank.stream.synchronize()?;
            let Memory([_, residual, _, output], fp8, scales) = &memory;
            let is_ones = |values: Vec<Bf16>| values.iter().all(|it| it.to_bits() == u16::MAX);
            assert!(is_ones(residual.to_vec()?));
            assert!(match case.quantises {
                true => {
                    fp8.to_vec()?.iter().all(|&it| it == u8::MAX)
                        && scales.to_vec()?.iter().all(|it| it.to_bits() == u32::MAX)
                }
                false => is_ones(output.to_vec()?),
            });
            meet();
            Ok(())
        });
    }
}

pub fn a_row_has_the_same_bits_across_hosts_and_backends(device: &Device) {
    let cases = [rows(1, 2880), quantised(2, 577), rows(200, 2880), quantised(130, 4096)];
    let layouts = [(&[3, 3][..], &[0, 2, 3][..]), (&[1, 1], &[0]), (&[9, 9], &[0, 17])];
    for (hosts, on_device) in layouts {
        in_threads(on_hosts(device, hosts, on_device), |rank, meet| {
            cases.iter().try_for_each(|it| it.check(rank, it.quantises, Duration::ZERO, meet))
        });
    }
}

/// The early ranks give up their quick attempts, and each setting has other crews.
pub fn a_row_has_the_same_bits_on_any_grid_however_late_a_peer_comes(device: &Device) {
    let cases =
        [rows(1, 4096), quantised(3, 7168), rows(1, 32_768), rows(50, 4096), quantised(33, 8192)];
    let grids = [(2, ("unroll", "2")), (2, ("blocks", "1")), (4, ("channel", "block"))];
    for (size, (name, value)) in grids {
        let mut config = Config::default();
        config.set(name, value).unwrap();
        in_threads(ranks_with(device, size, config), |rank, meet| {
            let late = Duration::from_millis(30);
            [false, true].into_iter().try_for_each(|registers| {
                cases.iter().try_for_each(|it| it.check(rank, registers, late, meet))
            })
        });
    }
}

/// A pair reads each other's inputs, unless one of them writes over its own.
pub fn a_long_norm_may_be_in_place_on_one_rank_of_two(device: &Device) {
    let case = rows(150, 4096);
    in_threads(ranks(device, 2), |rank, meet| {
        for in_place in [None, Some(0), Some(1)] {
            let mut memory = case.allocate(rank);
            let registrations = [0, 3].map(|at| rank.comm.register(&memory.0[at]).unwrap());
            meet();
            if in_place == Some(rank.comm.rank()) {
                memory.0.swap(0, 3);
                let [_, residual, weight, both] = &mut memory.0;
                rank.queue().all_reduce_norm(
                    both,
                    Some(residual.into()),
                    Norm::new(&*weight, EPSILON),
                )?;
            } else {
                case.call(rank, &mut memory)?;
            }
            case.judge(rank, &memory);
            meet();
            drop(registrations);
        }
        Ok(())
    });
}

/// The graph's first call is the first that needs spare memory, and its second needs more.
pub fn the_first_norms_ever_are_captured(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let cases = [quantised(2, 576), quantised(70, 4096), rows(70, 4096)];
        let mut memories = cases.map(|case| case.allocate(rank));
        meet();
        let graph = Graph::capture(&rank.stream, || {
            cases.iter().zip(&mut memories).try_for_each(|(case, memory)| case.call(rank, memory))
        })?;
        meet();
        // SAFETY: the buffers and the communicator outlive the graph.
        unsafe { graph.replay(&rank.stream) }?;
        cases.iter().zip(&memories).for_each(|(case, memory)| case.judge(rank, memory));
        meet();
        Ok(())
    });
}
