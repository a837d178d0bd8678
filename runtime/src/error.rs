//! The one error type.

use std::{fmt, io, sync::Arc};

use rustix::{
    io::Errno,
    process::{Resource, getrlimit},
};

/// The result of every call that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs. The [`Error`]'s message says the rest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An argument or a setting is wrong. Nothing was launched.
    InvalidArgument,
    /// The call is not allowed in this state.
    InvalidUsage,
    /// wccl lacks this feature, or has no kernels for this GPU.
    Unsupported,
    /// The GPU runtime failed.
    Gpu,
    /// The operating system failed, or a resource ran out.
    System,
    /// Another rank died, left or cannot be reached.
    Remote,
    /// Ranks disagree on a call or a setting.
    Mismatch,
    /// A rank did not arrive in time.
    Timeout,
    /// The communicator was aborted here.
    Aborted,
    /// A fault in wccl itself.
    Internal,
}

/// A failure, with a message that a person can act on.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    rank: Option<usize>,
    message: Arc<str>,
}

impl Error {
    /// An error of this kind with this message.
    pub fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        Self { kind, rank: None, message: message.to_string().into() }
    }

    /// An [`ErrorKind::InvalidArgument`]. The message names the argument.
    pub fn invalid(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// Records which rank is at fault.
    #[must_use]
    pub fn blaming(self, rank: usize) -> Self {
        Self { rank: Some(rank), ..self }
    }

    /// The same error about the communicator in which rank `r` is `numbers[r]`.
    pub(crate) fn renumbered(&self, numbers: &[usize]) -> Self {
        let renumber = |rank: usize| numbers.get(rank).copied().unwrap_or(rank);
        let mut pieces = self.message.split("rank ");
        let mut message = pieces.next().unwrap_or_default().to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(|c: char| c.is_ascii_digit());
            message += &match piece[..piece.len() - rest.len()].parse() {
                Ok(rank) => format!("rank {}{rest}", renumber(rank)),
                Err(_) => format!("rank {piece}"),
            };
        }
        Self { kind: self.kind, rank: self.rank.map(renumber), message: message.into() }
    }

    /// The class of the failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The rank at fault, where one is known.
    pub fn rank(&self) -> Option<usize> {
        self.rank
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

pub(crate) fn closed() -> Error {
    Error::new(ErrorKind::InvalidUsage, "the communicator is closed")
}

/// A failure of the operating system. If a resource ran out, the message names it.
pub(crate) fn system_error(what: impl fmt::Display, error: impl Into<io::Error>) -> Error {
    let error = error.into();
    let hint = match Errno::from_io_error(&error) {
        Some(Errno::MFILE) => {
            let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
            format!("; out of file descriptors: raise `ulimit -n` from {limit}")
        }
        Some(Errno::NFILE) => "; the system is out of file descriptors (fs.file-max)".into(),
        Some(Errno::NOMEM | Errno::NOBUFS) => "; out of memory (see also `ulimit -v`)".into(),
        Some(Errno::AGAIN) => "; out of threads or memory (`ulimit -u`, `ulimit -v`)".into(),
        None if error.kind() == io::ErrorKind::OutOfMemory => "; out of memory".into(),
        _ => String::new(),
    };
    Error::new(ErrorKind::System, format_args!("{what}: {error}{hint}"))
}
