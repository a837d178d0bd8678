//! A dispatch or a combine, as one job for each of its channels. `kernels/src/routing.hip` does the
//! same on a GPU.

use core::{mem::offset_of, ops::Range};

use heapless::Vec;

use super::{Channel, Jobs, Machine, Progress, Stall, join, journal, split, staging};
use crate::{
    Operator,
    descriptor::{
        DOCKET_BITS, HANDLE_ROW_BITS, IDS_FIELD, MAX_CELL, MAX_ROUTED_RANKS, POSITION_DONE,
        RUN_BYTES, Routed, Status, Task, Track,
    },
    fold::{Fold, Source},
};

/// A channel's position is its round, above its job, above whether the round has sent.
const ROUND_SHIFT: u32 = 14;

/// For each rank, a bit for each token of a cell that goes there.
type Picks = [u32; MAX_ROUTED_RANKS];

/// What a step's header says.
#[derive(Clone, Copy, Default)]
struct Docket {
    total: u32,
    first: u32,
    cells: u32,
    rows: u32,
}

impl Docket {
    fn to_word(self) -> u64 {
        let parts = [self.rows, self.cells, self.first, self.total];
        parts.into_iter().fold(0, |word, part| word << DOCKET_BITS | u64::from(part))
    }

    fn from_word(word: u64) -> Self {
        let [total, first, cells, rows] =
            [0, 1, 2, 3].map(|at| (word >> (at * DOCKET_BITS)) as u32 % (1 << DOCKET_BITS));
        Self { total, first, cells, rows }
    }
}

/// Rows in a slot, or in the rank's buffers from this one on.
#[derive(Clone, Copy)]
enum Rows {
    Slot(u64),
    Buffers(u32),
}

/// One round of one job.
struct Round<'a, M> {
    work: &'a Routed,
    machine: &'a mut M,
    channel: Channel<'a>,
    job: u32,
    /// Every pair of ranks meets in a job's first round, whatever tokens they have.
    is_first: bool,
    cell: u32,
    piece: Range<u32>,
}

