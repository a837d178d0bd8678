//! An outbox, its frames and the inbox that they make, with no socket between.

mod parting;
mod rounds;

use std::{
    net::{TcpListener, TcpStream},
    sync::{Arc, atomic::Ordering::Relaxed},
};

use wccl_core::{
    DataType, Operation, Operator,
    descriptor::{Bank, KIND_LINES},
    layout::{Geometry, Payload, flagged, step_after, unflagged},
};

use super::{
    Incoming, Mailbox, Mailboxes,
    frame::Kind,
    frame::Prefix,
    outgoing::{Outgoing, Progress, Role},
};
use crate::{Device, bootstrap::DataSocket, gpu::MemoryKind, link::proof::sample};

const BANK: Bank = Bank {
    control_offset: 0,
    lines_offset: 0,
    bulk_offset: 0,
    tracks_offset: 0,
    channels: 1,
    slots: 4,
    line_bytes: 8192,
    bulk_bytes: 32768,
    bulk_channels: 1,
    reserved: 0,
};

/// One end of a link that sends to itself.
struct Mirror {
    boxes: Mailboxes,
    bank: Bank,
    progress: Arc<Progress>,
    outgoing: Outgoing,
    incoming: Incoming,
}

impl Mirror {
    fn new() -> Self {
        let geometry = Geometry::new(BANK, None, BANK);
        let bytes = geometry.bytes();
        let memory = Arc::new(Device::cpu().allocate(MemoryKind::Pinned, 2 * bytes).unwrap());
        let boxes = Mailboxes::new(&memory, 0..bytes, bytes..2 * bytes, geometry, true);
        let progress = Arc::new(Progress::new(&boxes));
        let outgoing = Outgoing::new(&boxes, &progress, Role::Alone, true, false);
        let incoming = Incoming::new(&boxes);
        Self { boxes, bank: geometry.collectives, progress, outgoing, incoming }
    }

    fn write(&self, step: u32, lines: bool, data: &[u8]) {
        let (outbox, bank) = (&self.boxes.outbox, &self.bank);
        let words = outbox.words(bank.lines(0, step), if lines { data.len() / 4 } else { 0 });
        for (word, &value) in words.iter().zip(data.as_chunks().0) {
            word.store(flagged(step, u32::from_le_bytes(value)), Relaxed);
        }
        let words = outbox.words(bank.bulk(0, step), if lines { 0 } else { data.len() / 8 });
        for (word, &value) in words.iter().zip(data.as_chunks().0) {
            word.store(u64::from_le_bytes(value), Relaxed);
        }
        let kind = Operation::AllReduce.signature(DataType::U8, Operator::Sum, 0, 0).kind();
        let kind = kind | if lines { KIND_LINES } else { 0 };
        // The call is of 16 such steps.
        let header = [0, kind, 16 * data.len() as u32, (data.len() as u32 / 8) << 16, 0, 0];
        for (word, value) in outbox.words(bank.header(0, step), 6).iter().zip(header) {
            word.store(flagged(step, value), Relaxed);
        }
    }

    /// What an executor would find, once the header is there.
    fn read(&self, step: u32) -> Option<Vec<u8>> {
        let (inbox, bank) = (&self.boxes.inbox, &self.bank);
        let header = load(inbox, bank.header(0, step), 6).try_into().unwrap();
        let Payload { lines, bytes } = Payload::announced(&header, step)?;
        let value = |word| unflagged(step, word).unwrap().to_le_bytes();
        Some(match lines {
            true => {
                load(inbox, bank.lines(0, step), bytes / 4).into_iter().flat_map(value).collect()
            }
            false => {
                let words = load(inbox, bank.bulk(0, step), bytes / 8);
                words.into_iter().flat_map(u64::to_le_bytes).collect()
            }
        })
    }

    fn stream(&mut self) -> Vec<u8> {
        self.stream_at_most(usize::MAX)
    }

    /// What a socket with this much room would take.
    fn stream_at_most(&mut self, room: usize) -> Vec<u8> {
        let mut bytes = Vec::new();
        while bytes.len() < room && self.outgoing.gather() {
            let (shipment, before) = (&mut self.outgoing.shipment, bytes.len());
            bytes.extend(shipment.bytes(&shipment.parts[0]).iter().take(room - before));
            shipment.advance(bytes.len() - before);
        }
        bytes
    }
}

fn socket_pair() -> [Arc<DataSocket>; 2] {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let dialled = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    [dialled, listener.accept().unwrap().0].map(|end| Arc::new(DataSocket::new(end)))
}

fn load(mailbox: &Mailbox, offset: u64, words: u32) -> Vec<u64> {
    mailbox.words(offset, words as usize).iter().map(|word| word.load(Relaxed)).collect()
}

