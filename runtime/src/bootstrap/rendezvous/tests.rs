use std::time::Duration;

use super::{CheckIn, Claim, Reply, UniqueId, address::Address, roll::Roll};
use crate::{
    Error, ErrorKind,
    bootstrap::{
        Peer,
        fuzz::mutants,
        launcher::Origin,
        net::{Door, Offer},
    },
    values::Speed,
};

fn peer() -> Peer {
    let offer = |address: &str| Offer { address: address.parse().unwrap(), speed: Speed(2500) };
    let addresses = vec![offer("10.0.0.1"), offer("fd00::1")];
    let door = Door { id: 1, network: 2, port: 3, bound_port: 0, addresses };
    Peer { host: "box".into(), pid: 4, host_id: 5, process_id: 6, door }
}

#[test]
fn a_check_in_is_refused_or_means_what_it_says() {
    let time = Duration::from_secs(9);
    let sample = CheckIn {
        rank: 1,
        size: 2,
        limit: time,
        remaining: time,
        peer: peer(),
        claim: Claim::default(),
        got_through: Some(true),
        failure: String::new(),
    };
    assert_eq!(CheckIn::decode(&sample.encode()).unwrap(), sample);
    mutants(&[sample.encode()], |bytes| {
        let Ok(check_in) = CheckIn::decode(bytes) else { return };
        assert!(bytes.starts_with(&check_in.encode()));
        let mut roll = Roll::default();
        roll.arrive(sample.clone());
        roll.arrive(check_in.clone());
        let agrees = (check_in.rank, check_in.size) == (0, 2);
        assert_eq!(roll.fault().is_none() && roll.is_full(), agrees);
    });
}

#[test]
fn a_reply_is_refused_or_means_what_it_says() {
    let failure = Reply::Failure(Error::new(ErrorKind::Timeout, "late").blaming(2));
    let samples = [
        Reply::Everyone(vec![peer(); 2]),
        failure,
        Reply::Warning("slow".into()),
        Reply::Knock(peer().door, [10, 0, 0, 1].into()),
    ];
    mutants(&samples.map(|reply| reply.encode()), |bytes| {
        assert!(Reply::decode(bytes).map_or(true, |reply| bytes.starts_with(&reply.encode())));
    });
}

#[test]
fn an_id_keeps_the_addresses_that_fit_and_survives_damage() {
    let mut door = peer().door;
    door.addresses = door.addresses.repeat(10);
    let id = UniqueId::encode([7; 16], door.clone());
    let Ok(super::id::Venue::Door(kept, _)) = id.venue() else { panic!("no door") };
    assert!(kept.addresses.len() >= 7 && door.addresses.starts_with(&kept.addresses));
    mutants(&[id.to_bytes()], |bytes| {
        let bytes = std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0));
        match UniqueId::from_bytes(&bytes) {
            Ok(read) => assert_eq!(read.to_bytes(), bytes),
            Err(error) => assert!(error.to_string().contains("unique id"), "{error}"),
        }
    });
}

/// Whether ranks 0 and 1 of two meet. `a|b` in a variable is its value in each, and `-` is unset.
fn meet(variables: &str, has_chosen_secret: bool) -> bool {
    let [host, guest] = [0, 1].map(|rank| {
        let lookup = |name: &str| {
            let pairs = || variables.split(' ').filter_map(|pair| pair.split_once('='));
            let values = pairs().find(|pair| pair.0 == name)?.1.split('|');
            values.cycle().nth(rank).filter(|&value| value != "-").map(String::from)
        };
        Claim::new(Origin::from_variables(&lookup), has_chosen_secret, rank, 2)
    });
    let objection = host.other_job(&guest);
    assert!(!has_chosen_secret || !objection.iter().any(|why| why.contains("WCCL_SECRET")));
    objection.is_none()
}

#[test]
fn ranks_of_one_job_meet_and_ranks_of_two_do_not() {
    let hand = "RANK=0|1 WORLD_SIZE=2";
    let torchrun = "RANK=0|1 WORLD_SIZE=2 TORCHELASTIC_RUN_ID";
    let mpirun = "OMPI_COMM_WORLD_RANK=0|1 OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE";
    let srun = "SLURM_PROCID=0|1 SLURM_STEP_NUM_TASKS=2 SLURM_JOB_ID=7 SLURM_STEP_ID";
    let lone_steps = "SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=1 SLURM_JOB_ID=7 SLURM_STEP_ID=0|1";
    // With the key file, and with a chosen secret.
    for (variables, expected) in [
        (String::new(), [true, true]),
        (format!("{hand} SLURM_JOB_ID=7|-"), [true, true]),
        (format!("{hand} {lone_steps}"), [true, true]),
        (format!("{torchrun}=a TORCHELASTIC_RESTART_COUNT=0|1 SLURM_JOB_ID=7|8"), [true, true]),
        (format!("{torchrun}=none MASTER_PORT=1 MASTER_ADDR=localhost|box"), [true, true]),
        (format!("{mpirun}=a SLURM_STEP_ID=-|3"), [true, true]),
        (format!("{srun}=0"), [true, true]),
        (lone_steps.into(), [false, true]),
        ("SLURM_JOB_ID=7|8".into(), [false, true]),
        ("PBS_JOBID=7|8".into(), [false, true]),
        (format!("{hand} SLURM_JOB_ID=7|8"), [false, false]),
        (format!("{torchrun}=none SLURM_JOB_ID=7|8"), [false, false]),
        (format!("{torchrun}=a|-"), [false, true]),
        (format!("{torchrun}=a|b"), [false, false]),
        (format!("{torchrun}=none MASTER_PORT=1|2"), [false, false]),
        (format!("{mpirun}=a|b"), [false, false]),
        (format!("{srun}=0|1"), [false, false]),
        (format!("{hand} {srun}=0|1"), [false, false]),
    ] {
        assert_eq!([false, true].map(|chosen| meet(&variables, chosen)), expected, "{variables}");
    }
}

#[test]
fn addresses_are_read_as_people_type_them() {
    for typed in [" Box1:29500\r\n", "tcp://box1:29500/", "box1 : 29500"] {
        assert_eq!(Address::parse(typed).unwrap(), Address::parse("box1:29500").unwrap());
    }
    for bad in ["", "box1", ":1", "box1:0", "box1:65536", "::1:80", "a b:1", "[::1:80"] {
        assert!(Address::parse(bad).is_err(), "{bad}");
    }
    mutants(
        &["box1:29500", "[fe80::1%eth0]:1", "tcp://127.0.0.1:80"],
        |bytes| match Address::parse(&String::from_utf8_lossy(bytes)) {
            Ok(address) => assert_ne!(address.to_listen_on()[0].port(), 0),
            Err(error) => assert!(error.to_string().starts_with("address is")),
        },
    );
}
