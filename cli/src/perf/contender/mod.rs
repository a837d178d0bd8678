//! What is timed: wccl, another library, or plain copies.

mod copies;
mod member;
mod ours;
mod peer;

use super::{
    crew::Seat,
    parse::{BlockRange, Variables, Variant},
    program::{Program, Series},
};
use anyhow::Result;
pub use copies::Copies;
use member::Copier;
pub use member::Member;
use wccl::DataType;
use wccl_nccl_loader::Library;

pub enum Contender<'a> {
    Copy,
    Peer { library: &'a Library, blocks: Option<BlockRange>, variables: Option<Variables> },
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
            Self::Peer { blocks, variables, .. } => {
                let blocks = blocks.map(|BlockRange { least, most }| match least {
                    Some(least) => format!("blocks={least}-{most}"),
                    None => format!("blocks={most}"),
                });
                let values = variables.iter().flat_map(|variables| &variables.values);
                let values = values.map(|(name, value)| format!("{name}={value}"));
                let all = Vec::from_iter(blocks.into_iter().chain(values));
                if all.is_empty() { "default".into() } else { all.join(",") }
            }
            Self::Copy => "default".into(),
        }
    }

    /// The NCCL ABI has no codes for the FNUZ types, and no norm.
    pub fn runs(&self, series: &Series) -> bool {
        let is_fnuz = matches!(series.data_type, DataType::F8E4M3Fnuz | DataType::F8E5M2Fnuz);
        !((is_fnuz || series.program == Program::AllReduceNorm)
            && matches!(self, Self::Peer { .. }))
    }

    /// Every rank calls this.
    pub fn join(&self, seat: &Seat) -> Result<Box<dyn Member + 'a>> {
        Ok(match *self {
            Self::Copy => Box::new(Copier),
            Self::Peer { library, blocks, .. } => {
                Box::new(peer::Peer::join(library, blocks, seat)?)
            }
            Self::Wccl(variant) => Box::new(ours::Ours::join(&variant.config, seat)?),
        })
    }
}
