//! What carries a link's frames.

use std::{io, net::TcpStream};

use super::{Incoming, Shipment};
use crate::bootstrap::DataSocket;

/// How far data has come.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::link) enum Way {
    /// It is on the wire.
    Left,
    /// The peer's host has it.
    Arrived,
}

/// No call blocks, and each returns how many bytes it moved.
pub(in crate::link) trait Wire: Send + Sync {
    /// Whether everything goes through the socket. If not, the wire itself puts bulk payloads at
    /// the same place in the peer's inbox, before the frames that follow them arrive.
    fn is_stream(&self) -> bool;
    fn send(&self, socket: &TcpStream, shipment: &mut Shipment) -> io::Result<usize>;
    fn receive(&self, socket: &TcpStream, incoming: &mut Incoming) -> io::Result<usize>;
    /// How many of the last bytes that it took have not come this far.
    fn short_of(&self, way: Way, socket: &DataSocket) -> usize;
}
