//! Tells the watchdog of every peer that a thread has waited for a while.

use std::{
    mem::offset_of,
    sync::atomic::{
        AtomicBool,
        Ordering::{Acquire, Release},
    },
    time::{Duration, Instant},
};

use wccl_core::{
    descriptor::{MAX_WORKERS, Report, Status},
    executor::{Machine, Stall},
};

/// Idle rounds before the clock is looked at, and how long a wait then lasts before it is told.
const QUIET_ROUNDS: u32 = 64;
const LONG: Duration = Duration::from_millis(1);

/// Which of the status block's reports are in use: the first for a mismatch, then one for a peer.
pub struct Board(Box<[AtomicBool]>);

impl Board {
    pub fn new() -> Self {
        Self((0..MAX_WORKERS).map(|_| AtomicBool::new(false)).collect())
    }
}

/// One thread's part of that.
pub struct Reports {
    /// What has held up its jobs in this round.
    pub stalls: Vec<Stall>,
    told: Vec<Stall>,
    held: Vec<u32>,
    idle_rounds: u32,
    idle_since: Option<Instant>,
}

impl Reports {
    /// With room for this many jobs, so that a wait in a warm call allocates nothing.
    pub fn new(jobs: usize) -> Self {
        let [stalls, told] = [(); 2].map(|()| Vec::with_capacity(jobs));
        Self { stalls, told, held: Vec::with_capacity(jobs), idle_rounds: 0, idle_since: None }
    }

    /// Ends a round, in which some job has `moved` or none.
    #[inline]
    pub fn end_round(
        &mut self,
        moved: bool,
        board: &Board,
        machine: &mut impl Machine,
        status: u64,
    ) {
        if moved {
            (self.idle_rounds, self.idle_since) = (0, None);
        }
        self.idle_rounds = self.idle_rounds.saturating_add(1);
        let is_due = self.stalls.iter().any(|stall| stall.theirs.is_some())
            || self.idle_rounds > QUIET_ROUNDS
                && self.idle_since.get_or_insert_with(Instant::now).elapsed() >= LONG;
        if !is_due {
            self.stalls.clear();
        }
        if is_due || !self.held.is_empty() {
            self.tell(board, machine, status);
        }
        self.stalls.clear();
    }

    #[cold]
    fn tell(&mut self, board: &Board, machine: &mut impl Machine, status: u64) {
        if self.told != self.stalls || self.held.is_empty() {
            self.told.clone_from(&self.stalls);
            // A mismatch stays.
            for place in self.held.drain(..).filter(|&place| place != 0) {
                Stall::withdraw(machine, status, place);
                board.0[place as usize].store(false, Release);
            }
        }
        // A wait has no other signature to show, so that field counts its looks.
        let looks = offset_of!(Status, reports) + offset_of!(Report, theirs);
        for &place in self.held.iter().filter(|&&place| place != 0) {
            let at = status + (looks + place as usize * size_of::<Report>()) as u64;
            let count = machine.load(at);
            machine.store(at, count + 1);
        }
        for stall in &self.stalls {
            let of_peer = 1 + stall.peer % (MAX_WORKERS as u32 - 1);
            let place = if stall.theirs.is_some() { 0 } else { of_peer };
            if !board.0[place as usize].swap(true, Acquire) {
                self.held.push(place);
                stall.report(machine, status, place);
                if stall.theirs.is_some() {
                    machine.release();
                    machine.store(status + offset_of!(Status, faulted) as u64, 1);
                }
            }
        }
    }
}
