//! How the sockets of one link end.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use wccl_core::layout::step_after;

use super::{Mirror, socket_pair};
use crate::{
    bootstrap::Mesh,
    config::Settings,
    link::proxy::{Sockets, Tcp, connection::Connection},
};

fn receive_until(connection: &Connection, is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "nothing came");
        connection.receive();
    }
}

#[test]
fn the_answer_to_one_sockets_goodbye_leaves_the_others_their_data() {
    let meshes = Mesh::local(2, &Settings::default()).unwrap();
    let pairs = [socket_pair(), socket_pair()];
    let mirrors = [(); 2].map(|()| Mirror::new());
    let [ours, theirs] = [0, 1].map(|end| {
        let sockets =
            Sockets { data: pairs.iter().map(|it| it[end].clone()).collect(), credits: None };
        let (control, boxes) = (meshes[end].handle(), &mirrors[end].boxes);
        Connection::all(&control, 1 - end, sockets, Arc::new(Tcp), boxes, Vec::new(), false)
    });

    ours[0].say_goodbye();
    ours[0].flush();
    receive_until(&theirs[0], || theirs[0].has_ended());
    receive_until(&ours[0], || ours[0].has_ended());

    let (step, data) = (step_after(0), vec![7; 32768]);
    mirrors[0].write(step, false, &data);
    assert!(ours[1].flush() > data.len());
    receive_until(&theirs[1], || mirrors[1].read(step).is_some());
    assert_eq!(mirrors[1].read(step), Some(data));
}
