//! Which channels a call uses, and which threads own each.

/// The width of a [`ChannelMask`].
pub const MAX_CHANNELS: usize = 1024;
/// The most warps or blocks that one launch puts to work.
pub const MAX_WORKERS: usize = 1024;
/// The most threads in a block of a communication kernel.
pub const MAX_BLOCK_THREADS: u32 = 512;

/// A set of channels. Job `k` of a call runs on the `k`-th of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct ChannelMask {
    count: u32,
    /// The channels below this are all in the set, so jobs below it need no search.
    dense: u32,
    words: [u64; 16],
}

static_assertions::const_assert_eq!(size_of::<ChannelMask>(), 8 + MAX_CHANNELS / 8);

impl ChannelMask {
    /// Channels 0 to `count - 1`.
    #[inline]
    pub fn first(count: u32) -> Self {
        assert!(count as usize <= MAX_CHANNELS);
        let mut words = [0; 16];
        let (whole, rest) = (count as usize / 64, count % 64);
        words[..whole].fill(u64::MAX);
        if rest > 0 {
            words[whole] = (1 << rest) - 1;
        }
        Self { count, dense: count, words }
    }

    /// The set without `channel`. Channel 0 numbers the calls, so it stays.
    #[must_use]
    pub fn without(mut self, channel: u32) -> Self {
        let (word, bit) = (&mut self.words[channel as usize / 64], 1 << (channel % 64));
        if channel > 0 && *word & bit != 0 {
            *word &= !bit;
            self.count -= 1;
            self.dense = self.dense.min(channel);
        }
        self
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.count
    }

    /// The channel of this job.
    #[inline]
    pub fn nth(&self, job: u32) -> u32 {
        assert!(job < self.count);
        if job < self.dense {
            return job;
        }
        let (mut word, mut left) = (0, job);
        while left >= self.words[word].count_ones() {
            left -= self.words[word].count_ones();
            word += 1;
        }
        let bits = (0..left).fold(self.words[word], |bits, _| bits & (bits - 1));
        word as u32 * 64 + bits.trailing_zeros()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn jobs_take_the_channels_of_the_set_in_order() {
        let mask =
            [0, 3, 64, 1022].into_iter().fold(ChannelMask::first(1024), ChannelMask::without);
        let expected = (0..1024).filter(|channel| ![3, 64, 1022].contains(channel));
        assert!((0..mask.count()).map(|job| mask.nth(job)).eq(expected));
    }
}
