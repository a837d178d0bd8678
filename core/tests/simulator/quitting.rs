//! Calls in place that ranks give up at any moment, while peers are late, busy or stopped.

use wccl_core::{
    Operation::{self, *},
    descriptor::Work,
    executor::{Jobs, Machine, Progress, SCRATCH_BYTES},
    fold::Fold,
    tuning::{Algorithm, Tuning},
};

use crate::{
    Random,
    cases::Case,
    memory::{Access, Memory, View},
    world::{TINY, World},
};

const OPERATIONS: [Operation; 6] =
    [AllReduce, AllReduceBias, AllGather, ReduceScatter, AllToAll, Reduce];
/// What a caller puts in its output once the call has failed.
const REUSED: u8 = 0x5A;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    Late,
    Running,
    Waiting,
    Failed,
    Succeeded,
}

struct Rank {
    work: Work,
    scratch: u64,
    stage: Stage,
    jobs: Vec<u32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Manner {
    /// Waits for its guests, and then puts the output to other use.
    Patient,
    /// May cut the wait short.
    Impatient,
    /// Fills the output with no word to its guests, to show that the test notices.
    Careless,
}

struct Scene {
    /// A rank is missing while it takes a turn.
    ranks: Vec<Option<Rank>>,
    random: Random,
    manner: Manner,
    /// A running rank gives up in one of this many turns.
    odds: usize,
}

impl Scene {
    fn turn(&mut self, memory: &mut Memory) {
        let index = self.random.below(self.ranks.len());
        let Some(mut rank) = self.ranks[index].take() else { return };
        let (quits, pick) = (self.random.below(self.odds) == 0, self.random.next() as usize);
        let (manner, work) = (self.manner, &rank.work);
        let view = View { memory, rank: index, scratch: rank.scratch };
        let machine = &mut Preempted { view, scene: self };
        match rank.stage {
            Stage::Late if pick.is_multiple_of(3) => {
                rank.jobs.iter().for_each(|&job| work.start(machine, job));
                rank.stage = Stage::Running;
            }
            Stage::Running if quits => {
                work.withdraw(machine);
                rank.stage = Stage::Waiting;
            }
            Stage::Running => {
                let at = pick % rank.jobs.len();
                if work.advance(machine, rank.jobs[at]) == Ok(Progress::Finished) {
                    rank.jobs.swap_remove(at);
                }
                if rank.jobs.is_empty() {
                    rank.stage = Stage::Succeeded;
                }
            }
            Stage::Waiting if manner != Manner::Patient || !work.has_guests(machine) => {
                if manner != Manner::Careless {
                    work.abandon(machine);
                }
                output(memory, work).fill(if manner == Manner::Patient { REUSED } else { 0xFF });
                rank.stage = Stage::Failed;
            }
            _ => {}
        }
        memory.drain_some(index, &mut self.random);
        self.ranks[index] = Some(rank);
    }
}

fn output<'a>(memory: &'a mut Memory, work: &Work) -> &'a mut [u8] {
    memory.bytes(work.task.output, work.output_bytes as usize)
}

/// A rank that may be stopped before any access, while the others take turns.
struct Preempted<'a> {
    view: View<'a>,
    scene: &'a mut Scene,
}

impl<'a> Preempted<'a> {
    fn resumed(&mut self, odds: usize) -> &mut View<'a> {
        if self.scene.random.below(odds) == 0 {
            (0..self.scene.random.below(12)).for_each(|_| self.scene.turn(self.view.memory));
        }
        &mut self.view
    }
}

impl Machine for Preempted<'_> {
    fn load(&mut self, address: u64) -> u64 {
        self.resumed(100).load(address)
    }
    fn store(&mut self, address: u64, word: u64) {
        self.resumed(100).store(address, word);
    }
    fn release(&mut self) {
        self.resumed(20).release();
    }
    fn acquire(&mut self) {
        self.view.acquire();
    }
    fn fence(&mut self) {
        self.resumed(10).fence();
    }
    fn fold(&mut self, fold: &Fold) {
        self.resumed(10).fold(fold);
    }
    fn copy(&mut self, from: u64, to: u64, bytes: usize) {
        self.resumed(10).copy(from, to, bytes);
    }
    fn scratch(&self) -> u64 {
        self.view.scratch
    }
}

