//! Calls that make progress together.

use std::{marker::PhantomData, mem, sync::MutexGuard};

use crate::{
    Call, Communicator, Error, Result, Stream,
    engine::{Agenda, DETOUR_TURN, Engine, GpuEngine, Landings, Run, Waiting},
    error::closed,
    sync::lock,
};

/// Collects calls, on any number of communicators, and makes them together.
///
/// A rank's collectives run in the order given, and then all its sends and receives at once. So
/// ranks can exchange messages of any size, and one thread can drive several ranks. A send's range
/// may be the very range of a receive, and its old contents are sent; any other overlap of the two
/// is refused. A group may be filled again after it ran. Dropping it discards the calls that have
/// not run.
#[derive(Default)]
pub struct Group<'a> {
    /// By address, so that all groups lock them in one order.
    ranks: Vec<Communicator>,
    /// One for each of `ranks`, then spare ones.
    lanes: Vec<Lane>,
    /// For each stream in use, its device's index, its handle and the turn of its next launch.
    streams: Vec<(usize, usize, usize)>,
    landings: Landings,
    /// Pairs of lanes, of which the second receives into what the first sends.
    crossings: Vec<(usize, usize)>,
    /// The memory of the two lists of [`Held`], kept between runs.
    spare_lists: [Vec<[usize; 2]>; 2],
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

/// For each rank, its place in its engine, in the one list that suits its device.
struct Held<'a> {
    gpus: Vec<Option<MutexGuard<'a, Option<GpuEngine>>>>,
    cpus: Vec<Option<Run<'a>>>,
}

impl<'a> Group<'a> {
    /// An empty group.
    pub fn new() -> Self {
        Self::default()
    }

    /// Checks a call and adds it. On an error the group is as before.
    ///
    /// # Safety
    /// As for [`Queue::call`](crate::Queue::call), and the stream's handle stays valid until [`Self::run`] returns.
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
        self.crossings.clear();
    }

    /// Makes the calls, and leaves the group empty. Those on the CPU are complete on return.
    pub fn run(&mut self) -> Result<()> {
        let outcome = self.seal().and_then(|()| {
            let [gpus, cpus] = mem::take(&mut self.spare_lists);
            let mut held = Held { gpus: recycle(gpus), cpus: recycle(cpus) };
            let (ranks, lanes) = (&self.ranks, &mut self.lanes[..self.ranks.len()]);
            let outcome = prepare(ranks, lanes, &mut held).and_then(|()| {
                // SAFETY: each call's buffers are borrowed, or were vouched for when it was added.
                unsafe {
                    let launched = launch_on_gpus(ranks, lanes, &mut held);
                    held.gpus.clear();
                    let crossed = !self.crossings.is_empty();
                    launched.and(run_on_cpu(ranks, lanes, &mut held.cpus, crossed))
                }
            });
            self.spare_lists = [recycle(held.gpus), recycle(held.cpus)];
            outcome
        });
        self.clear();
        outcome
    }

    /// Finds the sends that need a detour, and ends each agenda.
    fn seal(&mut self) -> Result<()> {
        let (ranks, lanes) = (&self.ranks, &mut self.lanes[..self.ranks.len()]);
        for (rank, lane) in ranks.iter().zip(&mut *lanes) {
            lane.agenda.sort_transfers(rank.rank())?;
        }
        // One stream of a GPU runs its launches in turn.
        let is_serial = self.streams.len() == 1 && !ranks.iter().any(|r| r.device().is_cpu());
        if lanes.len() > 1 && !is_serial && lanes.iter().any(|l| l.agenda.exchanged().count() > 0) {
            check_exchanges(lanes, &mut self.landings)?;
        }
        self.landings.survey(lanes.iter().enumerate().flat_map(|(index, lane)| {
            lane.agenda.transfers.iter().map(move |message| (index, message))
        }));
        for (sender, lane) in lanes.iter_mut().enumerate() {
            for message in &mut lane.agenda.transfers {
                self.landings.check(message, |receiver| {
                    self.crossings.extend((receiver != sender).then_some((sender, receiver)))
                })?;
            }
        }
        for &(sender, receiver) in &self.crossings {
            if ranks[sender].device() != ranks[receiver].device() {
                let message = "a group sends from and receives into one range on two devices";
                return Err(Error::invalid(message));
            }
            let stream = lanes[sender].agenda.transfer_stream();
            stream.into_iter().for_each(|stream| lanes[receiver].agenda.await_detours_on(stream));
        }
        ranks.iter().zip(lanes).for_each(|(rank, lane)| lane.agenda.seal(rank.rank()));
        Ok(())
    }
}

