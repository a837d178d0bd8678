//! One reliable connection, with its completion queues and registered memory.

use std::{
    ffi::{CStr, c_int},
    io,
    ptr::null_mut,
};

use super::{abi::*, ports::Port, verbs::Card};
use crate::{
    Result,
    bootstrap::wire::{Reader, Writer},
    config::Settings,
    link::{
        mapping::Mapping,
        proxy::{Mailbox, Mailboxes},
    },
};

/// The longest message.
pub(super) const MESSAGE_BYTES: usize = 4096;
/// Requests that may be under way, and messages that may be waiting.
pub(super) const SENDS: usize = 64;
pub(super) const RECEIVES: usize = 128;
/// Inline sizes to ask for. Cards do not tell their limit: one refuses more, another grants less.
const INLINE_SIZES: [u32; 3] = [512, 96, 0];
/// The retry count that means without end: a receiver may be slow for any time.
const FOREVER: u8 = 7;

/// What the peer needs to connect and write.
#[derive(Clone, Copy, Default)]
pub(super) struct Endpoint {
    number: u32,
    pub inbox: u64,
    pub inbox_key: u32,
}

impl Endpoint {
    pub fn to_bytes(self) -> Vec<u8> {
        Writer::default().u32(self.number).u64(self.inbox).u32(self.inbox_key).finish()
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut reader = Reader(bytes);
        Ok(Self { number: reader.u32()?, inbox: reader.u64()?, inbox_key: reader.u32()? })
    }
}

#[derive(Clone, Copy)]
pub(super) enum Side {
    Send,
    Receive,
}

pub(super) struct QueuePair {
    /// Comes first, so that the card lets go of the memory before it is freed.
    card: Card,
    pair: usize,
    completions: [usize; 2],
    /// A buffer for each request, then one for each message.
    buffers: Mapping,
    buffers_key: u32,
    pub inbox: Mailbox,
    pub outbox: Mailbox,
    pub outbox_key: u32,
    pub inline_bytes: usize,
    pub local: Endpoint,
    pub remote: Endpoint,
}

impl QueuePair {
    pub fn new(port: &Port, mailboxes: &Mailboxes) -> Result<Self> {
        let (inbox, outbox) = (mailboxes.inbox.clone(), mailboxes.outbox.clone());
        let buffers = Mapping::private((SENDS + RECEIVES) * MESSAGE_BYTES)?;
        let mut card = Card::open(&port.card)?;
        let (verbs, domain) = (card.verbs, card.protection_domain()?);
        let whole = |mailbox: &Mailbox| (mailbox.at(0, mailbox.bytes), mailbox.bytes);
        // SAFETY: all three outlive the card, here and in `Self`.
        let ((buffers_key, _), (outbox_key, _), (_, inbox_key)) = unsafe {
            (
                card.register(domain, (buffers.start(), buffers.bytes()), ACCESS_LOCAL_WRITE)?,
                card.register(domain, whole(&outbox), ACCESS_LOCAL_WRITE)?,
                card.register(domain, whole(&inbox), ACCESS_LOCAL_WRITE | ACCESS_REMOTE_WRITE)?,
            )
        };
        let mut queue = |depth: usize| {
            // SAFETY: the context is open.
            let made =
                unsafe { (verbs.create_cq)(card.context(), depth as _, null_mut(), null_mut(), 0) };
            card.keep("make a completion queue on", made, verbs.destroy_cq)
                .map(|made| made as usize)
        };
        let completions = [queue(SENDS)?, queue(RECEIVES)?];
        let create = |inline: u32| {
            let mut init = QpInit {
                send_cq: completions[Side::Send as usize],
                recv_cq: completions[Side::Receive as usize],
                max_send_wr: SENDS as u32,
                max_recv_wr: RECEIVES as u32,
                max_send_sge: 1,
                max_recv_sge: 1,
                max_inline_data: inline,
                qp_type: QPT_RC,
                ..QpInit::default()
            };
            // SAFETY: the domain and the queues are this card's.
            (unsafe { (verbs.create_qp)(domain, &mut init) }, init)
        };
        let made = INLINE_SIZES.into_iter().map(create).find(|(made, _)| !made.is_null());
        let (made, granted) = made.unwrap_or((null_mut(), QpInit::default()));
        let pair = card.keep("make a queue pair on", made, verbs.destroy_qp)?;
        if granted.max_send_wr < SENDS as u32 || granted.max_recv_wr < RECEIVES as u32 {
            let short = io::Error::other("its queues are too short");
            return Err(card.failure("make a queue pair on", short));
        }
        // SAFETY: a queue pair begins like `Qp`.
        let number = unsafe { (*pair.cast::<Qp>()).qp_num };
        let local = Endpoint { number, inbox: inbox.at(0, 0) as u64, inbox_key };
        Ok(Self {
            card,
            pair: pair as usize,
            completions,
            buffers,
            buffers_key,
            inbox,
            outbox,
            outbox_key,
            inline_bytes: granted.max_inline_data as usize,
            local,
            remote: Endpoint::default(),
        })
    }

