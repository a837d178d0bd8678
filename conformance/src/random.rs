//! Random numbers as pure functions, so that any rank can work out any other rank's data.

/// A well-mixed function of both arguments.
pub fn mix(seed: u64, index: u64) -> u64 {
    let scramble = |value: u64| {
        let product = u128::from(value ^ 0x2d35_8dcc_aa6c_78a5) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    scramble(scramble(scramble(seed).wrapping_add(index)))
}

/// A well-mixed function of the seed and every byte.
pub fn digest(seed: u64, bytes: &[u8]) -> u64 {
    let (words, rest) = bytes.as_chunks();
    let words = words.iter().map(|word| u64::from_le_bytes(*word));
    words.chain(rest.iter().map(|&byte| byte.into())).fold(seed, mix)
}
