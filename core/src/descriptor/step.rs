//! The one verb of every plan.

use static_assertions::const_assert_eq;

bitflags::bitflags! {
    /// What a [`Step`] does besides copying. The kernels know each as `STEP_` and its name.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    #[repr(transparent)]
    pub struct StepFlags: u16 {
        /// Each port has a copy of its own, of its link's chunk: from the input to the ports in
        /// `dests`, from the ports in `sources` to the output, from input to output for the own.
        const EACH = 1;
        /// The sources are folded in port order. Without this, or `EACH`, one source is copied.
        const REDUCE = 2;
        /// The fold is the last one, so an average divides.
        const FINISH = 4;
        /// What the first peer among the sources sent is premultiplied already.
        const PARTIAL = 8;
        /// The output, but no peer, gets the result through the task's epilogue. With `EACH`, the
        /// step only reads peers.
        const EPILOGUE = 16;
        /// The next step reads the same slots again.
        const KEEP = 32;
        /// What goes to a peer is written over the bulk slot that it sent. Only among CPU ranks.
        const ANSWER = 64;
        /// Reads such answers, from the slots that this rank filled two steps ago.
        const ANSWERED = 128;
        /// It works on the tile of [`Course::lag`] rounds ago. A plan's first step never does.
        const LATE = 256;
    }
}

/// How values lie in a slot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub enum Wire {
    /// As in the buffers.
    #[default]
    Elements,
    /// A fold of f16, bf16 or fp8 that is not rounded yet, as f32. Only in bulk slots. Of a step's
    /// sources only the first has this form, and the fold goes on from it.
    Sums,
    /// Blocks of values as codes of 8 bits with a scale. Only in bulk slots, and for all of a step's
    /// peers.
    Int8,
    /// The same with 4 bits.
    Int4,
}

/// Fold these sources in this order, and write the result to these destinations.
///
/// Both are sets of ports. The rank's own port stands for its input and its output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Step {
    pub sources: u16,
    pub dests: u16,
    pub flags: StepFlags,
    /// The form of what peers send to this step, and of what it sends them.
    pub incoming: Wire,
    pub outgoing: Wire,
    pub chunk: u32,
    /// The step runs this often, each time on the chunk below, wrapping around.
    pub repeat: u32,
}

/// Which tile a job's steps work on in each round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Course {
    /// So many tiles are on their way before a job waits for an answer to the first.
    pub lag: u32,
    /// If above 1, each tile takes this many rounds, with all chunks `lap_chunks` higher in each.
    /// The output then holds only `kept_chunk`, and what is meant for it of any other is dropped.
    pub laps: u32,
    pub lap_chunks: u32,
    pub kept_chunk: u32,
}

/// The steps of a plan that sends, folds and gathers once at most, in that order. Those that it
/// lacks do not repeat. The rank's own port in `send` or `gather` is a copy from input to output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Phases {
    /// Copies from the input to peers.
    pub send: Step,
    /// Reads at least one peer.
    pub fold: Step,
    /// Copies from peers to the output.
    pub gather: Step,
}

/// What a plan says of its own steps, so that a kernel can take a shorter path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Form {
    #[default]
    Steps,
    /// They are its [`Phases`].
    Phased,
    /// The same, and every port sends its whole input to every other, which folds them all.
    Swap,
}

const_assert_eq!(size_of::<Step>(), 16);
