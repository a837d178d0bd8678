//! Ranks of other users, jobs and groups at one address.

use std::{env, fs, path::PathBuf, process};

use wccl::{Communicator, Config, Device, Operator, Stream, UniqueId};
use wccl_job::{Job, Network, Process, Rank, free_address};

use crate::{assert_says, each};

/// The case is how to join, and what to add to the sum.
fn join_and_sum(me: &Rank) {
    let (way, term) = me.case.split_once(' ').unwrap();
    let (device, config) = (Device::cpu(), Config::default());
    let by_id = |id: &UniqueId| Communicator::join(id, me.rank, me.size, &device, &config);
    let joined = match way {
        "connect" => me.join(&device),
        "from_env" => Communicator::from_env(&device, &config),
        "own_id" => by_id(&UniqueId::new().unwrap()),
        _ => {
            let bytes = UniqueId::new().unwrap().to_bytes();
            me.say(format_args!("id {}", bytes.map(|byte| byte.to_string()).join(" ")));
            let bytes: Vec<u8> = me.hear().split(' ').map(|byte| byte.parse().unwrap()).collect();
            by_id(&UniqueId::from_bytes(&bytes.try_into().unwrap()).unwrap())
        }
    };
    let mut sum = [term.parse::<i32>().unwrap()];
    let stream = Stream::null(&device);
    match joined.and_then(|comm| comm.on(&stream).all_reduce(&mut sum, Operator::Sum)) {
        Ok(()) => me.say(format_args!("sum {}", sum[0])),
        Err(error) => me.say(format_args!("error {error}")),
    }
}

/// One of two ranks that rely on the key file.
fn start(job: &Job, rank: usize, address: &str, case: &str) -> Process {
    let place = [("RANK", &rank.to_string()[..]), ("NCCL_COMM_ID", address), ("WCCL_SECRET", "")];
    job.with([("WORLD_SIZE", job.variable("WORLD_SIZE").unwrap_or("2"))])
        .with(place)
        .start_rank(None, rank, 2, address, case)
}

fn scratch(name: &str) -> PathBuf {
    env::temp_dir().join(format!("wccl-{name}-{}", process::id()))
}

#[test]
fn another_job_is_turned_away_and_the_first_goes_on() {
    let job = Job::new(join_and_sum);
    let homes = scratch("homes");
    let [ours, theirs] = ["a", "b"].map(|name| homes.join(name).to_str().unwrap().to_owned());
    let advice = format!("copy {theirs}/wccl/secret");
    let cases = [
        ("from_env", "XDG_CONFIG_HOME", [&ours[..], &theirs], &advice[..]),
        ("own_id", "XDG_CONFIG_HOME", [&ours, &theirs], &advice),
        ("from_env", "TORCHELASTIC_RUN_ID", ["a", "b"], "different jobs"),
        ("own_id", "TORCHELASTIC_RUN_ID", ["a", "b"], "different jobs"),
        ("connect", "SLURM_JOB_ID", ["7", "8"], "SLURM_JOB_ID=\"8\""),
    ];
    each(cases, |(way, name, values, why)| {
        let ([ours, theirs], address) =
            (values.map(|value| job.with([(name, value)])), free_address());
        let mut first = start(&ours, 0, &address, &format!("{way} 1"));
        let refusal = start(&theirs, 1, &address, &format!("{way} 100")).expect("error");
        assert_says(&refusal, &[why]);
        let restarted = ours.with([("TORCHELASTIC_RESTART_COUNT", "1")]);
        let mut second = start(&restarted, 1, &address, &format!("{way} 1"));
        assert_eq!([first.expect("sum"), second.expect("sum")], ["2", "2"]);
        assert_says(&first.finish(), &["while waiting for ranks to join"]);
    });
    fs::remove_dir_all(homes).unwrap();
}

#[test]
fn with_no_place_for_a_key_only_joining_by_address_fails() {
    let job = Job::new(join_and_sum).with([("XDG_CONFIG_HOME", "/dev/null"), ("WCCL_SECRET", "")]);
    let refusal = start(&job, 0, &free_address(), "connect 1").expect("error");
    assert_says(&refusal, &["/dev/null/wccl/secret", "WCCL_SECRET", "XDG_CONFIG_HOME"]);
    let mut ranks = job.start(2, "given_id 1");
    let ids: Vec<_> = ranks.iter_mut().map(|rank| rank.expect("id")).collect();
    ranks.iter_mut().for_each(|rank| rank.tell(&ids[0]));
    ranks.iter_mut().for_each(|rank| _ = rank.expect("sum 2"));
}

#[test]
fn a_group_meets_though_its_rank_0_is_not_on_the_host_that_is_named() {
    let job = Job::new(join_and_sum);
    let network = Network::new(3);
    let job = job.with([("NCCL_COMM_ID", format!("{}:29500", network[2].address()))]);
    let mut ranks = job.start_on(&[&network[0], &network[1]], "given_id 1");
    let ids: Vec<_> = ranks.iter_mut().map(|rank| rank.expect("id")).collect();
    ranks.iter_mut().for_each(|rank| rank.tell(&ids[0]));
    ranks.iter_mut().for_each(|rank| _ = rank.expect("sum 2"));
}
