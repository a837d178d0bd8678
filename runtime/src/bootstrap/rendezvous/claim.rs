//! Which communicator a rank has come for, when several that share a secret use one address.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use crate::{
    Result,
    bootstrap::{
        launcher::Origin,
        net::Door,
        peer::this_process,
        wire::{Reader, Writer, malformed},
    },
};

/// Follows the news that two ids differ.
pub const SHARE_ID: &str =
    " (under NCCL_COMM_ID, pass one id to all ranks of a group, or unset it)";

/// The size of the largest communicator that this process has joined.
static LARGEST: AtomicUsize = AtomicUsize::new(0);
/// Whether this process has been in a group that passed its id around.
static PASSES_IDS: AtomicBool = AtomicBool::new(false);

pub fn note_joined(size: usize) {
    LARGEST.fetch_max(size, Relaxed);
}

pub fn note_passed_id() {
    PASSES_IDS.store(true, Relaxed);
}

/// What an id says of itself under `NCCL_COMM_ID`.
pub struct Stamp {
    /// See [`this_process`].
    pub maker: u64,
    pub serial: u64,
    /// The maker's host, with no port.
    pub home: Door,
}

/// The default is what the ranks of an ordinary unique id have, whose secret says it all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// From [`Origin`], each where it must be equal in all ranks that give one.
    launch: Option<String>,
    allocation: Option<String>,
    /// The serial number of an id that was made under `NCCL_COMM_ID`, or zero.
    pub id: u64,
    /// Ranks may each make an id for themselves, so only one that was handed over names a group.
    pub was_handed_over: bool,
    /// The rank and the size are those that the launcher gave.
    pub is_whole_launch: bool,
    /// Something suggests that the job has other groups.
    pub may_be_subgroup: bool,
    /// This is a rank 0 that found the port taken, and only asks for its turn.
    pub is_rival: bool,
}

impl Claim {
    /// The key file is the same for all of a user's jobs, so with it the whole origin counts. A
    /// secret that was chosen may well join several launches, unless each rank has its launcher's
    /// number.
    pub fn new(origin: Origin, has_chosen_secret: bool, rank: usize, size: usize) -> Self {
        let Origin { place, launch, allocation } = origin;
        let is_whole_launch = place == Some((rank, size));
        let counts = !has_chosen_secret || is_whole_launch;
        Self {
            launch: (!has_chosen_secret || counts && !launch.is_empty()).then_some(launch),
            allocation: (counts && !allocation.is_empty()).then_some(allocation),
            is_whole_launch,
            may_be_subgroup: place.is_some_and(|(_, launched)| launched > size)
                || LARGEST.load(Relaxed) > size
                || PASSES_IDS.load(Relaxed),
            ..Self::default()
        }
    }

    pub fn stamped(self, stamp: &Stamp) -> Result<Self> {
        Ok(Self { id: stamp.serial, was_handed_over: stamp.maker != this_process()?, ..self })
    }

    /// Why `guest` is not of the job whose rank 0 has this claim. Equal ids settle it.
    pub fn other_job(&self, guest: &Self) -> Option<String> {
        if self.id != 0 && self.id == guest.id {
            return None;
        }
        let (ours, theirs) = [(&self.launch, &guest.launch), (&self.allocation, &guest.allocation)]
            .into_iter()
            .find_map(|(a, b)| a.as_deref().zip(b.as_deref()).filter(|(a, b)| a != b))?;
        let is_numbered = |claim: &Self, text: &str| claim.is_whole_launch && !text.is_empty();
        let remedy = match is_numbered(self, ours) && is_numbered(guest, theirs) {
            true => "make those values equal, or unset them",
            false => "set the same WCCL_SECRET on all ranks",
        };
        let [ours, theirs] =
            [ours, theirs].map(|text| if text.is_empty() { "no launcher's id" } else { text });
        Some(format!(
            "they are of different jobs, with {ours} on rank 0 and {theirs} on the other. Give each \
             job a port of its own. If they are meant to meet, {remedy}"
        ))
    }

    /// Whether `guest` is certainly of another group than the rank 0 that has this claim.
    pub fn excludes(&self, guest: &Self) -> bool {
        self.id != guest.id && (self.was_handed_over || guest.was_handed_over)
    }

    pub fn write(&self, writer: &mut Writer) {
        for text in [&self.launch, &self.allocation] {
            match text {
                Some(text) => writer.u8(1).text(text),
                None => writer.u8(0),
            };
        }
        writer.u64(self.id);
        for flag in
            [self.was_handed_over, self.is_whole_launch, self.may_be_subgroup, self.is_rival]
        {
            writer.u8(flag.into());
        }
    }

    pub fn read(reader: &mut Reader<'_>) -> Result<Self> {
        let flag = |reader: &mut Reader<'_>| match reader.u8()? {
            byte @ (0 | 1) => Ok(byte == 1),
            _ => Err(malformed()),
        };
        let text = |reader: &mut Reader<'_>| {
            flag(reader)?.then(|| reader.text().map(String::from)).transpose()
        };
        Ok(Self {
            launch: text(reader)?,
            allocation: text(reader)?,
            id: reader.u64()?,
            was_handed_over: flag(reader)?,
            is_whole_launch: flag(reader)?,
            may_be_subgroup: flag(reader)?,
            is_rival: flag(reader)?,
        })
    }
}
