//! How both ends of a new connection prove the secret without sending it.
//!
//! 1. The listener greets: magic, version, its id and a nonce.
//! 2. The dialler asks: magic, version, its purpose, a nonce, and a MAC of all so far.
//! 3. The listener answers with another MAC of all so far, or with zeros if the first was wrong.
//!
//! The magic and the version keep their place in every version.

use hmac_sha256::{HMAC, Hash};
use rustix::io;

use super::{Socket, digest, random};
use crate::{
    Error, ErrorKind, Result,
    bootstrap::wire::{Reader, VERSION, Writer, malformed},
};

const MAGIC: &[u8; 4] = b"wccl";
const HEADER: usize = 6;
const NONCE: usize = 16;
pub const MAC: usize = 32;
pub const GREETING: usize = HEADER + 8 + NONCE;
pub const REQUEST: usize = HEADER + 9 + NONCE + MAC;

/// The secret of one job.
#[derive(Clone, Copy)]
pub struct Key([u8; 32]);

impl Key {
    pub fn new(secret: &[u8]) -> Self {
        Self(Hash::hash(secret))
    }

    /// Tells a listener that has many keys which one is meant.
    pub fn label(&self) -> u64 {
        digest(&[b"label", &self.0])
    }

    fn has_signed(&self, greeting: &[u8], request: &[u8], mac: &[u8; MAC]) -> bool {
        HMAC::verify([greeting, request].concat(), self.0, mac)
    }

    fn sign(&self, greeting: &[u8], request: &[u8]) -> [u8; MAC] {
        HMAC::mac([greeting, request].concat(), self.0)
    }

    pub(super) fn request(&self, greeting: &[u8], purpose: Purpose) -> Result<Vec<u8>> {
        let (kind, rank, tag) = match purpose {
            Purpose::CheckIn { label } => (0, label as u32 as usize, (label >> 32) as u32),
            Purpose::Control { rank } => (1, rank, 0),
            Purpose::Data { rank, tag } => (2, rank, tag),
        };
        let mut request = header();
        request.u8(kind).u32(rank as u32).u32(tag).raw(&random::<NONCE>()?);
        let mac = self.sign(greeting, &request.0);
        Ok(request.raw(&mac).finish())
    }

    /// The purpose of a request that proves the secret.
    pub(super) fn verify(&self, greeting: &[u8], request: &[u8]) -> Result<Purpose> {
        let mut reader = Reader(request);
        let signed = reader.raw(REQUEST - MAC)?;
        match self.has_signed(greeting, signed, &reader.array()?) {
            true => claimed_purpose(signed),
            false => Err(malformed()),
        }
    }

    /// Covers the request's own MAC too, so neither can stand in for the other.
    pub(super) fn answer(&self, greeting: &[u8], request: &[u8]) -> [u8; MAC] {
        self.sign(greeting, request)
    }

    pub(super) fn is_answer(&self, greeting: &[u8], request: &[u8], answer: &[u8; MAC]) -> bool {
        self.has_signed(greeting, request, answer)
    }
}

/// What a request says of itself, true or not.
pub fn claimed_purpose(request: &[u8]) -> Result<Purpose> {
    let mut reader = Reader(request);
    reader.raw(HEADER)?;
    match (reader.u8()?, reader.u32()?, reader.u32()?) {
        (0, low, high) => Ok(Purpose::CheckIn { label: u64::from(high) << 32 | u64::from(low) }),
        (1, rank, _) => Ok(Purpose::Control { rank: rank as usize }),
        (2, rank, tag) => Ok(Purpose::Data { rank: rank as usize, tag }),
        _ => Err(malformed()),
    }
}

/// Why a connection is made, and by which rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    CheckIn { label: u64 },
    Control { rank: usize },
    Data { rank: usize, tag: u32 },
}

pub fn header() -> Writer {
    let mut writer = Writer::default();
    writer.raw(MAGIC).u16(VERSION);
    writer
}

pub fn greeting(listener: u64) -> Result<Vec<u8>> {
    Ok(header().u64(listener).raw(&random::<NONCE>()?).finish())
}

pub fn listener_of(greeting: &[u8]) -> Option<u64> {
    Reader(greeting.get(HEADER..)?).u64().ok()
}

/// What the start of a greeting or a request says about its sender.
#[derive(Debug, PartialEq, Eq)]
pub enum Sender {
    Plausible,
    Stranger,
    Version(u16),
}

pub fn sender(start: &[u8]) -> Sender {
    if start.iter().zip(MAGIC).any(|(a, b)| a != b) {
        return Sender::Stranger;
    }
    match Reader(start.get(MAGIC.len()..).unwrap_or_default()).u16() {
        Ok(version) if version != VERSION => Sender::Version(version),
        _ => Sender::Plausible,
    }
}

pub fn other_version(who: &str, version: u16) -> Error {
    let message = format_args!(
        "{who} has wire version {version} and this rank has wire version {VERSION}: run the same \
         release of wccl everywhere"
    );
    Error::new(ErrorKind::Mismatch, message)
}

/// A message of `N` bytes as it trickles in. Nothing after it is read.
pub struct Partial<const N: usize> {
    pub bytes: [u8; N],
    filled: usize,
}

impl<const N: usize> Partial<N> {
    pub fn new() -> Self {
        Self { bytes: [0; N], filled: 0 }
    }

    pub fn so_far(&self) -> &[u8] {
        &self.bytes[..self.filled]
    }

    /// Whether the message is complete.
    pub fn read(&mut self, socket: &Socket) -> io::Result<bool> {
        self.filled += socket.read(&mut self.bytes[self.filled..])?;
        Ok(self.filled == N)
    }
}
