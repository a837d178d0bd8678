//! One thread's calls, and how each of its waits can end.

use core::{mem, ops::ControlFlow};

use super::{
    Call, Stage, Team, Wait,
    call::{Planned, Seat},
    memory,
};
use crate::{Element, Error, Operation, Operator, executor::Stall, signature::Signature};

/// A rank that waits reads its peers' journals once in this many rounds.
const JOURNAL_ROUNDS: u64 = 16;

/// A place in a [`Team`]. A call returns once this rank has its result.
///
/// A call that is refused changes nothing. One that fails fills its output with ones, and the
/// team's later calls return the same error.
pub struct Rank<'t, 'm, W> {
    team: &'t Team<'m>,
    seat: Seat<'t>,
    wait: W,
    /// It stays set if `wait` unwinds, which leaves the FIFOs out of step.
    is_in_call: bool,
}

impl<'m> Team<'m> {
    /// Takes a place in the team, and returns once all ranks have.
    ///
    /// Now and in each call, `wait` is called whenever the rank cannot go on. It may spin, yield or
    /// sleep. If it breaks, the team fails.
    pub fn join<W: FnMut(Wait) -> ControlFlow<()>>(
        &self,
        rank: usize,
        memory: &'m mut [u8],
        mut wait: W,
    ) -> Result<Rank<'_, 'm, W>, Error> {
        let seat = self.seat(rank, memory, &mut wait)?;
        Ok(Rank { team: self, seat, wait, is_in_call: false })
    }
}

impl<W: FnMut(Wait) -> ControlFlow<()>> Rank<'_, '_, W> {
    /// Replaces the values by the reduction of all ranks' values.
    pub fn all_reduce<T: Element>(
        &mut self,
        values: &mut [T],
        operator: Operator,
    ) -> Result<(), Error> {
        self.run(Call::from(Operation::AllReduce).operator(operator), None, values)
    }

    /// Returns once every rank has reached this call.
    pub fn barrier(&mut self) -> Result<(), Error> {
        self.call::<u8>(Operation::Barrier, &[], &mut [])
    }

    /// Makes a collective call. Its count follows from the buffers. One that only the root has may
    /// be empty on other ranks.
    pub fn call<T: Element>(
        &mut self,
        call: impl Into<Call>,
        input: &[T],
        output: &mut [T],
    ) -> Result<(), Error> {
        self.run(call.into(), Some(input), output)
    }

    fn run<T: Element>(
        &mut self,
        call: Call,
        input: Option<&[T]>,
        output: &mut [T],
    ) -> Result<(), Error> {
        let (team, rank) = (self.team, self.seat.rank);
        let planned = call.plan(&mut self.seat, input, output)?;
        if mem::replace(&mut self.is_in_call, true) {
            team.abort();
        }
        let outcome = drive(team, rank, &planned, &mut self.wait).map_err(|error| team.fail(error));
        self.is_in_call = false;
        let written = planned.outputs;
        outcome.inspect_err(|_| output[..written].fill(T::from_word(u64::MAX)))
    }
}

impl<W> Drop for Rank<'_, '_, W> {
    fn drop(&mut self) {
        self.team.leave(self.seat.rank);
    }
}

fn drive(
    team: &Team,
    rank: usize,
    call: &Planned,
    wait: &mut dyn FnMut(Wait) -> ControlFlow<()>,
) -> Result<(), Error> {
    team.failure.check()?;
    let (mut stage, mut rounds, mut departed) = (Stage::Due, 0, None);
    while stage != Stage::Done {
        let mut stalled = None;
        let moved = memory::advance(call, &mut stage, |stall| stalled = Some(stall));
        let Some(stall) = stalled.filter(|_| !moved) else {
            rounds = 0;
            continue;
        };
        let peer = stall.peer as usize;
        team.failure.check()?;
        // Only a round that began after the peer had left shows that no more will come.
        let is_hopeless = stall.theirs.is_some() || departed == Some(peer);
        if is_hopeless || (rounds + 1) % JOURNAL_ROUNDS == 0 {
            compare_calls(team, rank, &stall)?;
        }
        if is_hopeless {
            return Err(Error::Left { rank, peer });
        }
        departed = team.has_left(peer).then_some(peer);
        wait(Wait { peer, rounds }).continue_value().ok_or(Error::GaveUp { rank, peer })?;
        rounds += 1;
    }
    Ok(())
}

/// Fails if a peer's journal, or the header that the rank stumbled on, names another call. Ranks
/// that each wait for the other send no header.
#[cold]
fn compare_calls(team: &Team, rank: usize, stall: &Stall) -> Result<(), Error> {
    let signature = |words| Signature::from_words(words).expect("a rank of this team wrote it");
    let ours = signature(stall.ours);
    let journalled = (0..team.size())
        .filter_map(|peer| Some((peer, team.status(peer)?.collective(ours.sequence)?)));
    let header = stall.theirs.map(|theirs| (stall.peer as usize, signature(theirs)));
    match journalled.filter(|&(_, theirs)| theirs != ours).chain(header).next() {
        Some((peer, theirs)) => Err(Error::Mismatch { rank, ours, peer, theirs }),
        None => Ok(()),
    }
}
