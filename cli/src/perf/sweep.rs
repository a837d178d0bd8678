//! What each rank does: every contender in turn, over every case.

use super::{
    contender::{Contender, Copies, Member},
    crew::Seat,
    measure::Bench,
    options::Options,
    parse::BlockRange,
    program::{Addresses, Case, Program},
    report::{Joining, Report},
};
use anyhow::{Context, Result};
use std::time::Instant;
use wccl::Buffer;
use wccl_nccl_loader::Library;

pub struct Sweep<'a> {
    pub options: &'a Options,
    pub sizes: &'a [usize],
    pub peer: Option<&'a Library>,
    pub copies: Copies,
}

impl Sweep<'_> {
    /// Only one communicator lives at a time, so none takes queues or memory from another.
    pub fn run(&self, seat: &Seat, report: &mut Report) -> Result<()> {
        let mut bench = Bench::new(self.options, seat)?;
        let mut owned = Vec::new();
        let ordinary = self.buffers(|bytes| {
            owned.push(Buffer::<u8>::zeroed(&seat.device, bytes)?);
            Ok(owned.last().map(|buffer| buffer.as_ptr() as u64))
        })?;
        let contenders = self.contenders(seat);
        let (mut done, total) = (0, contenders.iter().map(|it| self.rows(it, seat)).sum());
        for mut contender in contenders {
            let mut _changes = None;
            if let Contender::Peer { library, variables: Some(variables), .. } = &mut contender {
                let (copy, changes) = self.copies.load(library, variables, seat)?;
                (*library, _changes) = (copy, Some(changes));
            }
            let (kind, ranks) = (contender.kind(), seat.ranks);
            report.starting((done, total), format_args!("{kind}: {ranks} ranks are joining"));
            let mut member = join(&contender, seat, report)?;
            for registered in self.options.registrations() {
                let own = if registered {
                    self.buffers(|bytes| member.allocate_registered(bytes))?
                } else {
                    None
                };
                let buffers = own.or(ordinary).expect("ordinary buffers always exist");
                seat.meet()?;
                let all_series = self.options.series(seat.ranks, registered);
                for series in all_series.into_iter().filter(|series| contender.runs(series)) {
                    for &size in self.sizes {
                        let name = series.program.name();
                        let task = format_args!("{kind} {name} of {size} bytes");
                        report.starting((done, total), task);
                        done += 1;
                        let results = self.placements(&contender).iter().map(|&in_place| {
                            let case = Case { series, size, in_place };
                            let measured = bench.measure(&mut *member, &case, buffers);
                            Ok((case, measured.with_context(|| task.to_string())?))
                        });
                        report.measured(&contender, &results.collect::<Result<Vec<_>>>()?);
                    }
                }
            }
            member.close()?;
            seat.meet()?;
        }
        seat.meet()
    }

    /// wccl comes last, so that each of its results can be printed with its ratio.
    fn contenders(&self, seat: &Seat) -> Vec<Contender<'_>> {
        let mut all = Vec::from_iter(self.options.copy.then_some(Contender::Copy));
        if let Some(library) = self.peer {
            // Ranks that share a GPU must all fit on it at once, in whole clusters of blocks.
            let gpu = seat.device.info().filter(|_| seat.sharing > 1);
            let share =
                gpu.map(|gpu| 1 << (gpu.compute_units as usize / seat.sharing).max(1).ilog2());
            let fits = |limit: &&BlockRange| share.is_none_or(|share| limit.most <= share);
            let mut limits: Vec<_> =
                self.options.against_blocks.iter().filter(fits).copied().map(Some).collect();
            if limits.is_empty() {
                limits.push(share.map(|share| BlockRange { least: None, most: share.min(64) }));
            }
            for blocks in limits {
                let each = self.options.peer_variables().into_iter();
                all.extend(each.map(|variables| Contender::Peer { library, blocks, variables }));
            }
        }
        all.extend(self.options.variants.iter().map(Contender::Wccl));
        all
    }

    fn rows(&self, contender: &Contender, seat: &Seat) -> usize {
        let series =
            self.options.registrations().flat_map(|on| self.options.series(seat.ranks, on));
        series.filter(|series| contender.runs(series)).count() * self.sizes.len()
    }

    fn placements(&self, contender: &Contender) -> &'static [bool] {
        if matches!(contender, Contender::Copy) { &[false] } else { self.options.placements() }
    }

    fn buffers(
        &self,
        mut allocate: impl FnMut(usize) -> Result<Option<u64>>,
    ) -> Result<Option<Addresses>> {
        let bytes = self.sizes.iter().copied().max().unwrap_or(0).max(16);
        let has = |program| self.options.programs.0.contains(&program);
        let norms = has(Program::AllReduceNorm);
        let (input, output) = (allocate(bytes)?, allocate(bytes)?);
        let mut extra = |wanted| if wanted { allocate(bytes) } else { Ok(None) };
        let bias = extra(norms || has(Program::AllReduceBias))?.unwrap_or(0);
        let weight = extra(norms)?.unwrap_or(0);
        Ok(input.zip(output).map(|(input, output)| Addresses { input, output, bias, weight }))
    }
}

fn join<'a>(
    contender: &Contender<'a>,
    seat: &Seat,
    report: &mut Report,
) -> Result<Box<dyn Member + 'a>> {
    let free_memory = || {
        seat.meet()?;
        let free = seat.device.free_memory().ok();
        seat.meet().map(|()| free)
    };
    let (free_before, start) = (free_memory()?, Instant::now());
    let member =
        contender.join(seat).with_context(|| format!("{} could not join", contender.kind()))?;
    seat.meet()?;
    let millis = start.elapsed().as_secs_f64() * 1e3;
    let taken = free_before.zip(free_memory()?).map(|(before, after)| before.saturating_sub(after));
    if !matches!(contender, Contender::Copy) {
        let mebibytes = taken.map(|bytes| (bytes / seat.sharing) as f64 / f64::from(1 << 20));
        report.joined(contender, seat, &Joining { millis, mebibytes, links: member.links() });
    }
    Ok(member)
}
