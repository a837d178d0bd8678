//! The device headers match their twins in `wccl_core` bit for bit, and both are near the truth.

use wccl_core::number::{Max, Prod, Sum};
use wccl_core::primitives::{Axis, BlockReduce, BlockScan, Direction, Tile, Wave};
use wccl_rigs::{Rig, launch};

use super::random::Random;

pub const SOURCE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/primitives/headers.hip");

/// The tiles of `headers.hip`, in the order of its variants.
const TILES: [(usize, usize, Axis); 9] = [
    (1, 31, Axis::Columns),
    (1, 1025, Axis::Columns),
    (5, 33, Axis::Columns),
    (9, 65, Axis::Columns),
    (64, 3, Axis::Columns),
    (65, 31, Axis::Rows),
    (33, 32, Axis::Rows),
    (7, 130, Axis::Rows),
    (300, 1, Axis::Rows),
];

#[repr(C)]
struct Args {
    input: *const f32,
    output: *mut f32,
    team: u32,
    variant: u32,
}

/// Values near one, whose sums and products round differently in each order.
fn values(len: usize) -> Vec<f32> {
    let mut random = Random::new(len as u64);
    (0..len).map(|_| 0.95 + random.below(1 << 20) as f32 / 1e7).collect()
}

fn run(
    kernel: &str,
    wave: usize,
    threads: usize,
    input: &[f32],
    [team, variant]: [usize; 2],
) -> Vec<f32> {
    let mut output = vec![0.0; 7 * input.len()];
    let (team, variant) = (team as u32, variant as u32);
    let args = Args { input: input.as_ptr(), output: output.as_mut_ptr(), team, variant };
    // SAFETY: no kernel writes more than seven times its input.
    unsafe { launch(kernel, &args, wave as u32 / 64, 1, threads as u32) };
    output
}

fn assert_same_bits(device: &[f32], twin: &[f32], what: &str) {
    let bits = |values: &[f32]| values.iter().map(|value| value.to_bits()).collect::<Vec<_>>();
    assert!(bits(device) == bits(twin), "{what}:\n{device:?}\n{twin:?}");
}

fn assert_near(got: f32, terms: impl Iterator<Item = f32>) {
    let exact: f64 = terms.map(f64::from).sum();
    assert!((f64::from(got) - exact).abs() <= 1e-5 * exact, "{got} for {exact}");
}

type Twin = fn(&mut [f32]);

fn check_threads<const WAVE: usize, const THREADS: usize>() {
    let input = values(THREADS);
    for team in [1, 8, 32, 64, 128, THREADS].into_iter().filter(|&t| THREADS.is_multiple_of(t)) {
        let twins: [(usize, Twin); 7] = [
            (WAVE, |v| {
                let all = Wave::<WAVE>::reduce::<Sum, _>(v);
                v.fill(all)
            }),
            (WAVE, Wave::<WAVE>::inclusive_scan::<Sum, _>),
            (WAVE, Wave::<WAVE>::exclusive_scan::<Max, _>),
            (THREADS, |v| {
                let all = BlockReduce::<_, WAVE, THREADS>::reduce::<Sum>(v);
                v.fill(all)
            }),
            (THREADS, |v| _ = BlockScan::<_, WAVE, THREADS>::inclusive::<Sum>(v)),
            (THREADS, |v| _ = BlockScan::<_, WAVE, THREADS>::exclusive::<Sum>(v)),
            (THREADS, |v| {
                let all = BlockScan::<_, WAVE, THREADS>::inclusive::<Prod>(v);
                v.fill(all)
            }),
        ];
        let output = run("threads", WAVE, THREADS, &input, [team, 0]);
        for (index, (device, (most, twin))) in output.chunks(THREADS).zip(twins).enumerate() {
            let mut expected = input.clone();
            expected.chunks_mut(team.min(most)).for_each(twin);
            assert_same_bits(
                device,
                &expected,
                &format!("{index} by {team} of {THREADS} at {WAVE}"),
            );
        }
        for thread in 0..THREADS {
            let (members, own) = (&input[thread - thread % team..][..team], thread % team);
            for (result, count) in [(3, team), (4, own + 1), (5, own)] {
                assert_near(output[result * THREADS + thread], members[..count].iter().copied());
            }
        }
    }
}

fn check_tiles<const WAVE: usize>() {
    for (variant, (rows, columns, axis)) in TILES.into_iter().enumerate() {
        let (tile, input) = (Tile::<WAVE, 128>::new(rows, columns, axis), values(rows * columns));
        let (mut forward, mut reverse, mut sums) =
            (input.clone(), input.clone(), vec![0.0; tile.lines()]);
        tile.cumsum(&mut forward, Direction::Forward);
        tile.cumsum(&mut reverse, Direction::Reverse);
        tile.reduce::<Sum, _>(&input, &mut sums);
        for (line, &sum) in sums.iter().enumerate() {
            let at = |step| {
                if axis == Axis::Rows { step * columns + line } else { line * columns + step }
            };
            let terms = |steps: std::ops::Range<usize>| steps.map(|step| input[at(step)]);
            assert_near(sum, terms(0..tile.length()));
            for step in 0..tile.length() {
                assert_near(forward[at(step)], terms(0..step + 1));
                assert_near(reverse[at(step)], terms(step..tile.length()));
            }
        }
        let (twin, device) =
            ([forward, reverse, sums].concat(), run("tiles", WAVE, 128, &input, [0, variant]));
        assert_same_bits(&device[..twin.len()], &twin, &format!("{tile:?} at {WAVE}"));
    }
}

fn check_width<const WAVE: usize>() {
    check_threads::<WAVE, WAVE>();
    check_threads::<WAVE, 192>();
    check_threads::<WAVE, 1024>();
    check_tiles::<WAVE>();
}

#[test]
fn the_headers_and_their_twins_agree_at_both_widths() {
    Rig::cuda(&[32, 64]).module(SOURCE).run(|| {
        check_width::<32>();
        check_width::<64>();
    });
}
