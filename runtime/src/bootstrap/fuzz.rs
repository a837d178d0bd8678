//! Seeded damage to well-formed input, for the tests of parsers.

/// `WCCL_FUZZ_ROUNDS` makes a longer run.
fn rounds() -> u64 {
    std::env::var("WCCL_FUZZ_ROUNDS").map_or(5000, |rounds| rounds.parse().expect("a number"))
}

/// Calls `check` with damaged copies of `samples`. The first calls are with the samples themselves.
pub fn mutants(samples: &[impl AsRef<[u8]>], mut check: impl FnMut(&[u8])) {
    samples.iter().for_each(|sample| check(sample.as_ref()));
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut below = |bound: usize| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for _ in 0..rounds() {
        let mut bytes = samples[below(samples.len())].as_ref().to_vec();
        for _ in 0..=below(3) {
            let at = below(bytes.len() + 1);
            let span = at..bytes.len().min(at + below(5));
            let donor = samples[below(samples.len())].as_ref();
            let patch = match below(6) {
                0 => {
                    bytes.truncate(at);
                    continue;
                }
                1 => vec![0xff; span.len()],
                2 => vec![0; span.len()],
                3 => donor.iter().copied().skip(below(donor.len() + 1)).take(8).collect(),
                4 => span.clone().map(|_| below(256) as u8).collect(),
                _ => ["é", "\u{feff}", "\"", " ", "-", "9999999999", "\r", ""][below(8)].into(),
            };
            bytes.splice(span, patch);
        }
        check(&bytes);
    }
}
