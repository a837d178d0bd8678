//! A network that delays the stream and cuts it at odd bytes.

use std::{
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpListener, TcpStream},
    os::fd::AsRawFd,
    thread,
    time::Duration,
};

use wccl_conformance::random::mix;
use wccl_job::{Job, Network, Rank};

use crate::workout::*;

const RELAY_PORT: u16 = 9;

/// The port that a redirected connection was meant for.
fn intended_port(caller: &TcpStream) -> u16 {
    let (mut address, mut length) = ([0_u16; 8], 16);
    let (socket, option) = (caller.as_raw_fd(), libc::SO_ORIGINAL_DST);
    // SAFETY: the buffer has the size of a `sockaddr_in`.
    unsafe {
        libc::getsockopt(socket, libc::SOL_IP, option, address.as_mut_ptr().cast(), &mut length)
    };
    u16::from_be(address[1])
}

fn forward(mut from: TcpStream, mut to: TcpStream) {
    let mut buffer = [0; 8192];
    to.set_nodelay(true).unwrap();
    for turn in 0.. {
        let most = [8, 64, 8192][turn as usize % 3];
        let piece = &mut buffer[..(mix(1, turn) % most) as usize | 1];
        thread::sleep(Duration::from_micros(if turn % 64 == 0 { 3000 } else { 50 }));
        match from.read(piece) {
            Ok(read @ 1..) if to.write_all(&piece[..read]).is_ok() => {}
            Ok(0) => return drop(to.shutdown(Shutdown::Write)),
            // A reset loses whatever is still on the way.
            _ => return [from, to].iter().for_each(|end| _ = end.shutdown(Shutdown::Both)),
        }
    }
}

fn relay(me: &Rank) {
    let listener = TcpListener::bind((Ipv4Addr::UNSPECIFIED, RELAY_PORT)).unwrap();
    me.say("listening");
    for caller in listener.incoming().flatten() {
        let here = caller.local_addr().unwrap().ip();
        let Ok(callee) = TcpStream::connect((here, intended_port(&caller))) else { continue };
        me.say("relaying");
        for (from, to) in [(&caller, &callee), (&callee, &caller)] {
            let (from, to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
            thread::spawn(|| forward(from, to));
        }
    }
}

#[test]
fn a_cut_stream_arrives_whole_though_the_sender_closes_at_once() {
    let job = Job::new(|me| {
        if me.case == "relay" {
            return relay(me);
        }
        let (comm, stream) = join(me);
        exercise(&comm, &stream, &[1, 333, 5003]);
        say_links(me, &comm);
        for count in [9, 9, 9, 60_001] {
            let (sent, mut received) = (values(2, 0, 0, count), vec![0.0; count]);
            if me.rank == 0 {
                comm.on(&stream).send(&sent, 1).unwrap();
            } else {
                comm.on(&stream).recv(&mut received, 0).unwrap();
                assert!(received == sent);
            }
        }
        comm.close().unwrap();
    });
    let network = Network::new(2);
    let hosts = [&network[0], &network[1]];
    let mut relays = hosts.map(|host| {
        host.run(&format!(
            "nft 'add table ip relay; \
             add chain ip relay in {{ type nat hook prerouting priority -100; }}; \
             add rule ip relay in iifname eth0 meta l4proto tcp redirect to :{RELAY_PORT}'"
        ));
        let mut relay = job.start_rank(Some(host), 0, 1, "none", "relay");
        relay.expect("listening");
        relay
    });
    finish(job.with([("NCCL_SOCKET_FAMILY", "AF_INET")]).start_on(&hosts, ""), "- tcp");
    // The lower rank dials the data socket.
    relays[1].expect("relaying");
}