/// A collective has made its own detours by now, and runs beside all that other lanes do.
fn check_exchanges(lanes: &[Lane], landings: &mut Landings) -> Result<()> {
    // Odd owners are collectives.
    let mut all = lanes.iter().enumerate().flat_map(|(index, Lane { agenda, .. })| {
        let transfers = agenda.transfers.iter().map(move |message| (2 * index, message));
        transfers.chain(agenda.exchanged().map(move |message| (2 * index + 1, message)))
    });
    landings.survey(all.clone());
    let clashes = all.any(|(sender, message)| {
        let clash = |receiver: usize| receiver / 2 != sender / 2 && (receiver | sender) % 2 == 1;
        !message.may_overlap && landings.owners_under(message).any(clash)
    });
    let message = "in a group, a collective on one communicator overlaps a call on another: what \
                   one sends, the other receives into";
    if clashes { Err(Error::invalid(message)) } else { Ok(()) }
}

/// An empty list in the memory of another, whose items have the same layout.
fn recycle<T, U>(list: Vec<T>) -> Vec<U> {
    list.into_iter().filter_map(|_| None).collect()
}

/// Does all that can refuse the group before any of it is launched.
fn prepare<'r>(ranks: &'r [Communicator], lanes: &mut [Lane], held: &mut Held<'r>) -> Result<()> {
    for (rank, Lane { agenda, .. }) in ranks.iter().zip(lanes) {
        rank.status()?;
        let (mut gpu, mut cpu) = (None, None);
        match rank.engine() {
            Engine::Cpu(engine) => cpu.insert(engine.enter()?).prepare(agenda)?,
            Engine::Gpu(engine) => {
                gpu.insert(lock(engine)).as_mut().ok_or_else(closed)?.executor.prepare(agenda)?
            }
        }
        held.gpus.push(gpu);
        held.cpus.push(cpu);
    }
    Ok(())
}

/// # Safety
/// The agendas' streams and buffers are valid.
unsafe fn launch_on_gpus(
    ranks: &[Communicator],
    lanes: &mut [Lane],
    held: &mut Held,
) -> Result<()> {
    let mut outcome = Ok(());
    loop {
        let due = lanes.iter().enumerate().filter(|(index, _)| held.gpus[*index].is_some());
        let due = due.filter_map(|(index, lane)| {
            Some((lane.agenda.launches.get(lane.launched)?.turn, lane.arrival, index))
        });
        let Some((.., index)) = due.min() else { return outcome };
        let lane = &mut lanes[index];
        if let Some(Some(GpuEngine { descriptors, executor, .. })) = held.gpus[index].as_deref_mut()
        {
            // SAFETY: the caller's promise.
            if let Err(error) = unsafe { executor.launch(descriptors, &lane.agenda, lane.launched) }
            {
                outcome = outcome.and(Err(ranks[index].launch_failed(error)));
                lane.launched = lane.agenda.launches.len();
            }
        }
        lane.launched += 1;
    }
}

/// If lanes are `crossed`, none begins its sends and receives before all have made their detours.
///
/// # Safety
/// The agendas' buffers are valid.
unsafe fn run_on_cpu(
    ranks: &[Communicator],
    lanes: &[Lane],
    runs: &mut [Option<Run>],
    crossed: bool,
) -> Result<()> {
    let (mut outcome, mut waiting) = (Ok(()), Waiting::default());
    for (lane, run) in lanes.iter().zip(&mut *runs) {
        run.iter_mut().for_each(|run| run.begin(&lane.agenda));
    }
    let is_early =
        |run: &Run, lane: &Lane| run.turn(&lane.agenda).is_some_and(|t| t <= DETOUR_TURN);
    loop {
        let mut all = lanes.iter().zip(&*runs);
        let holds = crossed && all.any(|(lane, run)| run.iter().any(|run| is_early(run, lane)));
        let mut moved = false;
        for ((rank, lane), run) in ranks.iter().zip(lanes).zip(&mut *runs) {
            if let Some(run) = run.as_mut().filter(|run| !holds || is_early(run, lane)) {
                // SAFETY: the caller's promise.
                match unsafe { run.poll(&lane.agenda, rank.health()) } {
                    Ok(step) => moved |= step,
                    Err(error) => outcome = outcome.and(Err(error)),
                }
            }
        }
        match runs.iter().flatten().find_map(Run::awaited) {
            Some(fabric) => waiting.after_round(moved, fabric),
            None => return outcome,
        }
    }
}
