//! Facts about the library and a communicator.

use std::ffi::{c_char, c_int};

use wccl::{Communicator, Result};
use wccl_boundary::{argument::output, guard};

use crate::{
    abi::{self, Properties, Team, VERSION},
    export::export,
    export_twice,
    handle::Handle,
};

/// wccl's own version. Tools look for this symbol to tell us from NCCL.
#[unsafe(no_mangle)]
extern "C" fn wcclDropInVersion() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

export! {
    fn ncclGetVersion(version: *mut c_int) {
        // SAFETY: the caller's pointer.
        unsafe { output("version", version) }?.write(VERSION);
        Ok(())
    }

    fn ncclCommCount(comm: Handle, count: *mut c_int) {
        // SAFETY: the caller's pointer.
        unsafe { output("count", count) }?.write(ask(comm, Communicator::size)?);
        Ok(())
    }

    fn ncclCommUserRank(comm: Handle, rank: *mut c_int) {
        // SAFETY: the caller's pointer.
        unsafe { output("rank", rank) }?.write(ask(comm, Communicator::rank)?);
        Ok(())
    }

    fn ncclCommCuDevice(comm: Handle, device: *mut c_int) {
        // SAFETY: the caller's pointer.
        unsafe { output("device", device) }?.write(ask(comm, device_index)?);
        Ok(())
    }

    /// Every feature of the device API reads as absent.
    fn ncclCommQueryProperties(comm: Handle, props: *mut Properties) {
        // SAFETY: the caller's pointer.
        let header = unsafe { output("props", props).and(abi::read("props", props)) }?.header;
        let (Team { size, rank, .. }, device) = (world(comm)?, ask(comm, device_index)?);
        let known = Properties { header, rank, size, device, nvml_device: device };
        let bytes = header.size.min(size_of::<Properties>());
        // SAFETY: the header says how large the caller's structure is.
        unsafe {
            props.cast::<u8>().write_bytes(0, header.size);
            props.cast::<u8>().copy_from_nonoverlapping((&raw const known).cast(), bytes);
        }
        Ok(())
    }
}

fn ask(comm: Handle, question: fn(&Communicator) -> usize) -> Result<c_int> {
    Ok(question(comm.get()?.communicator()?) as c_int)
}

fn device_index(communicator: &Communicator) -> usize {
    communicator.device().index()
}

fn world(comm: Handle) -> Result<Team> {
    let (size, rank) = (ask(comm, Communicator::size)?, ask(comm, Communicator::rank)?);
    Ok(Team { size, rank, stride: 1 })
}

/// These calls cannot fail, so a bad handle gets an empty team.
fn world_or_empty(comm: Handle) -> Team {
    guard(|| world(comm)).unwrap_or_default()
}

/// With no device API, a rank's kernels reach no memory but its own.
const ALONE: Team = Team { size: 1, rank: 0, stride: 1 };

/// The rank in `outer` of rank `rank` of `team`. Both hold the caller.
fn translate(outer: Team, team: Team, rank: c_int) -> c_int {
    outer.rank.wrapping_add(rank.wrapping_sub(team.rank).wrapping_mul(team.stride))
}

export_twice! { fn ncclTeamWorld(comm: Handle) -> Team { world_or_empty(comm) } }
export_twice! { fn ncclTeamRail(comm: Handle) -> Team { world_or_empty(comm) } }
export_twice! { fn ncclTeamLsa(_comm: Handle) -> Team { ALONE } }
export_twice! { fn ncclTeamCft(_comm: Handle) -> Team { ALONE } }
export_twice! { fn ncclTeamCftMultimem(_comm: Handle) -> Team { ALONE } }
export_twice! {
    fn ncclTeamRankToWorld(comm: Handle, team: Team, rank: c_int) -> c_int {
        translate(world_or_empty(comm), team, rank)
    }
}
export_twice! {
    fn ncclTeamRankToLsa(_comm: Handle, team: Team, rank: c_int) -> c_int {
        translate(ALONE, team, rank)
    }
}
