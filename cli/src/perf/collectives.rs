//! Starts the ranks of a benchmark of collectives: as threads, or as one of a launcher's processes.

use super::{
    contender::Copies,
    crew::{Crew, Seat},
    options::Options,
    report::Report,
    sweep::Sweep,
};
use crate::{
    devices::{backend, describe},
    exit::fail,
};
use anyhow::{Result, anyhow, ensure};
use std::hash::{DefaultHasher, Hash, Hasher};
use wccl::{Device, Launcher, MAX_RANKS};
use wccl_nccl_loader::Library;

/// Returns whether every value was right.
pub fn run(options: &Options) -> Result<bool> {
    let (sizes, launcher) = (options.sizes()?, Launcher::detect()?);
    let most_ranks = options.ranks.iter().copied().max().unwrap_or(2);
    ensure!(most_ranks <= MAX_RANKS, "--ranks {most_ranks} is more than {MAX_RANKS}");
    crate::environment::allow_streams(most_ranks);
    if options.hosts > 1 {
        ensure!(
            launcher.is_none(),
            "--hosts is for threads, and a launcher has started this process"
        );
        crate::environment::keep_to_sockets();
    }
    let backend = backend()?;
    // With none, opening device 0 says what is missing.
    let devices = Device::count(backend)?.max(1);
    let device_of = |local_rank: usize| Device::open(backend, local_rank % devices);

    let mut report = Report::new(options, &sizes, launcher.as_ref().is_none_or(|l| l.rank == 0));
    let device = device_of(launcher.as_ref().map_or(0, |launcher| launcher.local_rank))?;
    let shares_gpus =
        launcher.as_ref().map_or(most_ranks, |launcher| launcher.local_size) > devices;
    let peer = options.against.as_deref().map(|path| {
        ensure!(!device.is_cpu(), "--against needs a GPU, and the backend is cpu");
        if shares_gpus {
            crate::environment::let_nccl_share_gpus(launcher.is_none());
        }
        Library::open_reference(path).map_err(|why| anyhow!(why))
    });
    let peer = peer.transpose()?;
    let rank_counts = match &launcher {
        Some(launcher) => vec![launcher.size],
        None if options.ranks.is_empty() => vec![devices.max(2)],
        None => options.ranks.clone(),
    };
    rank_counts.iter().try_for_each(|&ranks| options.check_ranks(ranks))?;
    report.note("wccl", env!("CARGO_PKG_VERSION"));
    report.note("device", &describe(&device));
    if options.hosts > 1 {
        report.note("hosts", &format!("{} made up, on loopback", options.hosts));
    }
    if let Some(peer) = &peer {
        report.note("peer", &format!("{} {}", peer.path().display(), peer.version()));
    }

    let sweep = Sweep { options, sizes: &sizes, peer: peer.as_ref(), copies: Copies::default() };
    match launcher {
        Some(launcher) => as_process(&sweep, &launcher, device, &mut report)?,
        None => rank_counts.iter().try_for_each(|&ranks| {
            as_threads(
                &sweep,
                &(0..ranks).map(device_of).collect::<Result<Vec<_>, _>>()?,
                &mut report,
            )
        })?,
    }
    Ok(report.finish())
}

fn as_threads(sweep: &Sweep, devices: &[Device], report: &mut Report) -> Result<()> {
    let crew = Crew::threads(devices.len());
    let run = |rank: usize, report: &mut Report| {
        let device = devices[rank].clone();
        let sharing = devices.iter().filter(|other| **other == device).count();
        let (ranks, hosts) = (devices.len(), sweep.options.hosts);
        let seat = Seat { crew: &crew, rank, ranks, device, sharing, hosts };
        // The other threads would wait for this one for ever.
        sweep
            .run(&seat, report)
            .unwrap_or_else(|error| fail(&error.context(format!("rank {rank}"))));
    };
    std::thread::scope(|scope| {
        for rank in 1..devices.len() {
            let work = move || run(rank, &mut Report::new(sweep.options, sweep.sizes, false));
            if let Err(error) = wccl::limits::spawn_in(scope, "rank", work) {
                fail(&anyhow!(error).context(format!("rank {rank}")));
            }
        }
        run(0, report);
    });
    Ok(())
}

fn as_process(
    sweep: &Sweep,
    launcher: &Launcher,
    device: Device,
    report: &mut Report,
) -> Result<()> {
    let (rank, ranks, asked) = (launcher.rank, launcher.size, &sweep.options.ranks);
    ensure!(
        asked.iter().all(|&asked| asked == ranks || asked == 1),
        "--ranks disagrees with the launcher, which started {ranks} processes of one rank each"
    );
    let crew = Crew::launched()?;
    let mut hasher = DefaultHasher::new();
    // Like machines give their GPUs the same bus id, and some GPUs have no UUID.
    let host = std::fs::read("/proc/sys/kernel/hostname").unwrap_or_default();
    (host, device.info().map(|info| (info.uuid, &info.bus_id))).hash(&mut hasher);
    let identities = crew.share(rank, &hasher.finish().to_le_bytes())?;
    let sharing = identities.iter().filter(|identity| **identity == identities[rank]).count();
    sweep.run(&Seat { crew: &crew, rank, ranks, device, sharing, hosts: 1 }, report)?;
    crew.close()
}
