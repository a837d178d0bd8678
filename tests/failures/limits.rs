//! The library under `ulimit -f` and `-v`, in a program that does nothing about either.

use std::{fs, path::Path};

use wccl::{Buffer, Communicator, Config, Device, ErrorKind, Operator, Stream, Transport};
use wccl_job::Job;

fn limit(resource: libc::__rlimit_resource_t, bytes: u64) {
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::setrlimit(resource, &limit) }, 0);
}

fn mapped_bytes() -> u64 {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let figure = status.split("VmSize:").nth(1).unwrap().split_whitespace().next();
    figure.unwrap().parse::<u64>().unwrap() << 10
}

#[test]
fn a_file_limit_moves_data_to_sockets_and_the_log_to_stderr() {
    let job = Job::new(|me| {
        limit(libc::RLIMIT_FSIZE, 100);
        let (comm, mut values) = (me.join(&Device::cpu()).unwrap(), vec![me.rank as u32 + 1]);
        comm.on(&Stream::null(comm.device())).all_reduce(&mut values, Operator::Sum).unwrap();
        assert_eq!((values[0], comm.transport(1 - me.rank)), (3, Some(Transport::Tcp)));
        let refusal = Buffer::<u8>::shareable(comm.device(), 4096).map(drop).unwrap_err();
        assert!(refusal.to_string().contains("ulimit -f"), "{refusal}");
    });
    let log = Path::new(env!("CARGO_TARGET_TMPDIR")).join("limited.log");
    fs::write(&log, [0; 100]).unwrap();
    for mut rank in job.with([("NCCL_DEBUG_FILE", log)]).start(2, "") {
        let stderr = rank.finish();
        assert!(stderr.contains("shm does not reach") && stderr.contains("ulimit -f"), "{stderr}");
    }
}

#[test]
fn joining_with_any_amount_of_address_space_works_or_is_an_error() {
    let job = Job::new(|_| {
        let (devices, mut refusals) = (vec![Device::cpu(); 4], 0);
        for spare in (1..).map(|step: u64| step * (16 << 20)) {
            limit(libc::RLIMIT_AS, mapped_bytes() + spare);
            let Err(error) = Communicator::local(&devices, &Config::default()) else { break };
            assert!(matches!(error.kind(), ErrorKind::System | ErrorKind::Remote), "{error}");
            refusals += 1;
        }
        assert!(refusals > 0);
        limit(libc::RLIMIT_AS, libc::RLIM_INFINITY);
        let buffer = Buffer::<u8>::zeroed(&devices[0], 200 << 20).unwrap();
        limit(libc::RLIMIT_AS, mapped_bytes() + (8 << 20));
        assert_eq!(buffer.to_vec().map(drop).unwrap_err().kind(), ErrorKind::System);
    });
    job.start(1, "")[0].finish();
}