/// Checks every rank's output, and returns how many ranks succeeded and how many failed.
fn play(seed: u64, manner: Manner) -> [usize; 2] {
    let mut random = Random(seed);
    let (size, operation) = (2 + random.below(3), random.pick(&OPERATIONS));
    let mut world = World::new(size, Some(Algorithm::TwoShot), TINY, seed);
    if size == 2 && operation == AllReduce && seed.is_multiple_of(2) {
        world = World::new(size, Some(Algorithm::OneShot), TINY, seed);
    }
    let mut count = random.pick(&[5, 70, 201]);
    if size == 4 && seed.is_multiple_of(2) && !matches!(operation, AllGather | AllToAll) {
        let tuning = Tuning { one_shot_bytes: 0, lines_bytes: 0, simple_lines_bytes: 0, ..TINY };
        (world, count) = (World::on_hosts(&[0, 0, 1, 1], None, tuning, seed), 40);
    }
    let case = Case {
        root: random.below(size),
        in_place: random.below(2) == 0 && operation != AllToAll,
        // Now and then a rank sends data instead.
        registered: random.pick(&[15, 15, 15, 15, 14]),
        ..Case::new(operation, count)
    };
    let mut works = Vec::new();
    let expectations = case.queue_with(&mut world, |_, work| works.push(*work));
    // A call that is cut short over a network takes longer to get anywhere.
    let patience = if works[0].visits() { 8 } else { 1 };
    let ranks = works.iter().enumerate().map(|(owner, &work)| {
        let scratch = world.memory.allocate(Access::Private { owner }, vec![0; SCRATCH_BYTES]);
        Some(Rank { work, scratch, stage: Stage::Late, jobs: (0..work.count()).collect() })
    });
    let (ranks, odds) = (ranks.collect(), patience * random.pick(&[8, 25, 100]));
    let mut scene = Scene { ranks, random, manner, odds };

    let has_ended = |rank: &Rank| matches!(rank.stage, Stage::Failed | Stage::Succeeded);
    let ends = (0..100_000).any(|_| {
        scene.turn(&mut world.memory);
        scene.ranks.iter().flatten().all(has_ended)
    });
    assert!(ends, "seed {seed}: the ranks wait for each other");
    (0..size).for_each(|rank| world.memory.drain_all(rank));
    let filling = if manner == Manner::Patient { REUSED } else { 0xFF };
    let mut counts = [0; 2];
    for (rank, expectation) in scene.ranks.iter().flatten().zip(expectations) {
        counts[usize::from(rank.stage == Stage::Failed)] += 1;
        if rank.stage == Stage::Succeeded {
            expectation.check(&mut world);
        } else {
            let is_whole = output(&mut world.memory, &rank.work).iter().all(|&b| b == filling);
            assert!(is_whole, "seed {seed}: a result landed after the failure, {case:?}");
        }
    }
    counts
}

fn play_many(manner: Manner) {
    let outcomes = Vec::from_iter((0..1500).map(|seed| play(seed, manner)));
    assert!(outcomes.iter().any(|&[succeeded, failed]| succeeded > 0 && failed > 0));
}

#[test]
fn a_rank_that_waited_for_its_guests_may_reuse_its_output() {
    play_many(Manner::Patient);
}

#[test]
fn an_output_ends_as_all_ones_however_long_a_peer_was_stopped() {
    play_many(Manner::Impatient);
}

#[test]
#[should_panic(expected = "a result landed after the failure")]
fn a_rank_that_leaves_without_a_word_is_noticed() {
    play_many(Manner::Careless);
}