impl<M: Machine> Round<'_, M> {
    fn ranks(&self) -> Range<usize> {
        0..self.work.ranks as usize
    }

    fn own_cells(&self) -> u32 {
        self.work.tokens.div_ceil(self.work.cell)
    }

    fn has_cell(&self, cells: u32) -> bool {
        self.is_first || self.cell < cells
    }

    fn first_token(&self) -> u32 {
        self.cell * self.work.cell
    }

    fn load_word(&mut self, address: u64) -> u32 {
        let at = staging(self.machine, 1);
        self.machine.copy(address, at, 4);
        self.machine.load(at) as u32
    }

    fn store_word(&mut self, address: u64, word: u32) {
        let at = staging(self.machine, 1);
        self.machine.store(at, word.into());
        self.machine.copy(at, address, 4);
    }

    fn handle_entry(&self, rank: usize) -> u64 {
        let Routed { handle, ranks, capacity, .. } = *self.work;
        handle + 4 * u64::from(ranks + rank as u32 * capacity + self.cell)
    }

    /// Tells the watchdog why this rank cannot go on.
    #[cold]
    fn refuse(&mut self, field: usize, word: u64) -> Stall {
        let status = self.work.executor.status;
        self.machine.store(status + field as u64, word);
        self.machine.release();
        self.machine.store(status + offset_of!(Status, faulted) as u64, 1);
        self.channel.stall(self.channel.own, false)
    }

    /// Of at most [`MAX_CELL`] tokens.
    fn picks(&mut self, tokens: Range<u32>) -> Result<Picks, Stall> {
        let Routed { ids, top_k, experts, expert_inverse, .. } = *self.work;
        let (count, at) = (tokens.len() as u32 * top_k, staging(self.machine, 0));
        let mut picks = Picks::default();
        if count > 0 {
            self.machine.copy(ids + 4 * u64::from(tokens.start * top_k), at, 4 * count as usize);
        }
        for index in 0..count {
            let id = split(self.machine.load(at + u64::from(index / 2 * 8)))[index as usize % 2];
            if id < experts {
                picks[((u64::from(id) * u64::from(expert_inverse)) >> 31) as usize] |=
                    1 << (index / top_k);
            } else if id != u32::MAX {
                let word = join(id, (tokens.start + index / top_k) | experts << 16);
                return Err(self.refuse(offset_of!(Status, bad_id), word));
            }
        }
        Ok(picks)
    }

    fn cell_picks(&mut self) -> Result<Picks, Stall> {
        self.picks(self.first_token()..self.work.tokens.min(self.first_token() + self.work.cell))
    }

    /// How many of these tokens go to each rank.
    fn census(&mut self, tokens: Range<u32>) -> Result<[u32; MAX_ROUTED_RANKS], Stall> {
        let (mut counts, end) = ([0; _], tokens.end.min(self.work.tokens));
        for start in (tokens.start..end).step_by(MAX_CELL as usize) {
            let picks = self.picks(start..end.min(start + MAX_CELL))?;
            counts.iter_mut().zip(picks).for_each(|(count, picks)| *count += picks.count_ones());
        }
        Ok(counts)
    }

    /// Copies the job's piece of the picked rows of `from` to consecutive ones of `to`.
    fn copy(&mut self, from: Rows, picks: u32, to: Rows) {
        for field in self.work.fields {
            let (start, end) =
                (field.start.max(self.piece.start), self.piece.end.min(field.start + field.bytes));
            let at = |rows: Rows, buffer: u64, row: u32| match rows {
                Rows::Slot(slot) => {
                    slot + u64::from(row * self.piece.len() as u32 + start - self.piece.start)
                }
                Rows::Buffers(first) => {
                    buffer
                        + u64::from(first + row) * u64::from(field.bytes)
                        + u64::from(start - field.start)
                }
            };
            let picked = (0..MAX_CELL).filter(|row| start < end && picks >> row & 1 != 0);
            for (row, place) in picked.zip(0..) {
                self.machine.copy(
                    at(from, field.input, row),
                    at(to, field.output, place),
                    (end - start) as usize,
                );
            }
        }
    }

    /// Where a peer's row lies, on its way to or from lines.
    fn staged(&self, peer: usize) -> u64 {
        staging(self.machine, 2) + peer as u64 * u64::from(RUN_BYTES / 2)
    }

    /// The rows that have been received from a peer.
    fn arrived(&mut self, peer: usize) -> u64 {
        if self.channel.uses_lines() {
            return self.staged(peer);
        }
        self.channel.bulk_from(self.machine, peer)
    }

    /// Sends each of these peers its picked rows, from the first that is given.
    fn send(&mut self, steps: &[(usize, u32, u32, Docket)]) -> Result<(), Stall> {
        if let Some(&(peer, ..)) =
            steps.iter().find(|step| !self.channel.has_room(self.machine, step.0))
        {
            return Err(self.channel.stall(peer, false));
        }
        self.machine.acquire();
        for &(peer, first, picks, _) in steps {
            self.channel.scrub_if_due(self.machine, peer);
            let lines = self.channel.uses_lines();
            let slot =
                if lines { self.staged(peer) } else { self.channel.bulk_to(self.machine, peer) };
            self.copy(Rows::Buffers(first), picks, Rows::Slot(slot));
            if lines && picks != 0 {
                self.channel.put_lines(self.machine, peer, slot, self.piece.len() as u64);
            }
        }
        self.machine.release();
        for &(peer, .., docket) in steps {
            let bytes = u64::from(docket.rows) * self.piece.len() as u64;
            self.channel.post(self.machine, peer, bytes, docket.to_word());
        }
        Ok(())
    }

    /// The dockets of the peers that it `awaits`, once all have come.
    fn receive(
        &mut self,
        awaits: impl Fn(usize) -> bool,
    ) -> Result<[Option<Docket>; MAX_ROUTED_RANKS], Stall> {
        let mut dockets = [None; _];
        for peer in self.ranks().filter(|&peer| peer != self.channel.own && awaits(peer)) {
            let header = self
                .channel
                .peek(self.machine, peer)
                .ok_or_else(|| self.channel.stall(peer, true))?;
            self.channel.check(peer, &header)?;
            let docket = Docket::from_word(join(header[4], header[5]));
            if self.channel.uses_lines() && docket.rows != 0 {
                let (staged, bytes) = (self.staged(peer), self.piece.len() as u64);
                self.channel.take_lines(self.machine, peer, staged, bytes)?;
            }
            dockets[peer] = Some(docket);
        }
        self.machine.acquire();
        Ok(dockets)
    }

    fn free_slots(&mut self, dockets: &[Option<Docket>]) {
        self.machine.release();
        for peer in self.ranks().filter(|&peer| peer != self.channel.own && dockets[peer].is_some())
        {
            self.channel.free(self.machine, peer);
        }
    }

    /// From one round to the next, a rank's outgoing track keeps the rows of the cells before. Its
    /// incoming one keeps its cells, and where its rows start.
    fn notes(&mut self, rank: usize) -> [u32; 3] {
        let at = self.channel.sent_at(rank) + offset_of!(Track, position) as u64;
        let [[_, first], [cells, start]] =
            [at, at + size_of::<Track>() as u64].map(|at| split(self.machine.load(at)));
        [first, cells, start]
    }

    fn keep_notes(&mut self, rank: usize, [first, cells, start]: [u32; 3]) {
        let at = self.channel.sent_at(rank) + offset_of!(Track, position) as u64;
        let position = self.machine.load(at) as u32;
        self.machine.store(at, join(position, first));
        self.machine.store(at + size_of::<Track>() as u64, join(cells, start));
    }

    fn dispatch_out(&mut self) -> Result<(), Stall> {
        let (start, cells, own) = (self.first_token(), self.own_cells(), self.channel.own);
        if !self.has_cell(cells) {
            return Ok(());
        }
        let totals = self.census(0..if self.is_first { self.work.tokens } else { 0 })?;
        let passed = self.census(start.saturating_sub(self.work.groups * self.work.cell)..start)?;
        let (picks, mut steps) = (self.cell_picks()?, Vec::<_, MAX_ROUTED_RANKS>::new());
        for rank in self.ranks() {
            let first = passed[rank] + if self.is_first { 0 } else { self.notes(rank)[0] };
            let docket =
                Docket { total: totals[rank], first, cells, rows: picks[rank].count_ones() };
            steps.extend([(rank, start, picks[rank], docket)]);
        }
        let ours = steps.remove(own);
        self.send(&steps)?;
        for &(rank, .., docket) in steps.iter().chain([&ours]) {
            let [_, cells, start] = self.notes(rank);
            // Until the first round has received, the place of the start is free for the total.
            self.keep_notes(
                rank,
                [docket.first, cells, if self.is_first { docket.total } else { start }],
            );
        }
        Ok(())
    }

    /// Returns whether any rank has a cell for the next round.
    fn dispatch_in(&mut self) -> Result<bool, Stall> {
        let (own, mut notes) = (self.channel.own, [[0; 3]; MAX_ROUTED_RANKS]);
        self.ranks().for_each(|rank| notes[rank] = self.notes(rank));
        let (is_first, cell) = (self.is_first, self.cell);
        let mut dockets = self.receive(|peer| is_first || cell < notes[peer][1])?;
        let (picks, [first, _, total]) = (self.cell_picks()?[own], notes[own]);
        dockets[own] =
            Some(Docket { total, first, cells: self.own_cells(), rows: picks.count_ones() });
        if is_first {
            let mut end = 0;
            for (rank, docket) in dockets.iter().flatten().enumerate() {
                notes[rank] = [notes[rank][0], docket.cells, end];
                self.keep_notes(rank, notes[rank]);
                end += docket.total;
            }
            if self.job == 0 {
                self.report(&dockets, end);
            }
        }
        for rank in self.ranks() {
            let Some(docket) = dockets[rank].filter(|it| cell < it.cells) else { continue };
            let first = notes[rank][2] + docket.first;
            let (from, picks) = match rank == own {
                true => (Rows::Buffers(self.first_token()), picks),
                false => (Rows::Slot(self.arrived(rank)), first_rows(docket.rows)),
            };
            self.copy(from, picks, Rows::Buffers(first));
            if self.piece.start == 0 {
                self.store_word(self.handle_entry(rank), first << HANDLE_ROW_BITS | docket.rows);
            }
        }
        self.free_slots(&dockets);
        Ok(notes.iter().any(|&[_, cells, _]| cell + self.work.groups < cells))
    }

    /// Writes the counts, each source's cells, and −1 as the ids of the rows that stay empty.
    fn report(&mut self, dockets: &[Option<Docket>], rows: u32) {
        const RUN: u64 = 4096;
        let Routed { counts, handle, ranks, capacity, fields, .. } = *self.work;
        for (docket, at) in dockets.iter().flatten().zip((0..).step_by(4)) {
            self.store_word(counts + at, docket.total);
            self.store_word(handle + at, docket.cells);
        }
        self.store_word(counts + 4 * u64::from(ranks), rows);
        let (ids, ones) = (fields[IDS_FIELD], staging(self.machine, 0));
        let [start, end] =
            [rows, ranks * capacity].map(|row| u64::from(row) * u64::from(ids.bytes));
        (0..RUN.min(end - start)).step_by(8).for_each(|at| self.machine.store(ones + at, u64::MAX));
        for at in (start..end).step_by(RUN as usize) {
            self.machine.copy(ones, ids.output + at, RUN.min(end - at) as usize);
        }
    }

    /// What the handle says of a source: its cells, and this one's first row and rows. Whatever it
    /// holds, those lie within the input.
    fn handled(&mut self, rank: usize) -> [u32; 3] {
        let Routed { handle, ranks, capacity, cell, .. } = *self.work;
        let cells = self.load_word(handle + 4 * rank as u64).min(capacity.div_ceil(cell));
        let entry = if self.cell < cells { self.load_word(self.handle_entry(rank)) } else { 0 };
        let (first, rows) = (entry >> HANDLE_ROW_BITS, (entry % (1 << HANDLE_ROW_BITS)).min(cell));
        [cells, first, rows.min((ranks * capacity).saturating_sub(first))]
    }

    fn combine_out(&mut self) -> Result<(), Stall> {
        let mut steps = Vec::<_, MAX_ROUTED_RANKS>::new();
        for peer in self.ranks() {
            let [cells, first, rows] = self.handled(peer);
            if peer != self.channel.own && self.has_cell(cells) {
                steps.extend([(
                    peer,
                    first,
                    first_rows(rows),
                    Docket { cells, rows, ..Docket::default() },
                )]);
            }
        }
        self.send(&steps)
    }

    /// As for [`Self::dispatch_in`].
    fn combine_in(&mut self) -> Result<bool, Stall> {
        let (own, cells, field) = (self.channel.own, self.own_cells(), self.work.fields[0]);
        if self.has_cell(cells) {
            let (mut dockets, picks) = (self.receive(|_| true)?, self.cell_picks()?);
            let [handled, first, rows] = self.handled(own);
            dockets[own] = Some(Docket { cells: handled, rows, ..Docket::default() });
            let differs = |&rank: &usize| {
                dockets[rank]
                    .is_some_and(|it| (it.cells, it.rows) != (cells, picks[rank].count_ones()))
            };
            if let Some(rank) = self.ranks().find(differs) {
                return Err(self.refuse(
                    offset_of!(Status, other_rows),
                    join(self.first_token(), rank as u32 + 1),
                ));
            }
            let start = u64::from(self.piece.start);
            let in_buffer = |row: u32| u64::from(row) * u64::from(field.bytes) + start;
            let bytes = (self.piece.end.min(field.bytes) - self.piece.start) as usize;
            for token in 0..self.work.cell.min(self.work.tokens.saturating_sub(self.first_token()))
            {
                let mut sources = Vec::<_, MAX_ROUTED_RANKS>::new();
                for rank in self.ranks().filter(|&rank| picks[rank] >> token & 1 != 0) {
                    let row = (picks[rank] & first_rows(token)).count_ones();
                    let address = match rank == own {
                        true => field.input + in_buffer(first + row),
                        false => self.arrived(rank) + u64::from(row) * self.piece.len() as u64,
                    };
                    sources.extend([Source { address, scalar: None }]);
                }
                let output = field.output + in_buffer(self.first_token() + token);
                self.machine.fold(&Fold::new(
                    self.channel.data_type(),
                    Operator::Sum,
                    &sources,
                    output,
                    bytes,
                ));
            }
            self.free_slots(&dockets);
        }
        Ok(self.ranks().any(|rank| self.cell + self.work.groups < self.handled(rank)[0]))
    }
}

