//! What a rank has heard from the others, and the messages that say it.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
    time::Instant,
};

use crate::{
    Error, Result,
    bootstrap::{
        net::{Connection, DataSocket, Poller, Socket, how_it_ended},
        wire::{Reader, Writer, malformed},
    },
};

/// The most ranks of which all pairs are connected.
pub(super) const ALL_PAIRS: usize = wccl_core::descriptor::MAX_PORTS;

/// The first byte of a message.
pub(super) mod kind {
    /// A tag and bytes.
    pub const MAIL: u8 = 0;
    /// The error that ended the communicator.
    pub const FAILURE: u8 = 1;
    /// A rank and how it was lost.
    pub const LOST: u8 = 2;
    /// A rank that aborted. It stays connected, and may still shrink.
    pub const ABORTED: u8 = 3;
    /// The sender's last message, with its last bulletin.
    pub const GOODBYE: u8 = 4;
    /// The sender's watchdog's latest word. The next waits for a receipt.
    pub const BULLETIN: u8 = 5;
    pub const RECEIPT: u8 = 6;
    /// The sender's last bulletin. It makes no more calls, but stays connected and may still split.
    pub const FINISHED: u8 = 7;
}

/// Sized so that a bulletin never makes its buffer grow.
const BULLETIN_ROOM: usize = 2048;

/// Why a rank makes no more calls. It becomes an error only for a rank that waits for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Departure {
    Closed,
    Aborted,
    /// As in `died or exited`.
    Lost(String),
}

impl Departure {
    /// What follows the rank's name.
    pub fn phrase(&self) -> &str {
        match self {
            Self::Closed => "closed its communicator",
            Self::Aborted => "aborted its communicator",
            Self::Lost(how) => how,
        }
    }
}

/// What is known of one rank.
#[derive(Default)]
pub(crate) struct News {
    pub(super) departure: Option<Departure>,
    /// The end of its calls or of a data connection, which counts while nothing better is known.
    pub(super) suspicion: Option<Departure>,
    /// Empty until its watchdog has spoken.
    pub bulletin: Vec<u8>,
    /// When our bulletin went out, if the rank has yet to confirm it.
    pub unanswered_since: Option<Instant>,
    /// Our bulletin has changed since then.
    outdated: bool,
    /// It can send nothing more.
    pub(super) gone: bool,
    /// A thread is dialling it, so that we hear from it.
    pub(super) dialling: bool,
    /// How often it has led a shrink of ours, or we one of its.
    pub(super) shrinks: u64,
    pub(super) data: Vec<Weak<DataSocket>>,
    pub(super) credits: Weak<DataSocket>,
}

impl News {
    pub fn departure(&self) -> Option<&Departure> {
        self.departure.as_ref().or(self.suspicion.as_ref())
    }

    /// Whether it has left, and all that it sent before has arrived. A rank that aborts keeps its
    /// connections, and promises nothing.
    pub fn is_over(&self) -> bool {
        self.departure().is_some_and(|departure| {
            *departure == Departure::Aborted || self.data().all(|data| data.has_ended())
        })
    }

    /// Whether more than its data connection has gone.
    pub fn has_left(&self) -> bool {
        self.departure.is_some()
    }

    /// The data connections to it, if it is reached over a network.
    pub fn data(&self) -> impl Iterator<Item = Arc<DataSocket>> {
        self.data.iter().filter_map(Weak::upgrade)
    }

    /// Changes whenever bytes move on any of them.
    pub fn traffic(&self) -> (u64, usize) {
        self.data().map(|data| data.traffic()).fold((0, 0), |a, b| (a.0 + b.0, a.1 + b.1))
    }
}

pub(super) struct Link {
    pub peer: usize,
    pub connection: Connection,
}

pub(super) struct Mail {
    pub peer: usize,
    pub tag: u64,
    pub bytes: Vec<u8>,
}

#[derive(Default)]
pub(super) struct State {
    /// A pair has two if both dialled at once. Each end writes to the first that it knew of.
    pub links: Vec<Link>,
    pub mail: VecDeque<Mail>,
    /// Data connections that have yet to be accepted, by peer and tag.
    pub callers: Vec<(usize, u32, Socket)>,
    /// How many waits need the hatch open.
    pub expected_calls: usize,
    pub news: Vec<News>,
    /// The failure that another rank told us of.
    pub reported: Option<Error>,
    /// The message that told the others of our failure.
    pub notice: Option<Vec<u8>>,
    /// Why a connection cannot be let in just now.
    pub starved: Option<Error>,
    pub left_at: Option<Instant>,
    has_finished: bool,
    bulletin: Vec<u8>,
}

impl State {
    pub fn new(size: usize) -> Self {
        let news = (0..size).map(|_| News::default()).collect();
        Self { news, bulletin: Vec::with_capacity(BULLETIN_ROOM), ..Self::default() }
    }

    pub fn link(&mut self, peer: usize) -> Option<&mut Connection> {
        self.links.iter_mut().find(|link| link.peer == peer).map(|link| &mut link.connection)
    }

    /// Whether `peer` is connected, or known to be gone.
    pub fn is_settled(&self, peer: usize) -> bool {
        self.news[peer].gone || self.links.iter().any(|link| link.peer == peer)
    }

    pub fn add_link(&mut self, peer: usize, socket: Socket) {
        socket.watch_host(false);
        let mut connection = Connection::new(socket);
        if let Some(notice) = &self.notice {
            connection.send(&[notice]);
        }
        if self.has_finished {
            connection.send(&[&[kind::FINISHED], &self.bulletin]);
        }
        self.links.push(Link { peer, connection });
        self.news[peer].bulletin.reserve(BULLETIN_ROOM);
        self.news[peer].outdated = !self.bulletin.is_empty();
    }

