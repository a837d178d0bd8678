//! How many blocks a rank may launch, so that those of all ranks on its GPU are resident at once.

use crate::{Device, Error, ErrorKind, Result};

/// For one of `sharers` ranks on a GPU that holds `resident` blocks. It may be 0.
pub fn blocks_for_each(device: &Device, resident: u32, sharers: u32) -> Result<u32> {
    if resident < sharers {
        let message = format_args!(
            "{sharers} ranks share {device}, which runs only {resident} of their blocks at a \
             time: use fewer ranks on it, or a lower WCCL_THREADS"
        );
        return Err(Error::new(ErrorKind::InvalidUsage, message));
    }
    // Half is left for a second communicator.
    let mut room = resident / sharers / 2;
    if sharers > 1 {
        // A rank's own kernels may need a whole unit before it can join those that wait.
        room = room.min((device.require_gpu()?.info.compute_units - 1) / sharers);
    }
    Ok(room)
}
