//! What is timed: wccl, another library, or plain copies.

mod member;
mod ours;
mod peer;

use super::{
    crew::Seat,
    parse::{BlockRange, Variant},
    program::Series,
};
use anyhow::Result;
use member::Copier;
pub use member::Member;
use wccl::DataType;
use wccl_nccl_loader::Library;

pub enum Contender<'a> {
    Copy,
    Peer { library: &'a Library, blocks: Option<BlockRange> },
    Wccl(&'a Variant),
}

impl<'a> Contender<'a> {
    /// `copy`, `peer` or `wccl`.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Copy => "copy",
            Self::Peer { .. } => "peer",
            Self::Wccl(_) => "wccl",
        }
    }

    pub fn settings(&self) -> String {
        match self {
            Self::Wccl(variant) => variant.label.clone(),
            Self::Peer { blocks: Some(BlockRange { least, most }), .. } => match least {
                Some(least) => format!("blocks={least}-{most}"),
                None => format!("blocks={most}"),
            },
            _ => "default".into(),
        }
    }

    /// The NCCL ABI has no codes for the FNUZ types.
    pub fn runs(&self, series: &Series) -> bool {
        let is_fnuz = matches!(series.data_type, DataType::F8E4M3Fnuz | DataType::F8E5M2Fnuz);
        !(is_fnuz && matches!(self, Self::Peer { .. }))
    }

    /// Every rank calls this.
    pub fn join(&self, seat: &Seat) -> Result<Box<dyn Member + 'a>> {
        Ok(match *self {
            Self::Copy => Box::new(Copier),
            Self::Peer { library, blocks } => Box::new(peer::Peer::join(library, blocks, seat)?),
            Self::Wccl(variant) => Box::new(ours::Ours::join(&variant.config, seat)?),
        })
    }
}