fn first_rows(rows: u32) -> u32 {
    ((1u64 << rows) - 1) as u32
}

impl Routed {
    fn track(&self, channel: u32) -> u64 {
        self.links[self.own as usize].tracks + self.bank.track(channel)
    }
}

impl Jobs for Routed {
    fn count(&self) -> u32 {
        self.channels
    }

    fn start(&self, machine: &mut impl Machine, channel: u32) {
        let track = Track::load(machine, self.track(channel));
        if channel == 0 {
            journal(machine, self.executor.status, track.calls, self.kind, self.count);
        }
        Track { position: channel << 1, ..track }.store(machine, self.track(channel));
    }

    fn advance(&self, machine: &mut impl Machine, index: u32) -> Result<Progress, Stall> {
        let Track { calls, position, .. } = Track::load(machine, self.track(index));
        if position == POSITION_DONE {
            return Ok(Progress::Idle);
        }
        let (number, job) = (position >> ROUND_SHIFT, (position % (1 << ROUND_SHIFT)) >> 1);
        let Self { bank, links, .. } = self;
        let task = &Task { kind: self.kind, count: self.count, ..Task::default() };
        let own = self.own as usize;
        let channel = Channel { bank, index, links, own, task, sequence: calls, lap: None };
        let start = job % self.pieces * self.piece_bytes;
        let (cell, piece) = (
            job / self.pieces + number * self.groups,
            start..self.row_bytes.min(start + self.piece_bytes),
        );
        let mut round =
            Round { work: self, machine, channel, job, is_first: number == 0, cell, piece };
        let (dispatches, has_sent) = (self.counts != 0, position & 1 != 0);
        let position = if !has_sent {
            if dispatches { round.dispatch_out() } else { round.combine_out() }?;
            position + 1
        } else if if dispatches { round.dispatch_in() } else { round.combine_in() }? {
            position - 1 + (1 << ROUND_SHIFT)
        } else if job + self.channels < self.jobs() {
            (job + self.channels) << 1
        } else {
            POSITION_DONE
        };
        let (finished, track) =
            (position == POSITION_DONE, Track::load(machine, self.track(index)));
        Track { position, calls: calls.wrapping_add(finished.into()), ..track }
            .store(machine, self.track(index));
        Ok(if finished { Progress::Finished } else { Progress::Moved })
    }
}
