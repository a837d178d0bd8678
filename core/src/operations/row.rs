//! What a row of the table can say.

use crate::{DataType, kinds::named_enum};

named_enum! {
    /// What a buffer is for. In lower case it names the argument, and its setter on a call.
    Role {
        Input = 0 "the input",
        Output = 1 "the output",
        Bias = 2 "the bias",
        Residual = 3 "the residual",
        Weight = 4 "the weight",
        Scales = 5 "the scales",
        Ids = 6 "the ids",
        Handle = 7 "the handle",
        Counts = 8 "the counts",
        ReceivedIds = 9 "the received ids",
        TokenWeights = 10 "the weights",
        ReceivedWeights = 11 "the received weights",
        TokenScales = 12 "the tokens' scales",
        ReceivedScales = 13 "the received scales",
    }
}

impl Role {
    /// Whether a call writes such a buffer.
    pub const fn is_written(self) -> bool {
        use Role::*;
        !matches!(self, Input | Bias | Weight | Ids | TokenWeights | TokenScales)
    }

    /// The type of such a buffer's elements, unless it is the call's.
    pub const fn own_type(self) -> Option<DataType> {
        use Role::*;
        match self {
            Input | Output | Bias | Residual | Weight => None,
            Ids | Handle | Counts | ReceivedIds => Some(DataType::I32),
            Scales | TokenWeights | ReceivedWeights | TokenScales | ReceivedScales => {
                Some(DataType::F32)
            }
        }
    }

    /// What messages call the lists of a buffer that is [`Length::Listed`].
    pub const fn side(self) -> &'static str {
        if self.is_written() { "receive" } else { "send" }
    }
}

/// How long a buffer is, in runs of the call's `count` elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    /// The operation has no such buffer.
    Absent,
    One,
    PerRank,
    /// The caller may leave the buffer out.
    OneIfGiven,
    /// One element for each column of a norm.
    Width,
    /// One for each of its rows, unless the caller leaves the buffer out.
    RowsIfGiven,
    /// Only the root has the buffer.
    OneAtRoot,
    /// Only the root has the buffer.
    PerRankAtRoot,
    /// The caller lists a count and an offset for each rank.
    Listed,
    /// As long as this rank's part in those lists.
    OwnPart,
    /// It follows from the routing.
    Routed,
}

impl Length {
    /// The number of runs on one of `ranks` ranks, for an input or an output without lists.
    #[inline]
    pub const fn extent(self, ranks: u32, is_root: bool) -> u32 {
        let is_here = matches!(self, Self::One | Self::PerRank)
            | (is_root & matches!(self, Self::OneAtRoot | Self::PerRankAtRoot));
        is_here as u32 * if self.is_per_rank() { ranks } else { 1 }
    }

    #[inline]
    const fn is_per_rank(self) -> bool {
        matches!(self, Self::PerRank | Self::PerRankAtRoot)
    }
}

/// What an operation takes. Each language spells it in its own way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Buffer(Role, Length),
    /// An operator, or a premultiplied sum.
    Reduction,
    /// The weight, the scales and two numbers. The inputs are summed, and the count is of rows.
    Norm,
    /// The experts, and the buffers from [`Role::Ids`] on. The count is of the rank's tokens' rows.
    Routing,
    Root,
    Peer,
}

/// The one way in which the input and the output may overlap.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InPlace {
    /// They start at the same address.
    Whole,
    /// The input is this rank's part of the output.
    InputIsOwnPart,
    /// The output is this rank's part of the input.
    OutputIsOwnPart,
    /// Their parts may interleave, and each is checked as a send or a receive.
    AsTransfers,
    /// There is none.
    Apart,
}

/// An operation's arguments, in the order of its wrappers, and what follows from them.
#[derive(Debug)]
pub struct Row {
    pub arguments: &'static [Argument],
    pub in_place: InPlace,
    pub reduces: bool,
    /// It sums the inputs of lower ranks, and takes no other operator.
    pub scans: bool,
    pub norms: bool,
    pub routes: bool,
    pub has_root: bool,
    pub has_peer: bool,
    /// It has buffers, and so a data type.
    pub has_type: bool,
    pub has_count: bool,
    has_run_per_rank: bool,
    lengths: [Length; Role::ALL.len()],
}

impl Row {
    pub(super) const fn new(arguments: &'static [Argument], in_place: InPlace) -> Self {
        let mut row = Self {
            arguments,
            in_place,
            reduces: false,
            scans: false,
            norms: false,
            routes: false,
            has_root: false,
            has_peer: false,
            has_type: false,
            has_count: false,
            has_run_per_rank: false,
            lengths: [Length::Absent; _],
        };
        let mut rest = arguments;
        while let [argument, later @ ..] = rest {
            match *argument {
                Argument::Buffer(role, length) => {
                    assert!(matches!(row.length(role), Length::Absent), "a role stands twice");
                    row.lengths[role as usize] = length;
                    row.has_type = true;
                    row.has_count |= !matches!(length, Length::Listed | Length::OwnPart);
                    row.has_run_per_rank |= length.is_per_rank();
                }
                Argument::Reduction => row.reduces = true,
                Argument::Norm => {
                    (row.reduces, row.norms) = (true, true);
                    row.lengths[Role::Weight as usize] = Length::Width;
                    row.lengths[Role::Scales as usize] = Length::RowsIfGiven;
                }
                Argument::Routing => {
                    row.routes = true;
                    row.lengths[Role::Ids as usize] = Length::Routed;
                    row.lengths[Role::Handle as usize] = Length::Routed;
                }
                Argument::Root => row.has_root = true,
                Argument::Peer => row.has_peer = true,
            }
            rest = later;
        }
        row
    }

    pub(super) const fn scanning(self) -> Self {
        Self { reduces: true, scans: true, ..self }
    }

    /// Gives it all the buffers of a routing.
    pub(super) const fn dispatching(mut self) -> Self {
        let mut role = Role::Ids as usize;
        while role < Role::ALL.len() {
            self.lengths[role] = Length::Routed;
            role += 1;
        }
        self
    }

    #[inline]
    pub const fn length(&self, role: Role) -> Length {
        self.lengths[role as usize]
    }

    /// The runs in the longest buffer that any of `ranks` ranks has.
    #[inline]
    pub const fn longest(&self, ranks: usize) -> usize {
        if self.has_run_per_rank { ranks } else { self.has_count as usize }
    }

    /// The roles of its buffers, in the order of the arguments.
    #[inline]
    pub fn buffers(&self) -> impl Iterator<Item = Role> + use<> {
        self.arguments
            .iter()
            .flat_map(|argument| match argument {
                Argument::Buffer(role, _) => core::slice::from_ref(role),
                Argument::Norm => &[Role::Weight, Role::Scales],
                Argument::Routing => &Role::ALL[Role::Ids as usize..],
                _ => &[],
            })
            .copied()
    }

    /// Those of them that come with lists.
    #[inline]
    pub fn listed(&self) -> impl Iterator<Item = Role> {
        self.buffers().filter(|&role| self.length(role) == Length::Listed)
    }
}

/// An operation's docs. They are apart from its [`Row`], so that no library carries them.
#[derive(Clone, Copy, Debug)]
pub struct Wording {
    pub doc: &'static str,
    /// C has no lengths, so this speaks of `count` and of NULL.
    pub c: &'static str,
    /// What follows the function's name.
    pub go: &'static str,
}
