//! The encoding of control messages: little-endian numbers and length-prefixed bytes.

use std::net::IpAddr;

use crate::{Error, ErrorKind, Result};

/// Raised whenever anything that ranks exchange changes, the FIFO layout included.
pub(crate) const VERSION: u16 = 6;
/// The longest message, in bytes.
pub(crate) const MESSAGE_LIMIT: usize = 16 << 20;

const KINDS: [ErrorKind; 10] = [
    ErrorKind::Internal,
    ErrorKind::InvalidArgument,
    ErrorKind::InvalidUsage,
    ErrorKind::Unsupported,
    ErrorKind::Gpu,
    ErrorKind::System,
    ErrorKind::Remote,
    ErrorKind::Mismatch,
    ErrorKind::Timeout,
    ErrorKind::Aborted,
];

pub(crate) fn malformed() -> Error {
    Error::new(ErrorKind::Remote, "another rank sent a malformed message")
}

/// Builds a message.
#[derive(Default)]
pub(crate) struct Writer(pub Vec<u8>);

/// Takes a message apart. Every length is checked against the bytes that are really there.
pub(crate) struct Reader<'a>(pub &'a [u8]);

macro_rules! numbers {
    ($($number:ident)*) => {
        impl Writer {$(
            pub fn $number(&mut self, value: $number) -> &mut Self {
                self.raw(&value.to_le_bytes())
            }
        )*}
        impl Reader<'_> {$(
            pub fn $number(&mut self) -> Result<$number> {
                self.array().map($number::from_le_bytes)
            }
        )*}
    };
}
numbers!(u8 u16 u32 u64);

impl Writer {
    /// Bytes whose length the reader knows.
    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.extend_from_slice(bytes);
        self
    }

    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.u32(bytes.len() as u32).raw(bytes)
    }

    pub fn text(&mut self, text: &str) -> &mut Self {
        self.bytes(text.as_bytes())
    }

    pub fn address(&mut self, address: IpAddr) -> &mut Self {
        match address {
            IpAddr::V4(v4) => self.u8(4).raw(&v4.octets()),
            IpAddr::V6(v6) => self.u8(6).raw(&v6.octets()),
        }
    }

    pub fn error(&mut self, error: &Error) -> &mut Self {
        let kind = KINDS.iter().position(|&kind| kind == error.kind()).unwrap_or(0);
        let rank = error.rank().map_or(u32::MAX, |rank| rank as u32);
        self.u8(kind as u8).u32(rank).text(&error.to_string())
    }

    pub fn finish(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.0)
    }
}

impl<'a> Reader<'a> {
    pub fn raw(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(malformed)
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        self.raw(N)?.try_into().map_err(|_| malformed())
    }

    pub fn bytes(&mut self) -> Result<&'a [u8]> {
        let length = self.u32()?;
        self.raw(length as usize)
    }

    pub fn text(&mut self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| malformed())
    }

    /// A rank of a communicator of `size`.
    pub fn rank(&mut self, size: usize) -> Result<usize> {
        Some(self.u32()? as usize).filter(|&rank| rank < size).ok_or_else(malformed)
    }

    pub fn address(&mut self) -> Result<IpAddr> {
        match self.u8()? {
            4 => self.array::<4>().map(IpAddr::from),
            6 => self.array::<16>().map(IpAddr::from),
            _ => Err(malformed()),
        }
    }

    pub fn error(&mut self) -> Result<Error> {
        let kind = *KINDS.get(usize::from(self.u8()?)).ok_or_else(malformed)?;
        let rank = self.u32()?;
        let error = Error::new(kind, self.text()?);
        Ok(if rank == u32::MAX { error } else { error.blaming(rank as usize) })
    }
}
