//! The wire that is the socket itself.

use std::{
    io::{self, IoSlice, IoSliceMut},
    net::TcpStream,
};

use rustix::{
    io::Errno,
    net::{self, RecvAncillaryBuffer, RecvFlags, SendAncillaryBuffer, SendFlags, sockopt},
};

use super::{Incoming, Shipment, Way, Wire, shipment::MAX_PARTS};
use crate::bootstrap::DataSocket;

pub(in crate::link) struct Tcp;

impl Tcp {
    /// BBR paces each burst, and every ten seconds all but stops to measure the path. That suits a
    /// long download and not a collective, so it gives way here. Any other choice is left alone.
    pub fn tune(socket: &TcpStream) {
        if sockopt::tcp_congestion(socket).is_ok_and(|name| name.starts_with("bbr")) {
            _ = sockopt::set_tcp_congestion(socket, "cubic")
                .or_else(|_| sockopt::set_tcp_congestion(socket, "reno"));
        }
    }
}

/// A call that would block has moved nothing.
fn moved(outcome: rustix::io::Result<usize>) -> io::Result<usize> {
    match outcome {
        Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
        Err(Errno::AGAIN | Errno::INTR) => Ok(0),
        other => Ok(other?),
    }
}

impl Wire for Tcp {
    fn is_stream(&self) -> bool {
        true
    }

    fn send(&self, socket: &TcpStream, shipment: &mut Shipment) -> io::Result<usize> {
        let mut slices = [IoSlice::new(&[]); MAX_PARTS];
        for (slice, part) in slices.iter_mut().zip(&shipment.parts) {
            *slice = IoSlice::new(shipment.bytes(part));
        }
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = moved(match &slices[..shipment.parts.len()] {
            [only] => net::send(socket, only, flags),
            slices => net::sendmsg(socket, slices, &mut SendAncillaryBuffer::default(), flags),
        })?;
        shipment.advance(sent);
        Ok(sent)
    }

    fn short_of(&self, way: Way, socket: &DataSocket) -> usize {
        match way {
            Way::Left => socket.unsent(),
            Way::Arrived => socket.unconfirmed(),
        }
    }

    fn receive(&self, socket: &TcpStream, incoming: &mut Incoming) -> io::Result<usize> {
        let flags = RecvFlags::DONTWAIT;
        let received = moved(match incoming.space() {
            [[], frames] => net::recv(socket, frames, flags).map(|(bytes, _)| bytes),
            space => {
                let (mut slices, mut none) =
                    (space.map(IoSliceMut::new), RecvAncillaryBuffer::default());
                net::recvmsg(socket, &mut slices, &mut none, flags).map(|message| message.bytes)
            }
        })?;
        if received > 0 {
            incoming.advance(received)?;
        }
        Ok(received)
    }
}
