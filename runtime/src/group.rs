//! Calls that make progress together.

use std::{marker::PhantomData, mem, sync::MutexGuard};

use crate::{
    Call, Communicator, Queue, Result, Stream,
    engine::{Agenda, Engine, Executor, Waiting},
};

/// Collects calls, on any number of communicators, and makes them together.
///
/// A rank's collectives run in the order given, and then all its sends and receives at once. So
/// ranks can exchange messages of any size, and one thread can drive several ranks. A group may be
/// filled again after it ran. Dropping it discards the calls that have not run.
#[derive(Default)]
pub struct Group<'a> {
    /// By address, so that all groups lock them in one order.
    ranks: Vec<Communicator>,
    /// One for each of `ranks`, then spare ones.
    lanes: Vec<Lane>,
    /// For each stream in use, its device's index, its handle and the turn of its next launch.
    streams: Vec<(usize, usize, usize)>,
    /// The memory of a list of locks, kept between runs.
    spare_locks: Vec<[usize; 2]>,
    buffers: PhantomData<&'a mut &'a ()>,
}

#[derive(Default)]
struct Lane {
    agenda: Agenda,
    /// How many ranks had been named before this one.
    arrival: usize,
    next_turn: usize,
    launched: usize,
}

type Locked<'a> = MutexGuard<'a, Option<Engine>>;

impl<'a> Group<'a> {
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    /// Where the next call goes. Its buffers stay borrowed as long as the group.
    pub fn on<'q>(
        &'q mut self,
        communicator: &'q Communicator,
        stream: &'a Stream,
    ) -> Queue<'q, 'a> {
        Queue { communicator, stream, group: Some(self) }
    }

    /// Checks a call and adds it. On an error the group is as before.
    ///
    /// # Safety
    /// As for [`Queue::call`], and the stream's handle stays valid until [`Self::run`] returns.
    pub unsafe fn add(
        &mut self,
        communicator: &Communicator,
        stream: &Stream,
        call: &Call,
    ) -> Result<()> {
        communicator.admit(stream)?;
        let index = self.lane_of(communicator);
        let (device, raw) = (stream.device().index(), stream.as_raw() as usize);
        let known = self.streams.iter().rposition(|s| (s.0, s.1) == (device, raw));
        let slot = known.unwrap_or_else(|| {
            self.streams.push((device, raw, 0));
            self.streams.len() - 1
        });
        // Ranks take turns, or the first could fill the GPU's queue with kernels that wait for
        // the others. Each rank and each stream keeps its order.
        let (lane, stream_turn) = (&mut self.lanes[index], &mut self.streams[slot].2);
        let turn = lane.next_turn.max(*stream_turn);
        lane.agenda.add(communicator.agreement(), communicator.rank(), call, raw, turn)?;
        (lane.next_turn, *stream_turn) = (turn + 1, turn + 1);
        Ok(())
    }

    fn lane_of(&mut self, rank: &Communicator) -> usize {
        let found = self.ranks.binary_search_by_key(&rank.address(), Communicator::address);
        found.unwrap_or_else(|index| {
            let arrival = self.ranks.len();
            if arrival == self.lanes.len() {
                self.lanes.push(Lane::default());
            }
            self.lanes[arrival].arrival = arrival;
            self.lanes[index..=arrival].rotate_right(1);
            self.ranks.insert(index, rank.clone());
            index
        })
    }

    /// Whether no call waits to run.
    pub fn is_empty(&self) -> bool {
        self.ranks.is_empty()
    }

    /// Discards the calls that have not run.
    pub fn clear(&mut self) {
        for lane in &mut self.lanes[..self.ranks.len()] {
            lane.agenda.clear();
            (lane.next_turn, lane.launched) = (0, 0);
        }
        self.ranks.clear();
        self.streams.clear();
    }

    /// Makes the calls, and leaves the group empty. Those on the CPU are complete on return.
    pub fn run(&mut self) -> Result<()> {
        let mut locks = recycle(mem::take(&mut self.spare_locks));
        let lanes = &mut self.lanes[..self.ranks.len()];
        let outcome = prepare(&self.ranks, lanes, &mut locks).and_then(|()| {
            // SAFETY: each call's buffers are borrowed, or were vouched for when it was added.
            unsafe {
                let launched = launch_on_gpus(&self.ranks, lanes, &mut locks);
                launched.and(run_on_cpu(&self.ranks, lanes, &mut locks))
            }
        });
        self.spare_locks = recycle(locks);
        self.clear();
        outcome
    }
}

/// An empty list in the memory of another, whose items have the same layout.
fn recycle<T, U>(list: Vec<T>) -> Vec<U> {
    list.into_iter().filter_map(|_| None).collect()
}

/// Does all that can refuse the group before any of it is launched.
fn prepare<'r>(
    ranks: &'r [Communicator],
    lanes: &mut [Lane],
    locks: &mut Vec<Locked<'r>>,
) -> Result<()> {
    for (rank, lane) in ranks.iter().zip(lanes) {
        rank.status()?;
        lane.agenda.seal(rank.rank())?;
        locks.push(rank.engine()?);
    }
    Ok(())
}

/// # Safety
/// The agendas' streams and buffers are valid.
unsafe fn launch_on_gpus(
    ranks: &[Communicator],
    lanes: &mut [Lane],
    locks: &mut [Locked],
) -> Result<()> {
    let mut outcome = Ok(());
    loop {
        let due = lanes.iter().enumerate().filter(|(index, _)| !ranks[*index].device().is_cpu());
        let due = due.filter_map(|(index, lane)| {
            Some((lane.agenda.launches.get(lane.launched)?.turn, lane.arrival, index))
        });
        let Some((.., index)) = due.min() else { return outcome };
        let lane = &mut lanes[index];
        if let Some(Engine { descriptors, executor: Executor::Gpu(gpu), .. }) = &mut *locks[index] {
            // SAFETY: the caller's promise.
            if let Err(error) = unsafe { gpu.launch(descriptors, &lane.agenda, lane.launched) } {
                outcome = outcome.and(Err(ranks[index].launch_failed(error)));
                lane.launched = lane.agenda.launches.len();
            }
        }
        lane.launched += 1;
    }
}

/// # Safety
/// The agendas' buffers are valid.
unsafe fn run_on_cpu(ranks: &[Communicator], lanes: &[Lane], locks: &mut [Locked]) -> Result<()> {
    let (mut outcome, mut waiting) = (Ok(()), Waiting::default());
    for lock in locks.iter_mut() {
        if let Some(Engine { executor: Executor::Cpu(cpu), .. }) = &mut **lock {
            cpu.begin();
        }
    }
    loop {
        let (mut moved, mut unfinished) = (false, None);
        for ((rank, lane), lock) in ranks.iter().zip(lanes).zip(locks.iter_mut()) {
            let Some(Engine { descriptors, executor: Executor::Cpu(cpu), .. }) = &mut **lock else {
                continue;
            };
            // SAFETY: the caller's promise.
            match unsafe { cpu.poll(descriptors, &lane.agenda, rank.health(), &waiting) } {
                Ok(step) => moved |= step,
                Err(error) => outcome = outcome.and(Err(error)),
            }
            if !cpu.is_done(&lane.agenda) {
                unfinished = Some(&*descriptors);
            }
        }
        match unfinished {
            Some(descriptors) => waiting.after_round(moved, descriptors),
            None => return outcome,
        }
    }
}