#[test]
fn a_step_appears_whole_however_the_stream_is_cut() {
    let mut mirror = Mirror::new();
    // Past the wrap of the step numbers.
    for done in 0..200 {
        let (step, dice) = (step_after(done), sample(done as usize, 1, 4));
        let lines = dice[0].is_multiple_of(2);
        let most = if lines { BANK.line_bytes } else { BANK.bulk_bytes } as usize;
        let bytes = [0, 8, most, usize::from(dice[1]) * 24][usize::from(dice[2] % 4)];
        let data = sample(done as usize, 2, bytes);
        mirror.write(step, lines, &data);
        for piece in mirror.stream().chunks(usize::from(dice[3]) + 1) {
            assert_eq!(mirror.read(step), None, "step {done}");
            mirror.incoming.feed(piece).unwrap();
        }
        assert_eq!(mirror.read(step), Some(data), "step {done}");
    }
}

#[test]
fn a_lent_payload_arrives_however_much_had_left_when_it_was_reclaimed() {
    let mut mirror = Mirror::new();
    for (done, room) in [0, 8, 501, 1008, 5000].into_iter().enumerate() {
        let (step, data) = (step_after(done as u32), sample(done, 3, 1000));
        let (mut input, slot) = (data.clone(), mirror.bank.bulk(0, step) as usize);
        // SAFETY: the input changes only after it is reclaimed.
        assert!(unsafe { mirror.outgoing.shipment.lend(input.as_ptr() as u64, slot..slot + 1000) });
        mirror.write(step, false, &[0; 1000]);
        let early = mirror.stream_at_most(room);
        mirror.outgoing.shipment.reclaim();
        input.fill(0);
        let stream = [early, mirror.stream()].concat();
        mirror.incoming.feed(&stream).unwrap();
        assert_eq!(mirror.read(step), Some(data), "with room for {room}");
    }
}

#[test]
fn a_lane_takes_only_long_steps_which_others_may_overtake() {
    let mut mirror = Mirror::new();
    let with = |mirror: &mut Mirror, role| {
        mirror.outgoing = Outgoing::new(&mirror.boxes, &mirror.progress, role, true, false);
        mirror.stream()
    };
    let steps = [32768, 4096, 32768].map(|bytes| sample(bytes, 1, bytes));
    (0..).zip(&steps).for_each(|(done, data)| mirror.write(step_after(done), false, data));
    let (by_lane, rest) = (with(&mut mirror, Role::Lane), with(&mut mirror, Role::Helped));
    let arrived = |mirror: &Mirror| [0, 1, 2].map(|done| mirror.read(step_after(done)));
    mirror.incoming.feed(&rest).unwrap();
    assert_eq!(arrived(&mirror), [None, Some(steps[1].clone()), Some(steps[2].clone())]);
    mirror.incoming.feed(&by_lane).unwrap();
    assert_eq!(arrived(&mirror), steps.map(Some));
}

#[test]
fn lines_that_trail_their_header_are_waited_for() {
    let mut mirror = Mirror::new();
    for late in 0..10 {
        let step = step_after(late);
        mirror.write(step, true, &[7; 40]);
        let late = mirror.bank.lines(0, step) + 8 * u64::from(late);
        let word = mirror.boxes.outbox.word(late).swap(0, Relaxed);
        assert_eq!(mirror.stream(), []);
        mirror.boxes.outbox.word(late).store(word, Relaxed);
        let stream = mirror.stream();
        mirror.incoming.feed(&stream).unwrap();
        assert_eq!(mirror.read(step), Some(vec![7; 40]));
    }
}

#[test]
fn a_scrubbing_step_clears_the_lines_of_the_inbox_too() {
    let mut mirror = Mirror::new();
    for step in (0..64).map(step_after) {
        let full = !mirror.bank.scrubs(step);
        mirror.write(step, full, &vec![1; if full { 64 } else { 0 }]);
        let stream = mirror.stream();
        mirror.incoming.feed(&stream).unwrap();
    }
    assert!(load(&mirror.boxes.inbox, mirror.bank.lines(0, 0), 4 * 2048).iter().all(|&w| w == 0));
}

#[test]
fn a_credit_waits_for_data_until_half_the_slots_are_owed() {
    let mut mirror = Mirror::new();
    let credit = mirror.bank.credit(0);
    let give = |mirror: &mut Mirror, count| {
        mirror.boxes.outbox.word(credit).store(count, Relaxed);
        let stream = mirror.stream();
        mirror.incoming.feed(&stream).unwrap();
        mirror.boxes.inbox.word(credit).load(Relaxed)
    };
    assert_eq!([1, 2, 3].map(|count| give(&mut mirror, count)), [0, 2, 2]);
    mirror.write(step_after(0), true, &[0; 8]);
    assert_eq!(give(&mut mirror, 3), 3);
}

#[test]
fn a_frame_that_does_not_fit_its_fifo_is_refused() {
    let misfits = [
        (Kind::Bulk, 0, BANK.bulk_bytes as usize + 1),
        (Kind::Step, 1, 49 + BANK.line_bytes as usize),
        (Kind::Step, 1, 47),
        (Kind::Credit, 0, 7),
        (Kind::Credit, 2, 8),
    ];
    for (kind, fifo, body_bytes) in misfits {
        let prefix = Prefix { kind, fifo, step: 0, body_bytes };
        assert!(Mirror::new().incoming.feed(&prefix.to_bytes()).is_err(), "{prefix:?}");
    }
    assert!(Mirror::new().incoming.feed(&[9; 12]).is_err());
}
