//! The worker processes of one communicator on this host.

use super::options::{Options, Setup};
use super::peers::Peers;
use super::protocol::{Said, join_numbers};
use crate::matrix::Case;
use crate::suite::text;
use crate::suite::verdict::{Outcome, Verdict};
use std::collections::{BTreeMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::ops::Range;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};
use wccl_nccl_loader::{ONE_HOST_ENVIRONMENT, SHARED_GPU_ENVIRONMENT, streams_environment};

/// What starting and joining may take, beyond the time limit of the first case.
const JOINING_TIME: Duration = Duration::from_secs(60);

enum Event {
    Said(Said),
    /// The output of the worker with this number ended.
    Ended(usize),
}

/// Dropping it kills the workers.
pub struct Crew {
    workers: Vec<(Child, Range<usize>)>,
    events: Receiver<Event>,
    /// Each rank's outcomes that are not yet merged.
    ahead: BTreeMap<usize, VecDeque<Outcome>>,
    ids: Option<String>,
    allowance: Duration,
}

impl Crew {
    /// Starts ranks for the cases with these numbers, of which `first` is one.
    pub fn start(
        options: &Options,
        setup: &Setup,
        peers: &Peers,
        first: &Case,
        numbers: &[usize],
    ) -> Result<Self, String> {
        let holds: Vec<Option<usize>> = match &setup.launcher {
            Some(launcher) => vec![Some(launcher.rank)],
            None if options.processes => (0..first.ranks).map(Some).collect(),
            None => vec![None],
        };
        let (sender, events) = channel();
        let (workers, ahead) = (Vec::new(), BTreeMap::new());
        let mut crew = Self { workers, events, ahead, ids: None, allowance: JOINING_TIME };
        for only_rank in holds {
            let mut child = command(setup, first, only_rank)?.spawn().map_err(text)?;
            let listening = listen(&mut child, crew.workers.len(), sender.clone());
            let ranks = only_rank.map_or(0..first.ranks, |rank| rank..rank + 1);
            crew.ahead.extend(ranks.clone().map(|rank| (rank, VecDeque::new())));
            crew.workers.push((child, ranks));
            listening.map_err(text)?;
        }
        crew.tell(&join_numbers(numbers));
        let deadline = Instant::now() + JOINING_TIME;
        while crew.ids.is_none() && crew.ahead.get(&0).is_some_and(VecDeque::is_empty) {
            if !crew.hear(deadline) {
                break;
            }
        }
        let ids = peers.exchange(&crew.ids.take().unwrap_or_default())?;
        crew.tell(&ids[0]);
        Ok(crew)
    }

    /// The outcome of the next case over this host's ranks.
    pub fn next(&mut self, limit: Duration) -> Outcome {
        let deadline = Instant::now() + limit + self.allowance;
        self.allowance = Duration::ZERO;
        loop {
            let mut firsts = self.ahead.values().map(VecDeque::front);
            let broke = firsts.clone().flatten().any(|outcome| outcome.verdict == Verdict::Broke);
            if broke || firsts.all(|outcome| outcome.is_some()) {
                let mut merged = Outcome::default();
                self.ahead
                    .values_mut()
                    .filter_map(VecDeque::pop_front)
                    .for_each(|it| merged.merge(it));
                return merged;
            }
            if !self.hear(deadline) {
                let late = self.ahead.iter().filter(|(_, outcomes)| outcomes.is_empty());
                let late = Vec::from_iter(late.map(|(rank, _)| rank));
                let message =
                    format!("hung: ranks {late:?} did not finish in {} s", limit.as_secs());
                return Outcome::new(Verdict::Broke, message);
            }
        }
    }

    /// Takes in one event, or returns false at the deadline.
    fn hear(&mut self, deadline: Instant) -> bool {
        match self.events.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Err(_) => return false,
            Ok(Event::Said(Said::Ids(ids))) => self.ids = Some(ids),
            Ok(Event::Said(Said::Outcome { rank, outcome })) => {
                self.ahead.entry(rank).or_default().push_back(outcome);
            }
            Ok(Event::Ended(worker)) => {
                let (child, ranks) = &mut self.workers[worker];
                let status = child.wait().map_or_else(text, text);
                let message =
                    format!("crashed: the process of ranks {ranks:?} ended with {status}");
                for (_, outcomes) in self.ahead.range_mut(ranks.clone()) {
                    outcomes.push_back(Outcome::new(Verdict::Broke, &message));
                }
            }
        }
        true
    }

    fn tell(&mut self, line: &str) {
        for input in self.workers.iter_mut().filter_map(|(child, _)| child.stdin.as_mut()) {
            // A worker that has died is reported when its output ends.
            let _ = input.write_all(format!("{line}\n").as_bytes());
        }
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.workers.iter_mut().for_each(|(child, _)| drop(child.kill()));
        self.workers.iter_mut().for_each(|(child, _)| drop(child.wait()));
    }
}

fn command(setup: &Setup, case: &Case, only_rank: Option<usize>) -> Result<Command, String> {
    let mut command = Command::new(std::env::current_exe().map_err(text)?);
    command.args(std::env::args_os().skip(1)).arg("--worker").args(only_rank.map(text));
    let backend = setup.scope.backend;
    command.env("WCCL_BACKEND", backend.name()).envs(case.setting.environment());
    if setup.config.log.is_none() {
        // The drop-in warns of each refused call, and the matrix makes many on purpose.
        command.env("WCCL_LOG", "error");
    }
    let shares_a_gpu = backend != wccl::Backend::Cpu
        && setup.launcher.is_none()
        && case.ranks > wccl::Device::count(backend).map_err(text)?;
    if shares_a_gpu {
        let mut set_default = |name: &str, value: &str| {
            if std::env::var_os(name).is_none() {
                command.env(name, value);
            }
        };
        for (name, value) in [SHARED_GPU_ENVIRONMENT, ONE_HOST_ENVIRONMENT].concat() {
            set_default(name, value);
        }
        // Each rank has two streams.
        for (name, value) in streams_environment(2 * case.ranks) {
            set_default(name, &value);
        }
        // All ranks' blocks must fit the GPU at once. wccl honours this too.
        set_default("NCCL_MAX_CTAS", &(128 / case.ranks).max(1).to_string());
    }
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    Ok(command)
}

fn listen(child: &mut Child, worker: usize, events: Sender<Event>) -> wccl::Result<()> {
    let Some(output) = child.stdout.take() else { return Ok(()) };
    let pass_on = move || {
        for line in BufReader::new(output).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(&line);
            match Said::from_line(&line) {
                Some(said) => drop(events.send(Event::Said(said))),
                None => eprintln!("{line}"),
            }
        }
        drop(events.send(Event::Ended(worker)));
    };
    wccl::limits::spawn("listener", pass_on).map(drop)
}
