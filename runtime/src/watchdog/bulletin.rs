//! What a watchdog tells the others: whom its rank waits for, and its latest collectives.

use wccl_core::{signature::Signature, status::StatusView};

use super::waits::Wait;
use crate::{
    Result,
    bootstrap::wire::{Reader, Writer},
};

const WAITS: usize = 16;
const CALLS: u32 = 64;
const SIGNATURE: usize = 16;
const WAIT: usize = 4 + SIGNATURE;
/// The most bytes in a bulletin.
pub const ROOM: usize = Probe::BYTES + 1 + WAITS * WAIT + CALLS as usize * SIGNATURE;

/// What `deadlock.rs` sends round a cycle of waits.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Probe {
    /// From 1.
    pub age: u64,
    pub origin: u64,
    /// It has passed a wait for a call that the peer has yet to make. Ranks that are in one
    /// collective may all wait for each other, on behalf of one that is late.
    pub is_telling: bool,
}

impl Probe {
    pub const BYTES: usize = 17;

    pub fn write(probe: Option<Self>, writer: &mut Writer) {
        let Self { age, origin, is_telling } = probe.unwrap_or_default();
        writer.u64(age).u64(origin).u8(is_telling.into());
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Option<Self>> {
        let probe =
            Self { age: reader.u64()?, origin: reader.u64()?, is_telling: reader.u8()? != 0 };
        Ok(Some(probe).filter(|probe| probe.age > 0))
    }
}

/// A view of the bytes. What is malformed reads as absent.
#[derive(Clone, Copy)]
pub struct Bulletin<'a> {
    pub probe: Option<Probe>,
    waits: &'a [u8],
    calls: &'a [u8],
}

impl<'a> Bulletin<'a> {
    pub fn write(
        writer: &mut Writer,
        status: StatusView<'_>,
        probe: Option<Probe>,
        waits: impl Iterator<Item = Wait>,
    ) {
        writer.0.clear();
        writer.u8(0);
        Probe::write(probe, writer);
        for wait in waits.take(WAITS) {
            writer.0[0] += 1;
            write_signature(writer.u32(wait.obstacle.peer as u32), wait.obstacle.ours);
        }
        let Some(last) = status.last_collective() else { return };
        write_signature(writer, last);
        let earlier =
            (1..CALLS).filter_map(|age| status.collective(last.sequence.wrapping_sub(age)));
        earlier.for_each(|call| write_signature(writer, call));
    }

    /// `None` if the rank has not spoken.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        // A reader's error would allocate, in every round.
        let (&count, rest) = bytes.split_first()?;
        let mut reader = Reader(rest);
        let probe = Probe::read(&mut reader).ok()?;
        let (waits, calls) = reader.0.split_at_checked(usize::from(count) * WAIT)?;
        Some(Self { probe, waits, calls })
    }

    /// The peers that the rank waits for, and in which call.
    pub fn waits(self) -> impl Iterator<Item = (usize, Signature)> + 'a {
        self.waits.chunks_exact(WAIT).filter_map(|bytes| {
            let mut reader = Reader(bytes);
            Some((reader.u32().ok()? as usize, read_signature(reader.0)?))
        })
    }

    /// The newest first.
    pub fn calls(self) -> impl Iterator<Item = Signature> + 'a {
        self.calls.chunks_exact(SIGNATURE).filter_map(read_signature)
    }
}

fn write_signature(writer: &mut Writer, signature: Signature) {
    signature.to_words().into_iter().for_each(|word| _ = writer.u32(word));
}

fn read_signature(bytes: &[u8]) -> Option<Signature> {
    let words: [[u8; 4]; 4] = bytes.as_chunks().0.try_into().ok()?;
    Signature::from_words(words.map(u32::from_le_bytes))
}
