//! What a ring holds, and how its words are read. A kernel may have scribbled on them.

use std::fmt;
use std::time::Duration;

use super::format::{Argument, format};

// `LogTag` in the device header.
const PRINTF: u8 = 1;
const EVENT: u8 = 2;
const SIGNED: u8 = 3;
const UNSIGNED: u8 = 4;
const FLOAT: u8 = 5;
const POINTER: u8 = 6;
const TEXT: u8 = 7;

/// One thing that a warp wrote, or failed to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record {
    /// The warp's index in its grid.
    pub warp: usize,
    /// What it wrote.
    pub entry: Entry,
}

/// The content of a [`Record`]. Times are on the GPU's own clock.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Entry {
    /// From `printf`.
    #[non_exhaustive]
    Text { time: Duration, lane: u32, text: String },
    /// From `trace`.
    #[non_exhaustive]
    Event { time: Duration, name: String, channel: u32, step: u64 },
    /// This many records found the ring full.
    #[non_exhaustive]
    Dropped { count: u32 },
    /// This warp or later ones wrote, but the log has no rings for them.
    NoRing,
    /// Something overwrote the ring.
    Damaged,
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "warp {}", self.warp)?;
        match &self.entry {
            Entry::Text { lane, text, .. } => write!(f, " lane {lane}: {}", text.trim_end()),
            Entry::Event { time, name, channel, step } => {
                let (seconds, nanoseconds) = (time.as_secs(), time.subsec_nanos());
                write!(f, " channel {channel} step {step} {name} at {seconds}.{nanoseconds:09} s")
            }
            Entry::Dropped { count } => write!(f, ": {count} records were lost to a full ring"),
            Entry::NoRing => write!(f, " and later ones have no ring, so their records were lost"),
            Entry::Damaged => write!(f, ": its ring was overwritten"),
        }
    }
}

pub fn parse(mut words: &[u64], warp: usize, clock_khz: u32, records: &mut Vec<Record>) {
    while let Some(header) = words.first() {
        let record = words.split_off(..(header >> 16) as usize);
        let Some(entry) = record.and_then(|record| entry(record, clock_khz)) else {
            return records.push(Record { warp, entry: Entry::Damaged });
        };
        records.push(Record { warp, entry });
    }
}

fn entry(record: &[u64], clock_khz: u32) -> Option<Entry> {
    let (&[header, ticks], mut body) = record.split_first_chunk()?;
    let nanoseconds = u128::from(ticks) * 1_000_000 / u128::from(clock_khz.max(1));
    let time = Duration::from_nanos(nanoseconds as u64);
    match (header as u8, body) {
        (EVENT, &[name, channel, step]) => {
            let name = text(&[name], 8 - name.leading_zeros() as usize / 8);
            Some(Entry::Event { time, name, channel: channel as u32, step })
        }
        (PRINTF, _) => {
            let mut arguments = Vec::new();
            while !body.is_empty() {
                arguments.push(argument(&mut body)?);
            }
            let [Argument::Text(pattern), arguments @ ..] = &arguments[..] else { return None };
            let lane = u32::from((header >> 8) as u8);
            Some(Entry::Text { time, lane, text: format(pattern, arguments) })
        }
        _ => None,
    }
}

fn argument(words: &mut &[u64]) -> Option<Argument> {
    let tag = *words.split_off_first()?;
    let size = (tag >> 8) as usize;
    let value = words.split_off(..size.div_ceil(8))?;
    Some(match (tag as u8, value) {
        (TEXT, _) => Argument::Text(text(value, size)),
        (SIGNED | UNSIGNED, &[bits]) => Argument::Integer { bits, size: size as u32 },
        (FLOAT, &[bits]) => Argument::Float(f64::from_bits(bits)),
        (POINTER, &[address]) => Argument::Pointer(address),
        _ => return None,
    })
}

fn text(words: &[u64], length: usize) -> String {
    let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).take(length).collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_change_to_a_record_is_survived() {
        let pattern = u64::from_le_bytes(*b"%5d%.2f!");
        let whole =
            [9 << 16 | 3 << 8 | 1, 250, 8 << 8 | 7, pattern, 4 << 8 | 3, 42, 8 << 8 | 5, 0, 7];
        let parsed = |words: &[u64]| {
            let mut records = Vec::new();
            parse(words, 0, 100_000, &mut records);
            records
        };
        let time = Duration::from_nanos(2500);
        assert_eq!(
            parsed(&whole)[0].entry,
            Entry::Text { time, lane: 3, text: "   420.00!".into() }
        );
        assert_eq!(parsed(&whole[..8])[0].entry, Entry::Damaged);
        for bit in 0..64 * whole.len() {
            let mut words = whole;
            words[bit / 64] ^= 1 << (bit % 64);
            assert!(!parsed(&words).is_empty());
        }
    }
}
