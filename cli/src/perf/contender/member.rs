//! One rank of a contender, and what the ranks of all libraries share.

use crate::perf::{
    pattern::scalar_of,
    program::{Addresses, Work},
};
use anyhow::Result;
use wccl::{Compression, DataType, Slice, SliceMut, Stream};

pub trait Member {
    /// Makes the calls of `work`, whose buffers are on the stream's device.
    fn issue(&mut self, work: &Work, stream: &Stream) -> wccl::Result<()>;

    /// Gets ready for `work`, and changes it if this library can only do a part.
    fn prepare(&mut self, _work: &mut Work) -> Result<()> {
        Ok(())
    }

    /// A registered buffer that lasts until `close`, or `None` if there is no such thing.
    fn allocate_registered(&mut self, _bytes: usize) -> Result<Option<u64>> {
        Ok(None)
    }

    /// Fails if a call has failed since it returned.
    fn status(&self) -> Result<()> {
        Ok(())
    }

    fn has_result(&self) -> bool {
        true
    }

    fn routes(&self) -> bool {
        false
    }

    fn exchanges_in_place(&self) -> bool {
        false
    }

    fn rounds_averages(&self) -> bool {
        false
    }

    fn compression(&self) -> Compression {
        Compression::Off
    }

    /// How this rank reaches the others, if the library tells.
    fn links(&self) -> Option<String> {
        None
    }

    fn close(self: Box<Self>) -> Result<()> {
        Ok(())
    }
}

/// Each rank copies its input, or as much of it as its output holds.
pub struct Copier;

impl Member for Copier {
    fn issue(&mut self, work: &Work, stream: &Stream) -> wccl::Result<()> {
        let Addresses { input, output, .. } = work.buffers;
        let held = work.output.iter().map(|span| span.bytes).sum::<usize>();
        copy(stream, input, output, held.min(work.input.iter().map(|span| span.bytes).sum()))
    }

    fn has_result(&self) -> bool {
        false
    }
}

/// Both addresses are of a work's buffers, and apart.
pub fn copy(stream: &Stream, input: u64, output: u64, bytes: usize) -> wccl::Result<()> {
    let device = stream.device();
    // SAFETY: a work's buffers last until its stream has been drained.
    let (from, to) = unsafe {
        (
            Slice::from_raw_parts(device, input as *const u8, bytes),
            SliceMut::from_raw_parts(device, output as *mut u8, bytes),
        )
    };
    stream.copy(from, to)
}

/// A rank's factor in a premultiplied sum, as the bits of an element.
pub fn scalar_bits(data_type: DataType, rank: usize) -> u64 {
    use wccl::Element;
    wccl_core::with_element!(data_type, T => T::from_f64(scalar_of(rank)).to_word())
}
