//! Compiles a loop once for each vector width, and picks one at run time.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Level {
    Portable,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// A set of vector instructions that this processor has.
#[derive(Clone, Copy, Debug)]
pub struct Simd(Level);

impl Simd {
    /// Every set that this processor has, widest last.
    pub fn available() -> impl Iterator<Item = Self> {
        #[cfg(target_arch = "x86_64")]
        let levels = {
            use std::arch::is_x86_feature_detected as has;
            let avx2 = has!("avx2") && has!("f16c");
            let avx512 = avx2 && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
            [(Level::Portable, true), (Level::Avx2, avx2), (Level::Avx512, avx512)]
        };
        #[cfg(not(target_arch = "x86_64"))]
        let levels = [(Level::Portable, true)];
        levels.into_iter().filter_map(|(level, present)| present.then_some(Self(level)))
    }

    #[inline]
    pub fn widest() -> Self {
        static WIDEST: LazyLock<Simd> =
            LazyLock::new(|| Simd::available().last().unwrap_or(Simd(Level::Portable)));
        *WIDEST
    }

    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub fn register_bytes(self) -> usize {
        match self.0 {
            Level::Portable => 16,
            Level::Avx2 => 32,
            Level::Avx512 => 64,
        }
    }

    /// Runs `body`, which must be `#[inline(always)]` to gain anything, with these instructions.
    /// Its argument is `self`, as a constant.
    #[inline(always)]
    pub fn run<R>(self, body: impl FnOnce(Self) -> R) -> R {
        #[inline(never)]
        fn portable<R>(body: impl FnOnce(Simd) -> R) -> R {
            body(Simd(Level::Portable))
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,f16c")]
        fn avx2<R>(body: impl FnOnce(Simd) -> R) -> R {
            body(Simd(Level::Avx2))
        }
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512bw,avx512dq,avx512vl,f16c")]
        fn avx512<R>(body: impl FnOnce(Simd) -> R) -> R {
            body(Simd(Level::Avx512))
        }
        match self.0 {
            Level::Portable => portable(body),
            #[cfg(target_arch = "x86_64")]
            // SAFETY: only `available` hands out this level, and it saw these features.
            Level::Avx2 => unsafe { avx2(body) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: as above.
            Level::Avx512 => unsafe { avx512(body) },
        }
    }
}
