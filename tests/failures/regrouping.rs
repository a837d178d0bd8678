//! Ranks that are lost while a communicator is being made out of another.

use std::{thread, time::Duration};

use wccl::{Cancel, Communicator, Config, Device, Operator, Result, Stream};
use wccl_job::{Job, Rank};

fn die_after(microseconds: u64) {
    thread::spawn(move || {
        thread::sleep(Duration::from_micros(microseconds));
        // SAFETY: takes no pointer.
        unsafe { libc::raise(libc::SIGKILL) };
    });
}

/// Joins, and has the rank that the case names die that many microseconds later.
fn join_with_a_doomed_rank(me: &Rank) -> Communicator {
    let comm = me.join(&Device::cpu()).unwrap();
    comm.on(&Stream::new(&Device::cpu()).unwrap()).barrier().unwrap();
    let (victim, delay) = me.case.split_once(' ').unwrap();
    if victim == me.rank.to_string() {
        die_after(delay.parse().unwrap());
    }
    comm
}

fn blamed(outcome: Result<impl Sized>) -> Option<usize> {
    let error = outcome.err()?;
    let rank = error.rank().unwrap_or_else(|| panic!("{error}"));
    assert!(error.to_string().starts_with(&format!("rank {rank} (")), "{error}");
    Some(rank)
}

/// From before the ranks meet until after they have connected, on a fast machine or a slow one.
fn moments() -> impl Iterator<Item = u64> {
    (0..14).map(|step| 300 * 3u64.pow(step) / 2u64.pow(step))
}

#[test]
fn following_the_errors_of_shrink_evicts_only_the_dead() {
    let job = Job::new(|me| {
        let (mut comm, stream) =
            (join_with_a_doomed_rank(me), Stream::new(&Device::cpu()).unwrap());
        let mut lost = vec![0];
        if me.rank == 0 {
            return;
        }
        loop {
            match comm.shrink(&lost, &Config::default()) {
                Ok(smaller) => (comm, lost) = (smaller, Vec::new()),
                failed => {
                    lost.extend(blamed(failed));
                    continue;
                }
            }
            let mut members = [0];
            while comm.size() > 3 && lost.is_empty() {
                lost.extend(blamed(comm.on(&stream).barrier()));
            }
            if lost.is_empty() {
                comm.on(&stream)
                    .all_reduce((&[1u32 << me.rank][..], &mut members[..]), Operator::Sum)
                    .unwrap();
                return me.say(format_args!("members {}", members[0]));
            }
        }
    });
    // The first of the members leads the shrink.
    crate::each([1, 3], |victim| {
        for delay in moments() {
            let mut ranks = job.start(5, &format!("{victim} {delay}"));
            for rank in (1..5).filter(|&rank| rank != victim) {
                assert_eq!(ranks[rank].expect("members"), (0b11110 - (1 << victim)).to_string());
            }
        }
    });
}

#[test]
fn split_names_a_lost_rank_as_the_parent_numbers_it() {
    let job = Job::new(|me| {
        let comm = join_with_a_doomed_rank(me);
        let reversed =
            || comm.split(Some(me.rank as u32 % 2), -(me.rank as i32), &Config::default());
        let rank = std::iter::repeat_with(reversed).find_map(blamed);
        me.say(format_args!("blames {}", rank.unwrap()));
        me.hear();
    });
    for delay in moments().step_by(2) {
        let mut ranks = job.start(6, &format!("3 {delay}"));
        [0, 1, 2, 4, 5].iter().for_each(|&rank| assert_eq!(ranks[rank].expect("blames"), "3"));
    }
}

#[test]
fn a_shrink_that_one_rank_gives_up_fails_on_all_and_can_be_tried_again() {
    for quitter in [0, 1] {
        let ranks = Communicator::local(&vec![Device::cpu(); 4], &Config::default()).unwrap();
        crate::each(&ranks[..3], |comm| {
            let mut config = Config::default();
            config.timeout = Some(Duration::from_secs(60));
            let mut first = config.clone();
            if comm.rank() == quitter {
                first.cancel.insert(Cancel::default()).cancel();
            } else if comm.rank() == 2 {
                thread::sleep(Duration::from_millis(300));
            }
            let error = comm.shrink(&[3], &first).unwrap_err();
            assert!(error.to_string().contains("joining was cancelled"), "{error}");
            assert_eq!(error.rank().unwrap_or(comm.rank()), quitter, "{error}");
            assert_eq!(comm.shrink(&[3], &config).unwrap().size(), 3);
        });
    }
}
