//! What a plan is made from.

use core::ops::Range;

use crate::{
    Operation,
    descriptor::{Epilogue, Norm},
    signature::Signature,
};

/// One rank's call. Its arguments have been checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Collective {
    /// The sequence number is the executor's to fill in.
    pub signature: Signature,
    pub input: u64,
    pub output: u64,
    pub epilogue: Epilogue,
    pub norm: Norm,
    pub scalar: u64,
    pub scalar_address: u64,
    /// No tile or chunk splits a run of this many elements. It divides the count, fits a bulk slot,
    /// and is the same on every rank.
    pub row: u32,
    /// As in a `Task`, for an operation with a chunk for each rank. The count is then a capacity.
    pub extents: u64,
    /// For a reduce-scatter with extents: the signature that names it, and the rank's own count.
    pub uneven: Option<(Signature, u64)>,
    /// Which of the rank's passes this is.
    pub pass: u32,
}

impl Collective {
    /// A call with nothing but its two buffers.
    #[inline]
    pub fn new(signature: Signature, input: u64, output: u64) -> Self {
        let (epilogue, norm, scalar, scalar_address, extents, pass) = Default::default();
        Self {
            signature,
            input,
            output,
            epilogue,
            norm,
            scalar,
            scalar_address,
            row: 1,
            extents,
            uneven: None,
            pass,
        }
    }

    /// What headers and the journal say.
    #[inline]
    pub fn name(&self) -> &Signature {
        self.uneven.as_ref().map_or(&self.signature, |(name, _)| name)
    }

    /// The size of this rank's output.
    #[inline]
    pub fn output_bytes(&self, rank: u32, ranks: u32) -> u64 {
        let Signature { operation, data_type, count, root, .. } = self.signature;
        let count = self.uneven.map_or(count, |(_, own)| own);
        count * data_type.size() as u64 * u64::from(operation.extents(ranks, rank == root).1)
    }

    /// What peers read of this rank's input, and write of its output, in a call that works in
    /// place. Either may be empty.
    #[inline]
    pub fn exposed(&self, rank: u32, ranks: u32) -> [Range<u64>; 2] {
        use Operation::*;
        let Signature { operation, data_type, count, root, .. } = self.signature;
        let (inputs, outputs) = operation.extents(ranks, rank == root);
        let bytes = count * data_type.size() as u64;
        let range = |start: u64, extent: u32| start..start + u64::from(extent) * bytes;
        let (read, written) = (
            operation != AllGather,
            matches!(operation, AllReduce | AllReduceBias | AllReduceNorm | AllGather | Reduce),
        );
        [
            range(self.input, if read { inputs } else { 0 }),
            range(self.output, if written { outputs } else { 0 }),
        ]
    }
}
