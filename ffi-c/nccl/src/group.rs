//! Groups, and the slow jobs (joining, splitting, finalizing) that they may defer.

use std::{cell::RefCell, sync::Arc};

use wccl::Result;
use wccl_boundary::{group, guard};

use crate::{
    abi::SimInfo,
    export::export,
    handle::{Busy, Comm},
    lacking::lack,
    result::{Code, IN_PROGRESS, SUCCESS},
};

/// Work that may wait for other ranks.
pub(crate) struct Job {
    /// Jobs on one communicator run in the order they were issued. It decides whether we block.
    owner: Busy,
    work: Box<dyn FnOnce() -> Result<()> + Send>,
}

thread_local! {
    static DEFERRED: RefCell<Vec<Job>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` now, in the background, or when the thread's group ends.
pub(crate) fn schedule(
    owner: &Arc<Comm>,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<Code> {
    schedule_as(owner, false, work)
}

/// With `at_once`, a call outside a group blocks even if its communicator does not.
pub(crate) fn schedule_as(
    owner: &Arc<Comm>,
    at_once: bool,
    work: impl FnOnce() -> Result<()> + Send + 'static,
) -> Result<Code> {
    let job = Job { owner: Busy::new(owner), work: Box::new(work) };
    if !group::is_open() {
        return if at_once { run_lane(vec![job]).map(|()| SUCCESS) } else { run(vec![job]) };
    }
    DEFERRED.with_borrow_mut(|deferred| deferred.push(job));
    Ok(SUCCESS)
}

/// Gives up the jobs of a communicator that this thread destroys inside their group.
pub(crate) fn forget(comm: &Arc<Comm>) {
    let _ = DEFERRED.try_with(|deferred| {
        deferred.borrow_mut().retain(|job| !Arc::ptr_eq(&job.owner.0, comm));
    });
}

/// Gives each communicator a thread, since one caller may be joining as several ranks.
#[cold]
fn run(jobs: Vec<Job>) -> Result<Code> {
    let blocking = jobs.iter().all(|job| job.owner.0.blocking);
    let mut lanes: Vec<Vec<Job>> = Vec::new();
    for job in jobs {
        match lanes.iter_mut().find(|lane| Arc::ptr_eq(&lane[0].owner.0, &job.owner.0)) {
            Some(lane) => lane.push(job),
            None => lanes.push(vec![job]),
        }
    }
    let own = if blocking { lanes.pop() } else { None };
    let spawn = |lane| wccl::limits::spawn_for_caller("wccl-join", || run_lane(lane));
    let threads = lanes.into_iter().map(spawn).collect::<Result<Vec<_>>>()?;
    let Some(own) = own else { return Ok(IN_PROGRESS) };
    let mut outcome = run_lane(own);
    for thread in threads {
        outcome = outcome.and(thread.join().unwrap_or(Ok(())));
    }
    outcome.map(|()| SUCCESS)
}

fn run_lane(lane: Vec<Job>) -> Result<()> {
    lane.into_iter().try_for_each(|job| guard(job.work))
}

fn take_deferred() -> Vec<Job> {
    if group::is_open() { Vec::new() } else { DEFERRED.take() }
}

export! {
    fn ncclGroupStart() {
        group::start();
        Ok(())
    }

    fn ncclGroupEnd() {
        let launched = group::end();
        let jobs = take_deferred();
        launched?;
        if jobs.is_empty() { Ok(SUCCESS) } else { run(jobs) }
    }

    /// As in NCCL, the group ends and nothing is launched.
    fn ncclGroupSimulateEnd(_info: *mut SimInfo) {
        group::spoil(&lack("estimates of a group's time"));
        let ended = group::end();
        take_deferred();
        ended
    }
}
