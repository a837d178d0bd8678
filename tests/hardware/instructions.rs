//! The interpreter's hardest instructions, against answers that do not come from our kernels.

use wccl::DataType::{self, F8E4M3, F8E4M3Fnuz, F8E5M2, F8E5M2Fnuz};
use wccl_conformance::oracle::Format;
use wccl_conformance::random::mix;
use wccl_rigs::{Rig, launch};

pub const MAIN_TARGETS: [&str; 3] = ["gfx942", "gfx1151", "gfx1201"];

pub fn specimens(target: &str) -> Rig {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/hardware/specimens.hip");
    Rig::interpreting(target, 1).module(source)
}

/// Runs a kernel of specimens.hip on memory that is as large as its comment says.
pub fn run<T>(kernel: &str, variant: u32, memory: &mut [T], blocks: usize, threads: u32) {
    #[repr(C)]
    struct Args<T> {
        words: *mut T,
        variant: u32,
        /// What HIP appends: the blocks of the grid, and the threads of a block.
        hidden: Hidden,
    }
    #[repr(C, align(8))]
    struct Hidden([u32; 3], u32);
    let hidden = Hidden([blocks as u32, 1, 1], threads);
    let args = Args { words: memory.as_mut_ptr(), variant, hidden };
    // SAFETY: that is the kernels' argument, and the callers size the memory.
    unsafe { launch(kernel, &args, 0, blocks as u32, threads) };
}

#[test]
fn a_long_jump_arrives() {
    specimens("gfx1201").run(|| {
        let mut marks = [0u32];
        run("jump", 0, &mut marks, 1, 32);
        assert_eq!(marks, [1]);
    });
}

/// A float's bits, often with an extreme exponent or few digits.
fn awkward(seed: u64, mantissa: u32, exponent_bits: u32) -> u64 {
    let [kind, exponent, digits] = [0, 1, 2].map(|part| mix(seed, part));
    let top = (1 << exponent_bits) - 1;
    let exponent = [exponent & top, exponent % 3, top - exponent % 4, top / 2 + exponent % 5];
    let digits = [digits, digits << (mantissa - 3), digits % 4][kind as usize / 4 % 3];
    let magnitude = exponent[kind as usize % 4] << mantissa | digits & ((1 << mantissa) - 1);
    magnitude | kind >> 63 << (mantissa + exponent_bits)
}

#[test]
fn the_compilers_division_gives_the_hosts_bits() {
    #[repr(C)]
    #[derive(Clone, Copy, Debug)]
    struct Pairs([f64; 2], [f32; 2]);
    let draw = |index: u64| {
        let seeds = [2 * index, 2 * index + 1];
        let singles = seeds.map(|seed| f32::from_bits(awkward(seed, 23, 8) as u32));
        Pairs(seeds.map(|seed| f64::from_bits(awkward(seed, 52, 11))), singles)
    };
    for target in MAIN_TARGETS {
        specimens(target).run(|| {
            let before = Vec::from_iter((0..1 << 17).map(draw));
            let mut after = before.clone();
            run("divide", 0, &mut after, before.len() / 128, 128);
            for (Pairs([a, b], [c, d]), got) in before.into_iter().zip(after) {
                assert!(same(got.0[0], a / b), "{a:e} / {b:e} gave {:e}", got.0[0]);
                assert!(same(got.1[0].into(), (c / d).into()), "{c:e} / {d:e} gave {:e}", got.1[0]);
            }
        });
    }
}

fn same(x: f64, y: f64) -> bool {
    x.to_bits() == y.to_bits() || x.is_nan() && y.is_nan()
}

/// The oracle clamps, as FP16_OVFL does. Without that, the manual's table has infinity for OCP's
/// BF8 and NaN for the others.
fn narrowed(data_type: DataType, value: f64, saturates: bool) -> f64 {
    let format = Format::of(data_type).unwrap();
    // Halving moves a large value into the range, and changes nothing about its rounding.
    let unclamped = 2.0 * format.decode(format.encode(value / 2.0));
    match !saturates && unclamped.abs() > format.decode(format.largest()) {
        true if data_type == F8E5M2 => value * f64::INFINITY,
        true => f64::NAN,
        false => format.decode(format.encode(value)),
    }
}

fn check_conversions(types: [DataType; 2], saturates: bool) {
    // Every value and every tie of both formats, and the floats on either side.
    let near = |index: u32| ((index / 3) << 19).wrapping_add(index % 3).wrapping_sub(1);
    let draw = |index: u32| [near(index), mix(1, index.into()) as u32, 0, 0];
    let before = Vec::from_iter((0..3 << 12).map(draw));
    let mut after = before.clone();
    run("convert", saturates.into(), &mut after, before.len() / 128, 128);
    for ([value, codes, ..], [narrow, _, fp8, bf8]) in before.into_iter().zip(after) {
        let value = f64::from(f32::from_bits(value));
        for (half, (data_type, wide)) in types.into_iter().zip([fp8, bf8]).enumerate() {
            let decode = |word: u32, byte: usize| {
                Format::of(data_type).unwrap().decode(word.to_le_bytes()[2 * half + byte].into())
            };
            for (byte, value) in [value, -value].into_iter().enumerate() {
                let (got, wanted) = (decode(narrow, byte), narrowed(data_type, value, saturates));
                assert!(same(got, wanted), "{value:e} as {data_type} is {wanted}, not {got}");
            }
            assert!(same(f32::from_bits(wide).into(), decode(codes, 1)), "{codes:#x}, {data_type}");
        }
    }
}

#[test]
fn fp8_is_converted_in_each_targets_flavour_and_overflows_as_the_mode_says() {
    let (fnuz, ocp) = ([F8E4M3Fnuz, F8E5M2Fnuz], [F8E4M3, F8E5M2]);
    for (target, types) in [("gfx942", fnuz), ("gfx950", ocp), ("gfx1201", ocp)] {
        specimens(target)
            .run(|| [false, true].into_iter().for_each(|it| check_conversions(types, it)));
    }
}
