//! Whether the host at the other end of a connection answers. A stopped process still passes: its
//! kernel answers.

use std::{
    os::fd::{AsFd, AsRawFd},
    time::{Duration, Instant},
};

use rustix::net::sockopt;

use super::Socket;

/// A host is unreachable once its kernel has not answered for this long.
pub(in crate::bootstrap) const SILENCE_LIMIT: Duration = Duration::from_secs(13);
/// A communicator's connections outlast an outage up to this long. Any limit at all keeps the
/// kernel from calling a dead host for ever on behalf of a dead process.
const OUTAGE_LIMIT: Duration = Duration::from_secs(24 * 3600);
/// An idle connection is probed after this long, which also keeps it in a firewall's memory.
const IDLE: Duration = Duration::from_secs(3);
const PROBE_PERIOD: Duration = Duration::from_secs(1);

impl Socket {
    /// Has the kernel probe the other host. Unless it `gives_up` on a silent one, whoever waits for
    /// that host keeps a [`Vigil`].
    pub(in crate::bootstrap) fn watch_host(&self, gives_up: bool) {
        let limit = if gives_up { SILENCE_LIMIT } else { OUTAGE_LIMIT };
        // Where an option is missing, a lost host is only noticed later.
        let _ = sockopt::set_tcp_nodelay(self, true);
        let _ = sockopt::set_tcp_keepidle(self, IDLE);
        let _ = sockopt::set_tcp_keepintvl(self, PROBE_PERIOD);
        let _ = sockopt::set_tcp_user_timeout(self, limit.as_millis() as u32);
        let _ = sockopt::set_socket_keepalive(self, true);
    }
}

/// One wait's watch over one connection. Only packets that go unanswered during the wait count,
/// and the last must be recent: after an outage the kernel may not have tried again yet.
#[derive(Clone, Copy, Default)]
pub struct Vigil {
    /// How many tries had gone unanswered at the last look.
    tries: Option<u8>,
    /// When the first new one was seen, and the first that is late enough to be the last.
    first: Option<Instant>,
    last: Option<Instant>,
}

impl Vigil {
    /// Takes another look, and returns whether the other host is to be given up.
    pub fn is_in_vain(&mut self, socket: Option<impl AsFd>) -> bool {
        let silent = socket.and_then(tcp_info).filter(|info| {
            let silence = info.tcpi_last_ack_recv.min(info.tcpi_last_data_recv);
            Duration::from_millis(silence.into()) > IDLE + 2 * PROBE_PERIOD
        });
        let Some(info) = silent else {
            *self = Self::default();
            return false;
        };
        let tries = info.tcpi_retransmits.wrapping_add(info.tcpi_probes);
        if self.tries.replace(tries).is_some_and(|earlier| earlier != tries)
            && self.first.get_or_insert_with(Instant::now).elapsed() >= SILENCE_LIMIT - PROBE_PERIOD
        {
            self.last.get_or_insert_with(Instant::now);
        }
        self.last.is_some_and(|last| last.elapsed() >= PROBE_PERIOD)
    }
}

fn tcp_info(socket: impl AsFd) -> Option<libc::tcp_info> {
    let (socket, mut length) = (socket.as_fd().as_raw_fd(), size_of::<libc::tcp_info>() as _);
    // SAFETY: the struct is plain numbers, and the kernel writes at most `length` bytes of it.
    unsafe {
        let mut info: libc::tcp_info = std::mem::zeroed();
        let to = (&raw mut info).cast();
        (libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, to, &mut length) == 0)
            .then_some(info)
    }
}
