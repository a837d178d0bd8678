//! Meshes of threads on loopback.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
    time::Duration,
};

use super::{MAX_RANKS, Mesh, UniqueId};
use crate::{Algorithm, Cancel, Error, ErrorKind, Result, config::Settings};

fn settings(seconds: f64) -> Settings {
    let mut settings = Settings::default();
    settings.timeout = Some(Duration::from_secs_f64(seconds));
    settings.secret = Some("tests".into());
    settings
}

fn each<I: Send, T: Send>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> T + Sync,
) -> Vec<T> {
    thread::scope(|scope| {
        let threads: Vec<_> = items.into_iter().map(|item| scope.spawn(|| work(item))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn local(size: usize) -> Vec<Mesh> {
    Mesh::local(size, &settings(30.0)).unwrap()
}

fn free_address() -> String {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}

fn roll_call(mesh: &Mesh, word: usize) -> Vec<usize> {
    mesh.all_gather(&[word as u8]).unwrap().iter().map(|bytes| bytes[0].into()).collect()
}

#[track_caller]
fn assert_fails<T>(outcome: Result<T>, kind: ErrorKind, parts: &[&str]) -> Error {
    let error = outcome.err().expect("an error");
    assert_eq!(error.kind(), kind, "{error}");
    parts.iter().for_each(|part| assert!(error.to_string().contains(part), "{part} in: {error}"));
    error
}

#[test]
fn ranks_join_by_id_and_gather() {
    for size in [1, 2, 16, 17, 40] {
        let id = UniqueId::from_bytes(&UniqueId::new().unwrap().to_bytes()).unwrap();
        each(0..size, |rank| {
            let mesh = Mesh::join(&id, rank, size, &settings(30.0)).unwrap();
            assert_eq!(roll_call(&mesh, rank), Vec::from_iter(0..size));
            assert!((0..size).all(|peer| mesh.same_process(peer)));
            let connected = (0..size).filter(|&peer| mesh.is_connected(peer)).count();
            assert!(size <= 16 || connected <= 4, "{connected} of {size}");
        });
    }
}

#[test]
fn one_address_serves_communicators_in_turn_with_rank_0_last() {
    let address = free_address();
    each(0..3, |rank| {
        thread::sleep(Duration::from_millis(if rank == 0 { 100 } else { 0 }));
        for _ in 0..10 {
            let mesh = Mesh::connect(&address, rank, 3, &settings(30.0)).unwrap();
            assert_eq!(roll_call(&mesh, rank), [0, 1, 2]);
        }
    });
}

#[test]
fn messages_and_data_connections_reach_a_distant_rank() {
    let meshes = local(20);
    let (sender, served) = mpsc::channel();
    meshes[10].serve(7, move |_, peer, bytes| sender.send((peer, bytes)).unwrap()).unwrap();
    let long = vec![9; 8 << 20];
    meshes[0].send(10, 1, &long).unwrap();
    meshes[0].send(10, 7, b"request").unwrap();
    assert_eq!(served.recv().unwrap(), (0, b"request".to_vec()));
    assert!(meshes[10].receive(0, 1).unwrap() == long);
    (&*meshes[3].dial(12, 5).unwrap()).write_all(b"data").unwrap();
    let mut text = String::new();
    (&*meshes[12].accept(3, 5).unwrap()).read_to_string(&mut text).unwrap();
    assert_eq!(text, "data");
}

#[test]
fn a_close_is_an_error_only_for_who_waits() {
    let meshes = local(3);
    meshes[0].send(1, 0, b"last").unwrap();
    meshes[0].close();
    assert_eq!(meshes[1].receive(0, 0).unwrap(), b"last");
    meshes[1].health().check().unwrap();
    assert_fails(meshes[2].receive(0, 0), ErrorKind::Remote, &["rank 0 (host", "closed"]);
}

#[test]
fn a_failure_reaches_every_rank() {
    let meshes = local(24);
    meshes[5].health().fail(Error::new(ErrorKind::Gpu, "smoke"));
    for rank in [0, 17] {
        let outcome = meshes[rank].receive(rank + 1, 0);
        let error = assert_fails(outcome, ErrorKind::Remote, &["rank 5 (host", "smoke"]);
        assert_eq!(error.rank(), Some(5));
    }
}

#[test]
fn faults_of_the_roll_are_listed() {
    let cases: [(&[_], _, &[&str]); 3] = [
        (&[(0, 4), (2, 4)], ErrorKind::Timeout, &["rank 1 and rank 3 to join"]),
        (
            &[(0, 3), (1, 3), (1, 3)],
            ErrorKind::Mismatch,
            &["rank 1 joined twice", "rank 2 had not"],
        ),
        (&[(0, 3), (1, 2), (2, 3)], ErrorKind::Mismatch, &["rank 1 (host", "size 2", "size 3"]),
    ];
    for (ranks, kind, parts) in cases {
        let id = UniqueId::new().unwrap();
        let limit = if kind == ErrorKind::Timeout { 1.0 } else { 30.0 };
        each(ranks, |&(rank, size)| {
            assert_fails(Mesh::join(&id, rank, size, &settings(limit)), kind, parts)
        });
    }
}

#[test]
fn a_wrong_secret_is_refused_and_disturbs_nothing() {
    let address = free_address();
    let join = |rank, secret: &str| {
        let mut settings = settings(30.0);
        settings.secret = Some(secret.into());
        Mesh::connect(&address, rank, 2, &settings)
    };
    each(0..2, |rank| {
        if rank == 1 {
            assert_fails(join(1, "guess"), ErrorKind::Mismatch, &["WCCL_SECRET"]);
            TcpStream::connect(&address).unwrap().write_all(&[0xff; 40]).unwrap();
        }
        assert_eq!(roll_call(&join(rank, "right").unwrap(), rank), [0, 1]);
    });
}

#[test]
fn another_wire_version_shows_both() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let future = thread::spawn(move || {
        let mut callers = listener.incoming().map(Result::unwrap);
        // The last caller, which is this test, says something else.
        callers.any(|mut caller| {
            let mut start = [0];
            caller.write_all(b"wccl\x63\0").and_then(|()| caller.read_exact(&mut start)).is_ok()
                && start == *b"."
        })
    });
    let both = ["version 99", &format!("version {}", super::wire::VERSION)];
    assert_fails(Mesh::connect(&address, 1, 2, &settings(30.0)), ErrorKind::Mismatch, &both);
    let mut last = TcpStream::connect(&address).unwrap();
    last.write_all(b".").unwrap();
    assert!(future.join().unwrap());
    let mut id = [0; UniqueId::BYTES];
    assert_fails(UniqueId::from_bytes(&id), ErrorKind::InvalidArgument, &["id is not"]);
    id[..5].copy_from_slice(b"wcid\x63");
    assert_fails(UniqueId::from_bytes(&id), ErrorKind::Mismatch, &both);
}

#[test]
fn joining_can_be_cancelled() {
    let (mut settings, cancel) = (settings(30.0), Cancel::default());
    settings.cancel = Some(cancel.clone());
    let joining = thread::spawn(move || Mesh::connect(&free_address(), 0, 2, &settings));
    thread::sleep(Duration::from_millis(50));
    cancel.cancel();
    assert_fails(joining.join().unwrap(), ErrorKind::Aborted, &["cancelled"]);
}

#[test]
fn a_rank_that_is_cancelled_before_it_dials_still_tells_the_others() {
    each(0..2, |culprit| {
        let (id, mut doomed, cancel) =
            (UniqueId::new().unwrap(), settings(60.0), Cancel::default());
        cancel.cancel();
        doomed.cancel = Some(cancel);
        // It tries for a moment only, which a loaded machine may miss.
        thread::scope(|scope| {
            let other = scope.spawn(|| Mesh::join(&id, 1 - culprit, 2, &settings(60.0)));
            while !other.is_finished() {
                assert!(Mesh::join(&id, culprit, 2, &doomed).is_err());
                thread::sleep(Duration::from_millis(500));
            }
            assert_fails(other.join().unwrap(), ErrorKind::Remote, &[]);
        });
    });
}

#[test]
fn an_id_joins_once_and_leaves_the_others_alone() {
    let ids = [(); 3].map(|()| UniqueId::new().unwrap());
    each(0..4, |number| {
        let mesh = Mesh::join(&ids[number / 2], number % 2, 2, &settings(30.0)).unwrap();
        assert_eq!(roll_call(&mesh, number), [number & 2, number | 1]);
    });
    assert_fails(Mesh::join(&ids[0], 0, 1, &settings(30.0)), ErrorKind::Remote, &["used up"]);
    Mesh::join(&ids[2], 0, 1, &settings(30.0)).unwrap();
}

#[test]
fn too_many_ranks_are_refused_at_once() {
    let (id, settings, size) = (UniqueId::new().unwrap(), settings(600.0), MAX_RANKS + 1);
    let limit: &[&str] = &[&format!("1 to {MAX_RANKS}")];
    assert_fails(Mesh::join(&id, 0, size, &settings), ErrorKind::InvalidArgument, limit);
    assert_fails(
        Mesh::connect(&free_address(), 1, size, &settings),
        ErrorKind::InvalidArgument,
        limit,
    );
    assert_fails(Mesh::local(size, &settings), ErrorKind::InvalidArgument, limit);
    Mesh::join(&id, 0, 1, &settings).expect("the id is not spent");
}

#[test]
fn ranks_that_would_use_up_a_process_s_mappings_are_refused_at_once() {
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").unwrap();
    let size = limit.trim().parse::<usize>().unwrap().isqrt();
    let why = if size > MAX_RANKS { "size is" } else { "vm.max_map_count" };
    assert_fails(Mesh::local(size, &settings(30.0)), ErrorKind::InvalidArgument, &[why]);
}

#[test]
fn a_mute_stranger_that_had_the_port_first_holds_nobody_up() {
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = stranger.local_addr().unwrap().to_string();
    thread::scope(|scope| {
        let early = scope.spawn(|| Mesh::connect(&address, 1, 2, &settings(60.0)).unwrap());
        let _held = stranger.accept().unwrap();
        drop(stranger);
        let _first = Mesh::connect(&address, 0, 2, &settings(60.0)).unwrap();
        early.join().unwrap();
    });
}

#[test]
fn settings_agree_or_show_the_difference() {
    let agree = |wishes: [Option<Algorithm>; 3]| {
        each(local(3).iter().zip(wishes), |(mesh, wish)| {
            let mut settings = Settings::default();
            settings.algorithm = wish;
            mesh.agree(&mut settings).map(|()| settings.algorithm)
        })
    };
    let ring = Some(Algorithm::Ring);
    agree([None, ring, None]).into_iter().for_each(|agreed| assert_eq!(agreed.unwrap(), ring));
    for outcome in agree([Some(Algorithm::OneShot), None, ring]) {
        assert_fails(outcome, ErrorKind::Mismatch, &["oneshot on rank 0", "ring on rank 2"]);
    }
}

#[test]
fn split_orders_by_key_and_outlives_its_parent() {
    each(local(5), |parent| {
        let rank = parent.rank();
        let color = (rank < 4).then_some(rank as u32 % 2);
        let child = parent.split(color, -(rank as i32), &settings(30.0), Ok).unwrap();
        drop(parent);
        let members = child.map(|child| roll_call(&child, rank));
        assert_eq!(members, color.map(|_| vec![rank % 2 + 2, rank % 2]));
    });
}

#[test]
fn shrink_can_be_retried_after_a_second_loss() {
    for size in [5, 20] {
        let mut meshes = local(size);
        meshes.retain(|mesh| ![0, 3].contains(&mesh.rank()));
        each(&meshes, |mesh| {
            mesh.health().abort();
            let error =
                assert_fails(mesh.shrink(&[0], &settings(30.0), Ok), ErrorKind::Remote, &[]);
            assert_eq!(error.rank(), Some(3));
            let child = mesh.shrink(&[3, 0], &settings(30.0), Ok).unwrap();
            assert_eq!(
                roll_call(&child, mesh.rank()),
                Vec::from_iter([1, 2].into_iter().chain(4..size))
            );
        });
    }
}

#[test]
#[ignore = "slow, and needs 10000 descriptors"]
fn slow_the_most_ranks_meet_and_reach_each_other() {
    let (id, mut settings) = (UniqueId::new().unwrap(), settings(120.0));
    settings.transport = Some(crate::Transport::Tcp);
    let meshes = each(0..MAX_RANKS, |rank| Mesh::join(&id, rank, MAX_RANKS, &settings).unwrap());
    meshes[1].send(MAX_RANKS / 2, 0, b"far").unwrap();
    assert_eq!(meshes[MAX_RANKS / 2].receive(1, 0).unwrap(), b"far");
}
