//! Which communicator a rank has come for, when several that share a secret use one address.

use super::id::Stamp;
use crate::{
    Result,
    bootstrap::{
        launcher::Origin,
        peer::this_process,
        wire::{Reader, Writer, malformed},
    },
};

/// Follows the news that two ids differ.
pub const SHARE_ID: &str =
    " (under NCCL_COMM_ID, pass one id to all ranks of a group, or unset it)";

/// The default is what the ranks of an ordinary unique id have, whose secret says it all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Claim {
    /// From [`Origin`], each where it must be equal in all ranks that give one.
    launch: Option<String>,
    allocation: Option<String>,
    /// The serial number of an id that was made under `NCCL_COMM_ID`.
    pub id: u64,
    /// Ranks may each make an id for themselves, so only one that was handed over names a group.
    pub was_handed_over: bool,
    /// The launcher has more ranks than the communicator, so there may be other groups.
    is_subgroup: bool,
}

impl Claim {
    /// The key file is the same for all of a user's jobs, so with it the whole origin counts. A
    /// secret that was chosen may well join several launches, unless one gave every rank its number.
    pub fn new(origin: Origin, has_chosen_secret: bool, rank: usize, size: usize) -> Self {
        let Origin { place, launch, allocation } = origin;
        let is_numbered = place == Some((rank, size)) && !launch.is_empty();
        Self {
            launch: (!has_chosen_secret || is_numbered).then_some(launch),
            allocation: (!has_chosen_secret && !allocation.is_empty()).then_some(allocation),
            is_subgroup: place.is_some_and(|(_, launched)| launched > size),
            ..Self::default()
        }
    }

    pub fn stamped(self, stamp: &Stamp) -> Result<Self> {
        Ok(Self { id: stamp.serial, was_handed_over: stamp.maker != this_process()?, ..self })
    }

    /// Whether ids that differ could be those of different groups.
    pub fn needs_same_id(&self) -> bool {
        self.was_handed_over || self.is_subgroup
    }

    /// Why `guest` does not belong to the communicator whose rank 0 has this claim.
    pub fn objection(&self, guest: &Self) -> Option<String> {
        let shown =
            |text: &str| if text.is_empty() { "no launcher's id".into() } else { text.to_owned() };
        for (ours, theirs) in [(&self.launch, &guest.launch), (&self.allocation, &guest.allocation)]
        {
            if let Some((ours, theirs)) = ours.as_ref().zip(theirs.as_ref()).filter(|(a, b)| a != b)
            {
                return Some(format!(
                    "they are of different jobs, with {} on rank 0 and {} on the other. Give each job \
                     a port of its own. If they are meant to meet, set the same WCCL_SECRET on all \
                     ranks or unset those variables",
                    shown(ours),
                    shown(theirs)
                ));
            }
        }
        let is_other_group = self.id != guest.id && (self.was_handed_over || guest.was_handed_over);
        is_other_group.then(|| format!("they have different unique ids{SHARE_ID}"))
    }

    pub fn write(&self, writer: &mut Writer) {
        for text in [&self.launch, &self.allocation] {
            match text {
                Some(text) => writer.u8(1).text(text),
                None => writer.u8(0),
            };
        }
        writer.u64(self.id).u8(self.was_handed_over.into()).u8(self.is_subgroup.into());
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
            is_subgroup: flag(reader)?,
        })
    }
}
