//! `host:port` as people type it.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs},
};

use crate::{Error, Result, bootstrap::net::Reach};

#[derive(Debug, PartialEq, Eq)]
pub struct Address {
    host: String,
    pub port: u16,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let bare = lower.strip_prefix("tcp://").unwrap_or(&lower).trim_end_matches('/');
        let parsed = bare.rsplit_once(':').and_then(|(host, port)| {
            let host = host.trim();
            let bracketed = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
            let host = bracketed.or((!host.contains(':')).then_some(host))?;
            let allowed = |c: char| c.is_ascii_alphanumeric() || ".-_:%".contains(c);
            let port = port.trim().parse().ok().filter(|&port| port != 0)?;
            let host = host.to_owned();
            (!host.is_empty() && host.chars().all(allowed)).then_some(Self { host, port })
        });
        parsed.ok_or_else(|| {
            Error::invalid(format_args!(
                "address is {text:?}: expected host:port with a port from 1 to 65535, such as \
                 box1:29500, 10.0.0.1:29500 or [fd00::1]:29500"
            ))
        })
    }

    /// A job that meets on loopback opens no port to the network. Only the text counts, as a
    /// host's own name often resolves to loopback there.
    pub fn reach(&self) -> Reach {
        let loopback = self.host.parse().is_ok_and(|host: IpAddr| host.is_loopback());
        if loopback || self.host == "localhost" { Reach::Loopback } else { Reach::Anywhere }
    }

    /// Where rank 0 listens, by preference.
    pub fn to_listen_on(&self) -> [SocketAddr; 2] {
        let hosts: [IpAddr; 2] = match (self.reach(), self.host.parse()) {
            (Reach::Loopback, Ok(host)) => [host; 2],
            (Reach::Loopback, Err(_)) => [Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()],
            (Reach::Anywhere, _) => [Ipv6Addr::UNSPECIFIED.into(), Ipv4Addr::UNSPECIFIED.into()],
        };
        hosts.map(|host| SocketAddr::new(host, self.port))
    }

    pub fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match self.reach() {
            Reach::Loopback => {
                let mut addresses = self.to_listen_on().to_vec();
                addresses.dedup();
                Ok(addresses)
            }
            Reach::Anywhere => Ok((&self.host[..], self.port).to_socket_addrs()?.collect()),
        }
    }
}
