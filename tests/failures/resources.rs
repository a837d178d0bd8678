//! Running out of things, and giving everything back.

use std::{env, fs, thread, time::Duration};

use wccl::{Communicator, Config, Device, Result, Stream, UniqueId};
use wccl_job::{Job, Network, Rank, free_address};

use crate::{assert_says, device, each};

#[derive(Debug, PartialEq, Eq)]
struct Holdings {
    descriptors: usize,
    threads: usize,
    /// The allocator's and the threads' own are left out: they are cached, and come and go.
    shared_mappings: usize,
}

impl Holdings {
    fn now() -> Self {
        let entries = |folder| fs::read_dir(folder).unwrap().count();
        let maps = fs::read_to_string("/proc/self/maps").unwrap();
        Self {
            descriptors: entries("/proc/self/fd"),
            threads: entries("/proc/self/task"),
            shared_mappings: maps.lines().filter(|line| line.contains(" rw-s ")).count(),
        }
    }

    /// A meeting point's thread and a deferred free end a moment after the call.
    fn settled() -> Self {
        thread::sleep(Duration::from_millis(1500));
        Self::now()
    }
}

/// A line of `/proc/self/status`, in bytes.
fn memory(name: &str) -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find(|line| line.starts_with(name)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
}

/// Makes and destroys two ranks. Three cycles in five fail, each in its own way.
fn cycle(number: usize, device: &Device, streams: &[Stream; 2]) {
    let config = Config::default();
    let id = || UniqueId::new().unwrap();
    let join = |id: &UniqueId, rank, size| Communicator::join(id, rank, size, device, &config);
    let barrier = |rank: &Communicator| {
        rank.on(&streams[rank.rank()]).barrier().and_then(|()| rank.synchronize())
    };
    match number % 5 {
        0 => {
            _ = each(
                Communicator::local(&[device.clone(), device.clone()], &config).unwrap(),
                |rank| barrier(&rank).unwrap(),
            )
        }
        1 => {
            let id = id();
            each(0..2, |rank| barrier(&join(&id, rank, 2).unwrap()).unwrap());
        }
        2 => {
            let id = id();
            each([1, 1], |rank| join(&id, rank, 2).unwrap_err());
        }
        3 => {
            let mut hasty = Config::default();
            hasty.timeout = Some(Duration::from_millis(1));
            Communicator::connect(&free_address(), number % 2, 2, device, &hasty).unwrap_err();
        }
        _ => {
            let ranks = Communicator::local(&[device.clone(), device.clone()], &config).unwrap();
            each(0..2, |role| match role {
                0 => _ = barrier(&ranks[0]).unwrap_err(),
                _ => {
                    thread::sleep(Duration::from_millis(1));
                    ranks[0].abort();
                }
            });
        }
    }
}

fn cycle_and_compare(me: &Rank) {
    let device = device();
    let streams = [(); 2].map(|()| Stream::new(&device).unwrap());
    let free_on_gpu = || if device.is_cpu() { 0 } else { device.free_memory().unwrap() };
    (0..10).for_each(|number| cycle(number, &device, &streams));
    let (held, mapped, free) = (Holdings::settled(), memory("VmData"), free_on_gpu());
    (0..me.case.parse().unwrap()).for_each(|number| cycle(number, &device, &streams));
    assert_eq!(Holdings::settled(), held);
    let grown = memory("VmData").saturating_sub(mapped);
    me.say(format_args!("grew {grown} {}", free.saturating_sub(free_on_gpu())));
}

fn stays_flat(job: &Job, cycles: usize) {
    let mut process = job.start(1, &cycles.to_string()).remove(0);
    process.patience *= 5;
    let growth = process.expect("grew");
    println!("{cycles} cycles: host and GPU memory grew by {growth} bytes");
    let [host, gpu] = [0, 1].map(|at| growth.split(' ').nth(at).unwrap().parse::<u64>().unwrap());
    // What the C library may cache in thread stacks and arenas.
    assert!(host < 64 << 20 && gpu == 0, "{growth}");
    process.finish();
}

on_every_device!(super::cycle_and_compare => nothing_leaks);

/// `WCCL_TEST_CYCLES` makes a longer run.
fn nothing_leaks(job: &Job) {
    let usual = if crate::is_stand_in(job) { 15 } else { 100 };
    let cycles = env::var("WCCL_TEST_CYCLES").map_or(usual, |cycles| cycles.parse().unwrap());
    // One link at a time on a real GPU, whose free memory other processes would change.
    static TURN: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _turn = (!crate::is_cpu(job) && !crate::is_stand_in(job)).then(|| TURN.lock());
    stays_flat(job, cycles);
}

fn set_limit(resource: libc::__rlimit_resource_t, value: u64) -> u64 {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for both calls.
    unsafe {
        assert_eq!(libc::getrlimit(resource, &mut limit), 0);
        let old = std::mem::replace(&mut limit.rlim_cur, value);
        assert_eq!(libc::setrlimit(resource, &limit), 0);
        old
    }
}

/// Tries to make three ranks with ever more room, so that every step gets to fail once.
fn starve(me: &Rank) {
    let devices = [Device::cpu(), Device::cpu(), Device::cpu()];
    let attempt = || -> Result<()> { Communicator::local(&devices, &Config::default()).map(drop) };
    attempt().unwrap();
    let held = Holdings::now();
    for room in 0..1000 {
        let (resource, limit) = match &me.case[..] {
            "descriptors" => (libc::RLIMIT_NOFILE, held.descriptors as u64 + room),
            _ => (libc::RLIMIT_AS, memory("VmSize") + ((room + 1) << 20)),
        };
        let old = set_limit(resource, limit);
        let outcome = attempt();
        set_limit(resource, old);
        let Err(error) = outcome else {
            assert!(room > 0, "nothing ran out");
            return assert_eq!(Holdings::settled(), held);
        };
        assert_says(&error.to_string(), &[&me.case]);
    }
    panic!("no limit was enough");
}

#[test]
fn running_out_of_descriptors_or_memory_is_named_and_releases_everything() {
    let job = Job::new(starve);
    each(
        [("descriptors", "shm"), ("descriptors", "tcp"), ("memory", "shm"), ("memory", "tcp")],
        |(what, link)| {
            job.with([("WCCL_TRANSPORT", link)]).start(1, what)[0].finish();
        },
    );
}

#[test]
fn running_out_of_ports_is_named_and_releases_everything() {
    let job = Job::new(|_| {
        let held = Holdings::now();
        let error = Communicator::local(&vec![Device::cpu(); 8], &Config::default()).unwrap_err();
        assert_says(&error.to_string(), &["out of TCP ports"]);
        assert_eq!(Holdings::settled(), held);
    });
    // Too few to listen on, and then too few to connect from.
    each([40003, 40007], |last| {
        let network = Network::new(1);
        network[0].run(&format!("echo 40000 {last} > /proc/sys/net/ipv4/ip_local_port_range"));
        job.start_on(&[&network[0]], "")[0].finish();
    });
}
