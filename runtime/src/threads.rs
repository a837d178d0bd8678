//! wccl's own threads, and whether the program's can still do anything.

use std::{fs, sync::Mutex, thread::JoinHandle};

use crate::{Result, limits, sync::lock};

/// The ids of those that run.
static OURS: Mutex<Vec<u32>> = Mutex::new(Vec::new());

struct Listed(u32);

impl Drop for Listed {
    fn drop(&mut self) {
        lock(&OURS).retain(|&id| id != self.0);
    }
}

/// For work that makes no calls on a communicator.
pub(crate) fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    limits::spawn(name, move || {
        // SAFETY: has no preconditions. glibc has a function for it only from 2.30.
        let listed = Listed(unsafe { libc::syscall(libc::SYS_gettid) } as u32);
        lock(&OURS).push(listed.0);
        work()
    })
}

/// Finds out whether just one of the program's threads can run until it wakes another.
#[derive(Default)]
pub(crate) struct Census {
    /// How often the dormant threads had gone to sleep when they were last counted.
    sleeps: Option<u64>,
}

impl Census {
    /// It takes two looks, since threads that wake each other may each be seen asleep.
    pub fn finds_one_awake(&mut self) -> bool {
        let sleeps = sleeps_of_all_but_one();
        std::mem::replace(&mut self.sleeps, sleeps) == sleeps && sleeps.is_some()
    }
}

fn sleeps_of_all_but_one() -> Option<u64> {
    let names = fs::read_dir("/proc/self/task").ok()?;
    let ids = names.map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let mut ids: Vec<u32> = ids.collect::<Option<_>>()?;
    ids.retain(|id| !lock(&OURS).contains(id));
    let (mut awake, mut sleeps) = (0, 0);
    for id in &ids {
        let read = |file: &str| fs::read_to_string(format!("/proc/self/task/{id}/{file}")).ok();
        let is_dormant = read("syscall").is_some_and(|call| waits_for_a_thread(&call, &ids));
        match is_dormant.then(|| sleeps_unless_signalled(&read("status")?)).flatten() {
            Some(count) => sleeps += count,
            None if awake == 0 => awake += 1,
            None => return None,
        }
    }
    Some(sleeps)
}

/// Whether this system call ends only when another of the process's threads does something.
fn waits_for_a_thread(call: &str, threads: &[u32]) -> bool {
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok(),
    };
    let words: Vec<u64> = call.split_whitespace().map_while(number).collect();
    let &[call, _, operation, expected, deadline, ..] = &words[..] else { return false };
    let operation = operation as i32;
    // Joining a thread waits on a futex that is not private, and holds that thread's id.
    let is_local =
        operation & libc::FUTEX_PRIVATE_FLAG != 0 || threads.contains(&(expected as u32));
    let waits =
        matches!(operation & libc::FUTEX_CMD_MASK, libc::FUTEX_WAIT | libc::FUTEX_WAIT_BITSET);
    call == libc::SYS_futex as u64 && waits && is_local && deadline == 0
}

/// `None` if the program handles a signal, and so could wake the thread from outside.
fn sleeps_unless_signalled(status: &str) -> Option<u64> {
    /// Language runtimes and the C library catch these by themselves.
    const USUAL: [i32; 5] = [libc::SIGINT, libc::SIGBUS, libc::SIGSEGV, 32, 33];
    let field = |name| status.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
    let caught = u64::from_str_radix(field("SigCgt:")?, 16).ok()?;
    let others = USUAL.iter().fold(caught, |caught, signal| caught & !(1 << (signal - 1)));
    field("voluntary_ctxt_switches:")?.parse().ok().filter(|_| others == 0)
}
