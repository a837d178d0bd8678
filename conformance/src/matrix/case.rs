//! One case, and the name that identifies it.

use super::Values;
use std::fmt;
use wccl::{Algorithm, Channel, Compression, DataType, Operation, Operator, Transport};

/// One operation on one set of inputs. `Operation::Send` stands for a send with its receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Work {
    pub operation: Operation,
    pub data_type: DataType,
    /// `None` where data is only moved.
    pub operator: Option<Operator>,
    /// As NCCL counts: per peer where the buffer has a part for each. Or a routing's capacity.
    pub count: usize,
    /// Of the rows of a norm or a routing, or else 0.
    pub width: usize,
    pub routes: Option<Routes>,
    pub values: Values,
    pub in_place: bool,
    /// Each buffer starts a few elements off any wider alignment, differently on each rank.
    pub misaligned: bool,
}

/// Where the tokens of a dispatch go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Routes {
    /// Anywhere, and some nowhere.
    Uniform,
    OneRank,
    /// Most ranks have none.
    EmptyRanks,
    /// A token names an expert several times.
    Repeated,
}

impl Routes {
    pub const ALL: [Self; 4] = [Self::Uniform, Self::OneRank, Self::EmptyRanks, Self::Repeated];

    fn name(self) -> &'static str {
        ["uniform", "one-rank", "empty-ranks", "repeated-ids"][self as usize]
    }
}

/// The circumstances of the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mode {
    Plain,
    /// In one group with other calls.
    Grouped,
    /// Among other calls, each on a stream of its own.
    Streams,
    /// Captured with other calls; replayed, run eagerly and replayed, on new data each time.
    Graph,
    /// On the odd and on the even ranks at once, each in reverse order.
    Split,
    /// In registered memory.
    Registered,
    /// The same, but only on rank 0.
    OneRegistered,
    /// In a symmetric window.
    Window,
    /// After one rank has made the call with a bad argument.
    Refused(Fault),
}

/// A bad argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Fault {
    NullSend,
    NullRecv,
    NullBias,
    NullComm,
    NegativeRoot,
    LargeRoot,
    UnknownType,
    UnknownOperator,
    HugeCount,
}

/// The settings that the communicator is made with. The default leaves all to the library.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Setting {
    pub algorithm: Option<Algorithm>,
    pub channel: Option<Channel>,
    pub transport: Option<Transport>,
    pub compress: Option<Compression>,
}

/// One entry of the matrix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Case {
    pub work: Work,
    pub mode: Mode,
    pub ranks: usize,
    pub setting: Setting,
}

impl Mode {
    fn name(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Grouped => "grouped",
            Self::Streams => "streams",
            Self::Graph => "graph",
            Self::Split => "split",
            Self::Registered => "registered",
            Self::OneRegistered => "one-registered",
            Self::Window => "window",
            Self::Refused(Fault::NullSend) => "refused/null-send",
            Self::Refused(Fault::NullRecv) => "refused/null-recv",
            Self::Refused(Fault::NullBias) => "refused/null-bias",
            Self::Refused(Fault::NullComm) => "refused/null-comm",
            Self::Refused(Fault::NegativeRoot) => "refused/negative-root",
            Self::Refused(Fault::LargeRoot) => "refused/large-root",
            Self::Refused(Fault::UnknownType) => "refused/unknown-type",
            Self::Refused(Fault::UnknownOperator) => "refused/unknown-operator",
            Self::Refused(Fault::HugeCount) => "refused/huge-count",
        }
    }
}

impl Setting {
    /// The variables that ask for it.
    pub fn environment(self) -> impl Iterator<Item = (&'static str, &'static str)> {
        let algorithm = self.algorithm.map(|choice| ("WCCL_ALGO", choice.name()));
        let channel = self.channel.map(|choice| ("WCCL_CHANNEL", choice.name()));
        let transport = self.transport.map(|choice| ("WCCL_TRANSPORT", choice.name()));
        let compress = self.compress.map(|choice| ("WCCL_COMPRESS", choice.name()));
        [algorithm, channel, transport, compress].into_iter().flatten()
    }
}

impl Case {
    /// Whether each `/`-separated term of the filter is a word of the name. A term may list
    /// several words with commas, and a leading `!` negates it.
    pub fn matches(&self, filter: &str) -> bool {
        let name = self.to_string();
        filter.split('/').map(str::trim).filter(|term| !term.is_empty()).all(|term| {
            let words = term.trim_start_matches('!').split(',').map(str::trim);
            let mut found = words.flat_map(|word| name.split('/').zip(std::iter::repeat(word)));
            found.any(|(ours, word)| ours.eq_ignore_ascii_case(word)) != term.starts_with('!')
        })
    }
}

/// No name has all the words of another, so a name is a filter for that case alone.
impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Work {
            operation,
            data_type,
            operator,
            count,
            width,
            routes,
            values,
            in_place,
            misaligned,
        } = self.work;
        let operation = if operation == Operation::Send { "sendrecv" } else { operation.name() };
        let operator = operator.map_or("move", Operator::name);
        write!(f, "{operation}/{data_type}/{operator}/ranks={}/count={count}", self.ranks)?;
        if width > 0 {
            write!(f, "/width={width}")?;
        }
        routes.iter().try_for_each(|routes| write!(f, "/{}", routes.name()))?;
        let place = if in_place { "in-place" } else { "out-of-place" };
        let alignment = if misaligned { "misaligned" } else { "aligned" };
        write!(f, "/{}/{place}/{alignment}/{}/{}", values.name(), self.mode.name(), self.setting)
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Or the names of the link's exact cases would match these too.
        let joint = if self.compress.is_some() { "-" } else { "/" };
        let words = Vec::from_iter(self.environment().map(|(_, word)| word)).join(joint);
        f.write_str(if words.is_empty() { "auto" } else { &words })
    }
}

impl Work {
    /// Out of place and aligned, on any bits.
    pub fn moving(operation: Operation, data_type: DataType, count: usize) -> Self {
        let (values, in_place, misaligned) = (Values::Bits, false, false);
        Self {
            operation,
            data_type,
            operator: None,
            count,
            width: 0,
            routes: None,
            values,
            in_place,
            misaligned,
        }
    }
}

/// How many times the count fits an operation's send and receive buffers.
pub fn parts(operation: Operation, ranks: usize) -> (usize, usize) {
    match operation {
        Operation::AllGather | Operation::AllGatherV | Operation::Gather => (1, ranks),
        Operation::ReduceScatter | Operation::ReduceScatterV | Operation::Scatter => (ranks, 1),
        Operation::AllToAll | Operation::AllToAllV => (ranks, ranks),
        _ => (1, 1),
    }
}
