//! The thread that reads a rank's control connections and lets new ones in.

use std::time::Duration;

use super::{Control, state::State};
use crate::bootstrap::net::{Gate, Poller, Purpose, Socket};

const TICK: Duration = Duration::from_secs(1);
/// How long the peers get to take our goodbye, after a failure and otherwise.
const HASTY_FAREWELL: Duration = Duration::from_millis(100);
const FAREWELL: Duration = Duration::from_millis(500);

pub fn run(control: &Control, mut gate: Gate) {
    let mut poller = Poller::default();
    loop {
        let mut state = control.state();
        if state.left_at.is_some() {
            break;
        }
        let hatch = gate.set_hatch(state.expected_calls > 0);
        let admitted = gate.admit(|purpose, socket| enter(&mut state, purpose, socket));
        state.starved = hatch.and(admitted).err();
        state.exchange(&poller);
        state.send_bulletins();
        state.links.iter().for_each(|link| link.connection.watch(&mut poller));
        let reported = state.reported.clone();
        drop(state);
        if let Some(error) = reported {
            control.health().fail(error);
        }
        control.changed.notify_all();
        poller.watch(&control.waker, false);
        let limit = gate.watch(&mut poller, TICK);
        poller.wait(limit);
        control.waker.take();
    }
    drop(gate);
    see_off(control, &mut poller);
}

fn enter(state: &mut State, purpose: Purpose, socket: Socket) {
    let size = state.news.len();
    match purpose {
        Purpose::Control { rank } if rank < size => state.add_link(rank, socket),
        Purpose::Data { rank, tag } if rank < size => state.callers.push((rank, tag, socket)),
        _ => {}
    }
}

/// A peer hangs up when it has read our goodbye, and so everything before it.
fn see_off(control: &Control, poller: &mut Poller) {
    let limit = if control.health().check().is_ok() { FAREWELL } else { HASTY_FAREWELL };
    loop {
        let mut state = control.state();
        state.exchange(poller);
        let remaining = state.left_at.and_then(|left| limit.checked_sub(left.elapsed()));
        let Some(remaining) = remaining.filter(|_| !state.links.is_empty()) else {
            state.links.clear();
            return state.callers.clear();
        };
        state.links.iter().for_each(|link| link.connection.watch(poller));
        drop(state);
        poller.wait(remaining);
    }
}
