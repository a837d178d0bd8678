//! The lane maps are those that the vendors publish, in `wccl_core` and in the device headers.

use std::fmt::Write;

use wccl_core::arch::ARCHITECTURES;
use wccl_core::primitives::{Cell, LaneMap, Operand};

use crate::compile::{clang, expect};

const OPERANDS: [Operand; 3] = [Operand::A, Operand::B, Operand::C];

fn slots(map: LaneMap, operand: Operand) -> impl Iterator<Item = (usize, usize)> {
    (0..map.lanes()).flat_map(move |lane| (0..map.items(operand)).map(move |item| (lane, item)))
}

/// The lanes and the register of an element, as AMD's matrix instruction calculator 1.3.2 gives
/// them for `v_wmma_f32_16x16x16_f16` in wave32 and for `v_mfma_f32_16x16x16_f16`.
fn published_by_amd(map: LaneMap, operand: Operand, at: Cell) -> (Vec<usize>, usize) {
    let Cell { row: i, column: j } = at;
    let (line, k) = if operand == Operand::A { (i, j) } else { (j, i) };
    match (map, operand) {
        (LaneMap::RepeatedWmma, Operand::C) => (vec![(16 * i) % 32 + j], i / 2),
        (LaneMap::RepeatedWmma, _) => (vec![line, line + 16], k / 2),
        (LaneMap::SplitWmma, Operand::C) => (vec![16 * (i / 8) + j], i % 8),
        (LaneMap::SplitWmma, _) => (vec![16 * (k / 4 % 2) + line], 2 * (k / 8) + k / 2 % 2),
        (LaneMap::Mfma, Operand::C) => (vec![16 * (i / 4) + j], i % 4),
        (LaneMap::Mfma, _) => (vec![16 * (k / 4) + line], k / 2 % 2),
        (LaneMap::Mma, _) => unreachable!(),
    }
}

#[test]
fn amds_maps_are_its_calculators() {
    for map in [LaneMap::RepeatedWmma, LaneMap::SplitWmma, LaneMap::Mfma] {
        for (operand, index) in OPERANDS.into_iter().flat_map(|o| (0..256).map(move |i| (o, i))) {
            let at = Cell { row: index / 16, column: index % 16 };
            let (lanes, register) = published_by_amd(map, operand, at);
            // An odd term lies in the upper half of its register.
            let item = match operand {
                Operand::A => 2 * register + at.column % 2,
                Operand::B => 2 * register + at.row % 2,
                Operand::C => register,
            };
            let ours =
                slots(map, operand).filter(|&(lane, item)| map.cell(operand, lane, item) == at);
            let theirs = Vec::from_iter(lanes.into_iter().map(|lane| (lane, item)));
            assert_eq!(Vec::from_iter(ours), theirs, "{map:?} {operand:?} {at:?}");
        }
    }
}

/// From the PTX manual's "Matrix Fragments for mma.m16n8k16 with floating point type".
#[test]
fn nvidias_map_is_the_ptx_manuals() {
    assert_eq!(OPERANDS.map(|operand| LaneMap::Mma.items(operand)), [8; 3]);
    for lane in 0..32 {
        let (group, thread) = (lane >> 2, lane % 4);
        let ours = |operand, item| LaneMap::Mma.cell(operand, lane, item);
        for i in 0..8 {
            let row = if i < 2 || (4..6).contains(&i) { group } else { group + 8 };
            let column = thread * 2 + (i & 1) + if i < 4 { 0 } else { 8 };
            assert_eq!(ours(Operand::A, i), Cell { row, column });
        }
        // The instruction for each half of the columns takes every other register of B.
        for (half, i) in (0..8).map(|index| (index / 4, index % 4)) {
            let lower = if i < 2 { 0 } else { 8 };
            let b = Cell { row: thread * 2 + (i & 1) + lower, column: group + 8 * half };
            assert_eq!(ours(Operand::B, 2 * (half + i / 2 * 2) + i % 2), b);
            let c = Cell { row: group + lower, column: thread * 2 + (i & 1) + 8 * half };
            assert_eq!(ours(Operand::C, 4 * half + i), c);
        }
    }
}

#[test]
fn the_headers_give_every_target_the_map_of_its_row() {
    for row in ARCHITECTURES {
        let mut source = String::from(
            "#include <wccl/device/lane_map.h>
             using namespace wccl; using namespace detail;
             WCCL_DEVICE constexpr u32 index(Cell at) { return 16 * at.row + at.column; }
             WCCL_DEVICE void check() {",
        );
        for operand in OPERANDS {
            let (role, items) = (format!("<Operand::{operand:?}>"), row.lane_map.items(operand));
            writeln!(source, "static_assert(kItems{role} == {items});").unwrap();
            for (lane, item) in slots(row.lane_map, operand) {
                let at = row.lane_map.cell(operand, lane, item);
                let index = 16 * at.row + at.column;
                writeln!(source, "static_assert(index(cell{role}({lane}, {item})) == {index});")
                    .unwrap();
            }
        }
        let mut compiler = clang(row.name);
        compiler.args(["-mcode-object-version=6", "-Wno-unused-command-line-argument"]);
        compiler.arg("--cuda-feature=+ptx87");
        expect(compiler, &(source + "}"), None);
    }
}