    /// Takes it through its states until it is ready to send, with every receive posted.
    pub fn connect(
        &mut self,
        [ours, theirs]: [&Port; 2],
        remote: Endpoint,
        settings: &Settings,
    ) -> Result<()> {
        let tuning = settings.ib_tuning;
        self.remote = remote;
        let mut attributes = QpAttributes {
            path_mtu: ours.mtu.min(theirs.mtu).into(),
            dest_qp_num: remote.number,
            qp_access_flags: ACCESS_REMOTE_WRITE as u32,
            ah_attr: Address {
                dgid: Gid(theirs.gid),
                sgid_index: ours.gid_index,
                hop_limit: u8::MAX,
                traffic_class: tuning.traffic_class.unwrap_or(0) as u8,
                dlid: theirs.lid,
                sl: tuning.service_level.unwrap_or(0) as u8,
                is_global: (ours.ethernet || ours.gid[..8] != theirs.gid[..8]).into(),
                port_num: ours.number,
                ..Address::default()
            },
            pkey_index: tuning.partition_key.unwrap_or(0) as u16,
            max_rd_atomic: 1,
            max_dest_rd_atomic: 1,
            // 0.64 ms.
            min_rnr_timer: 12,
            port_num: ours.number,
            // About a second for each try.
            timeout: tuning.timeout.unwrap_or(18) as u8,
            retry_cnt: tuning.retries.unwrap_or(7) as u8,
            rnr_retry: FOREVER,
            ..QpAttributes::default()
        };
        let failure = |error| self.card.failure("connect a queue pair on", error);
        for (state, mask) in [(QPS_INIT, INIT_MASK), (QPS_RTR, RTR_MASK), (QPS_RTS, RTS_MASK)] {
            attributes.qp_state = state;
            // SAFETY: the queue pair is alive, and the other pointer is to a local.
            check(unsafe { (self.card.verbs.modify_qp)(self.pair as _, &mut attributes, mask) })
                .map_err(failure)?;
        }
        (0..RECEIVES).try_for_each(|index| self.post_receive(index)).map_err(failure)
    }

    fn context(&self) -> &Context {
        // SAFETY: an open context begins like `Context`, and its functions never change.
        unsafe { &*self.card.context().cast() }
    }

    /// The buffer of this request or message.
    pub fn buffer(&self, side: Side, index: usize) -> Piece {
        let index = match side {
            Side::Send => index % SENDS,
            Side::Receive => SENDS + index % RECEIVES,
        };
        let addr = self.buffers.start() as u64 + (index * MESSAGE_BYTES) as u64;
        Piece { addr, length: MESSAGE_BYTES as u32, lkey: self.buffers_key }
    }

    pub fn post_receive(&self, index: usize) -> io::Result<()> {
        let piece = self.buffer(Side::Receive, index);
        let sg_list = &raw const piece as usize;
        let mut request = RecvRequest { wr_id: index as u64, next: 0, sg_list, num_sge: 1 };
        // SAFETY: the buffer is registered, and the request is copied.
        let code =
            unsafe { (self.context().post_recv)(self.pair as _, &mut request, &mut null_mut()) };
        self.check_post("a receive", code)
    }

    /// # Safety
    /// The chain from `first` is valid. Its data is inline, or stays as it is until completion.
    pub unsafe fn post_sends(&self, first: *mut SendRequest) -> io::Result<()> {
        // SAFETY: the caller's promise.
        let code = unsafe { (self.context().post_send)(self.pair as _, first, &mut null_mut()) };
        self.check_post("a send", code)
    }

    /// The error has no code of the system, which could pass for a socket's "try again".
    fn check_post(&self, what: &str, code: c_int) -> io::Result<()> {
        check(code)
            .map_err(|why| io::Error::other(format!("{} refused {what}: {why}", self.card.name)))
    }

    pub fn poll<'a>(&self, side: Side, room: &'a mut [Completion]) -> io::Result<&'a [Completion]> {
        let queue = self.completions[side as usize] as *mut Opaque;
        // SAFETY: the queue is alive, and `room` has that many entries.
        let count = unsafe { (self.context().poll_cq)(queue, room.len() as _, room.as_mut_ptr()) };
        room.get(..count as usize).ok_or_else(|| io::Error::other("cannot poll a completion queue"))
    }

    pub fn check_status(&self, completion: &Completion) -> io::Result<()> {
        if completion.status == 0 {
            return Ok(());
        }
        // SAFETY: every status has a static string.
        let text = unsafe { CStr::from_ptr((self.card.verbs.wc_status_str)(completion.status)) };
        Err(io::Error::other(format!("{}: {}", self.card.name, text.to_string_lossy())))
    }
}

fn check(code: c_int) -> io::Result<()> {
    if code == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(code.abs())) }
}
