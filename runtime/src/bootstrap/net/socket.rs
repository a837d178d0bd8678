//! Non-blocking sockets, and waiting for them.

use std::{
    net::{SocketAddr, TcpStream},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd},
    time::Duration,
};

use rustix::{
    event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll},
    io::{self, Errno},
    net::{self, AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, sockopt},
};

use super::{Exit, fork};
use crate::{Result, error::system_error};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

struct Withheld(RawFd);

impl Drop for Withheld {
    fn drop(&mut self) {
        fork::release(self.0);
    }
}

/// A TCP socket that forked children do not inherit.
pub struct Socket {
    /// Declared first, so that it is dropped before the descriptor.
    _withheld: Withheld,
    descriptor: OwnedFd,
}

impl Socket {
    fn own(descriptor: OwnedFd) -> Self {
        fork::withhold(descriptor.as_raw_fd());
        Self { _withheld: Withheld(descriptor.as_raw_fd()), descriptor }
    }

    fn open(address: SocketAddr) -> io::Result<Self> {
        let family = if address.is_ipv4() { AddressFamily::INET } else { AddressFamily::INET6 };
        net::socket_with(family, SocketType::STREAM, FLAGS, None).map(Self::own)
    }

    /// Linux allows this to every user since 5.7, and to the privileged before that.
    fn keep_to(&self, interface: &str) -> io::Result<()> {
        let (name, length) = (interface.as_ptr().cast(), interface.len() as libc::socklen_t);
        let (socket, option) = (self.descriptor.as_raw_fd(), libc::SO_BINDTODEVICE);
        // SAFETY: the pointer and the length are those of the name.
        match unsafe { libc::setsockopt(socket, libc::SOL_SOCKET, option, name, length) } {
            0 => Ok(()),
            _ => Err(Errno::from_io_error(&std::io::Error::last_os_error()).unwrap_or(Errno::PERM)),
        }
    }

    /// With an interface, only for connections that arrive by it, which then also answer by it.
    pub(super) fn listen(address: SocketAddr, interface: Option<&str>) -> io::Result<Self> {
        let socket = Self::open(address)?;
        interface.map_or(Ok(()), |name| socket.keep_to(name))?;
        socket.start_listening(address)
    }

    /// Beside this user's other listeners that allow it.
    pub(super) fn listen_with_others(address: SocketAddr) -> io::Result<Self> {
        let socket = Self::open(address)?;
        socket.allow_others()?;
        socket.start_listening(address)
    }

    /// On a socket that already listens, this lets in only [`Self::listen_with_others`].
    pub(super) fn allow_others(&self) -> io::Result<()> {
        sockopt::set_socket_reuseport(self, true)
    }

    fn start_listening(self, address: SocketAddr) -> io::Result<Self> {
        sockopt::set_socket_reuseaddr(&self, address.port() != 0)?;
        if address.is_ipv6() {
            sockopt::set_ipv6_v6only(&self, false)?;
        }
        net::bind(&self, &address)?;
        net::listen(&self, 4096)?;
        Ok(self)
    }

    /// Listens on the first of `addresses` that this host has.
    pub(super) fn at_first(
        addresses: &[SocketAddr],
        listen: impl Fn(SocketAddr) -> io::Result<Self>,
    ) -> io::Result<Self> {
        let is_ours = |it: &_| !matches!(it, Err(Errno::ADDRNOTAVAIL | Errno::AFNOSUPPORT));
        addresses.iter().copied().map(listen).find(is_ours).unwrap_or(Err(Errno::ADDRNOTAVAIL))
    }

    pub(super) fn accept(&self) -> io::Result<Self> {
        net::accept_with(self, FLAGS).map(Self::own)
    }

    /// Starts to connect. A failure shows in the first read.
    pub(super) fn connect(address: SocketAddr, exit: Option<&Exit>) -> io::Result<Self> {
        let socket = Self::open(address)?;
        if let Some(exit) = exit {
            exit.device.as_ref().map_or(Ok(()), |name| socket.keep_to(name))?;
            net::bind(&socket, &exit.source)?;
        }
        match net::connect(&socket, &address) {
            Ok(()) | Err(Errno::INPROGRESS | Errno::INTR) => Ok(socket),
            Err(error) => Err(error),
        }
    }

    /// Makes closing reset the connection, which leaves no port waiting in `TIME_WAIT`.
    pub(super) fn reset_on_close(&self) {
        let _ = sockopt::set_socket_linger(self, Some(Duration::ZERO));
    }

    /// The bytes read, zero if there are none yet. The end of the stream is `Errno::PIPE`.
    pub(super) fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        match net::recv(self, buffer, RecvFlags::empty()) {
            Ok((0, _)) => Err(Errno::PIPE),
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            outcome => outcome.map(|(length, _)| length),
        }
    }

    /// The bytes written, zero if there is no room.
    pub(super) fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match net::send(self, bytes, SendFlags::NOSIGNAL) {
            Err(Errno::AGAIN | Errno::INTR) => Ok(0),
            outcome => outcome,
        }
    }

    pub(super) fn is_readable(&self) -> bool {
        poll(&mut [PollFd::new(self, PollFlags::IN)], Some(&Timespec::default())) == Ok(1)
    }

    pub fn local(&self) -> io::Result<SocketAddr> {
        net::getsockname(self)?.try_into()
    }

    pub fn remote(&self) -> io::Result<SocketAddr> {
        net::getpeername(self)?.ok_or(Errno::NOTCONN)?.try_into()
    }

    /// An ordinary blocking stream, which waits for as long as its peer does not read.
    pub fn into_stream(self) -> Result<TcpStream> {
        self.watch_host(false);
        let stream = TcpStream::from(self.descriptor);
        stream.set_nonblocking(false).map_err(|e| system_error("cannot set up a socket", e))?;
        Ok(stream)
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// Ends another thread's [`Poller::wait`].
pub struct Waker(OwnedFd);

impl Waker {
    pub fn new() -> Result<Self> {
        let descriptor = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        descriptor.map(Self).map_err(|error| system_error("cannot open an eventfd", error))
    }

    pub fn wake(&self) {
        let _ = io::write(&self.0, &1u64.to_ne_bytes());
    }

    /// Whether `wake` was called since the last time.
    pub fn take(&self) -> bool {
        io::read(&self.0, &mut [0; 8]).is_ok()
    }
}

impl AsFd for Waker {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// A list of descriptors to wait for. It borrows none, so their owners can be unlocked meanwhile.
#[derive(Default)]
pub struct Poller {
    watched: Vec<libc::pollfd>,
    ready: Vec<RawFd>,
}

impl Poller {
    pub fn watch(&mut self, source: &impl AsFd, for_writing_too: bool) {
        let events = libc::POLLIN | if for_writing_too { libc::POLLOUT } else { 0 };
        self.watched.push(libc::pollfd { fd: source.as_fd().as_raw_fd(), events, revents: 0 });
    }

    /// Waits until something is ready, and empties the list.
    pub fn wait(&mut self, limit: Duration) {
        let milliseconds = limit.as_micros().div_ceil(1000) as i32;
        let Self { watched, ready } = self;
        // SAFETY: the pointer and the length are those of the vector.
        unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, milliseconds) };
        ready.clear();
        ready.extend(watched.drain(..).filter(|one| one.revents != 0).map(|one| one.fd));
    }

    /// Whether the last wait found it ready.
    pub fn found(&self, source: &impl AsFd) -> bool {
        self.ready.contains(&source.as_fd().as_raw_fd())
    }
}