    pub fn take_mail(&mut self, wanted: impl Fn(&Mail) -> bool) -> Option<Mail> {
        self.mail.remove(self.mail.iter().position(wanted)?)
    }

    pub fn tell_all(&mut self, parts: &[&[u8]]) {
        self.links.iter_mut().for_each(|link| link.connection.send(parts));
    }

    pub fn post_bulletin(&mut self, bulletin: &[u8]) {
        if self.bulletin != bulletin {
            self.bulletin.clear();
            self.bulletin.extend_from_slice(bulletin);
            self.news.iter_mut().for_each(|news| news.outdated = true);
            self.send_bulletins();
        }
    }

    /// At most one is in flight to a rank. More would fill the socket of a stopped process, which
    /// the kernel would then take for a lost host.
    pub fn send_bulletins(&mut self) {
        for link in &mut self.links {
            let news = &mut self.news[link.peer];
            if news.outdated && news.unanswered_since.is_none() {
                link.connection.send(&[&[kind::BULLETIN], &self.bulletin]);
                (news.outdated, news.unanswered_since) = (false, Some(Instant::now()));
            }
        }
    }

    pub fn say_finished(&mut self) {
        self.has_finished = true;
        self.tell_all(&[&[kind::FINISHED], &self.bulletin.clone()]);
    }

    pub fn say_goodbye(&mut self) {
        let bulletin = std::mem::take(&mut self.bulletin);
        self.tell_all(&[&[kind::GOODBYE], &bulletin]);
        self.left_at = Some(Instant::now());
    }

    /// Records a loss or an abort, and passes it on if not everyone is connected to that rank.
    pub fn note(&mut self, rank: usize, departure: Departure) {
        if self.news[rank].departure.is_some() {
            return;
        }
        if self.news.len() > ALL_PAIRS {
            let mut message = Writer::default();
            match &departure {
                Departure::Lost(how) => message.u8(kind::LOST).u32(rank as u32).text(how),
                _ => message.u8(kind::ABORTED).u32(rank as u32),
            };
            self.tell_all(&[&message.0]);
        }
        self.news[rank].departure = Some(departure);
    }

    /// Reads and writes the links that `poller` found ready, and drops those that have ended.
    pub fn exchange(&mut self, poller: &Poller) {
        let mut index = 0;
        while index < self.links.len() {
            let Link { peer, connection } = &mut self.links[index];
            if !poller.found(&connection.socket) {
                index += 1;
                continue;
            }
            let (peer, size) = (*peer, self.news.len());
            let mut post = Post::default();
            let outcome = connection.exchange(|message| {
                post.read(message, peer, size, &mut self.news[peer], &mut self.mail)
            });
            if post.wants_receipt && !post.goodbye {
                connection.send(&[&[kind::RECEIPT]]);
            }
            self.reported = self.reported.take().or(post.failure);
            post.departures.into_iter().for_each(|(rank, how)| self.note(rank, how));
            if outcome.is_ok() && !post.goodbye {
                index += 1;
                continue;
            }
            self.links.remove(index).connection.hang_up();
            self.news[peer].gone = self.link(peer).is_none();
            let departure = &mut self.news[peer].departure;
            match outcome {
                _ if *departure == Some(Departure::Aborted) || self.left_at.is_some() => {}
                Err(error) if !post.goodbye => {
                    self.note(peer, Departure::Lost(how_it_ended(error).into()));
                }
                // A rank that could not dial it may have taken it for lost.
                _ => *departure = Some(Departure::Closed),
            }
        }
    }
}

/// What the messages from one link call for.
#[derive(Default)]
struct Post {
    failure: Option<Error>,
    departures: Vec<(usize, Departure)>,
    wants_receipt: bool,
    goodbye: bool,
}

impl Post {
    fn read(
        &mut self,
        message: &[u8],
        peer: usize,
        size: usize,
        news: &mut News,
        mail: &mut VecDeque<Mail>,
    ) -> Result<()> {
        let mut reader = Reader(message);
        match reader.u8()? {
            kind::MAIL => mail.push_back(Mail { peer, tag: reader.u64()?, bytes: reader.0.into() }),
            kind::FAILURE => _ = self.failure.get_or_insert(reader.error()?),
            kind::LOST => {
                self.departures.push((reader.rank(size)?, Departure::Lost(reader.text()?.into())));
            }
            kind::ABORTED => self.departures.push((reader.rank(size)?, Departure::Aborted)),
            kind @ (kind::BULLETIN | kind::FINISHED | kind::GOODBYE) => {
                news.bulletin.clear();
                news.bulletin.extend_from_slice(reader.0);
                if kind == kind::FINISHED {
                    news.suspicion = Some(Departure::Closed);
                }
                self.wants_receipt |= kind == kind::BULLETIN;
                self.goodbye |= kind == kind::GOODBYE;
            }
            kind::RECEIPT => news.unanswered_since = None,
            _ => return Err(malformed()),
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_message_names_a_rank_that_does_not_exist() {
        let samples: [&[u8]; 5] = [
            b"\0tagtagtamail",
            b"\x01\x06\0\0\0\0\x01\0\0\0x",
            b"\x02\x01\0\0\0\x01\0\0\0x",
            b"\x03\x02\0\0\0",
            b"\x05x",
        ];
        crate::bootstrap::fuzz::mutants(&samples, |bytes| {
            let mut post = Post::default();
            let outcome = post.read(bytes, 0, 3, &mut News::default(), &mut VecDeque::new());
            assert!(outcome.is_ok() || !samples.contains(&bytes));
            assert!(post.departures.iter().all(|&(rank, _)| rank < 3));
        });
    }
}
