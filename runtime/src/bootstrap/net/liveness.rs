//! Whether the host at the other end of a connection answers.

use std::time::Duration;

use rustix::net::sockopt;

use super::Socket;

/// A host is unreachable once its kernel has not answered for this long. Sending starts the count
/// anew, so noticing can take twice as long.
const SILENCE_LIMIT_MS: u32 = 13_000;

impl Socket {
    /// Has the kernel probe the other host. A stopped process still passes: its kernel answers.
    pub(super) fn watch_host(&self, on: bool) {
        // Where an option is missing, a lost host is only noticed later.
        let _ = sockopt::set_tcp_nodelay(self, true);
        let _ = sockopt::set_tcp_keepidle(self, Duration::from_secs(3));
        let _ = sockopt::set_tcp_keepintvl(self, Duration::from_secs(1));
        let _ = sockopt::set_tcp_user_timeout(self, if on { SILENCE_LIMIT_MS } else { 0 });
        let _ = sockopt::set_socket_keepalive(self, on);
    }
}
