//! Timing and checking one case on one rank.

use super::{
    alongside::Product,
    compression,
    contender::Member,
    crew::Seat,
    norm,
    options::Options,
    pattern::{Action, Painter, Pattern},
    program::{Addresses, Case, Program, Span, Work},
    routed::Routed,
    statistics::median,
};
use anyhow::Result;
use std::time::{Duration, Instant, SystemTime};
use wccl::{Graph, Stream};

/// What a case gave, over all ranks.
#[derive(Clone, Copy)]
pub struct Measurement {
    /// The slowest rank's median time for a call.
    pub micros: f64,
    /// The part of that for which an eager call on a GPU keeps the host busy.
    pub host_micros: Option<f64>,
    /// `None` if nothing was checked.
    pub wrong: Option<u64>,
    /// Of a sum that may have been compressed, relative to its values.
    pub error: Option<f64>,
    pub product_slowdown: Option<f64>,
}

/// What a rank keeps from one case to the next.
pub struct Bench<'a> {
    options: &'a Options,
    seat: &'a Seat<'a>,
    stream: Stream,
    painter: Painter,
    product: Option<Product>,
    seed: u64,
}

/// Calls that start together: a graph, or else a loop.
struct Burst {
    graph: Option<Graph>,
    calls: usize,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options, seat: &'a Seat<'a>) -> Result<Self> {
        let device = &seat.device;
        // As in an engine's threads, and as NCCL needs.
        device.make_current()?;
        // Engines give their collectives priority over their other kernels.
        let stream = if options.alongside { Stream::urgent(device) } else { Stream::new(device) }?;
        let painter = Painter::new(device)?;
        seat.meet()?;
        let product =
            (options.alongside && seat.rank == 0).then(|| Product::new(device)).transpose()?;
        Ok(Self { options, seat, stream, painter, product, seed: 0 })
    }

    /// `buffers` hold at least the case's size.
    pub fn measure(
        &mut self,
        member: &mut dyn Member,
        case: &Case,
        buffers: Addresses,
    ) -> Result<Measurement> {
        let (rank, program) = (self.seat.rank, case.series.program);
        let routed = Routed::new(case, rank, &self.seat.device)?;
        let mut work = case.work(rank, buffers);
        if let Some(routed) = &routed {
            // A combine needs the handle of a dispatch.
            let mut dispatch = routed.work(Program::Dispatch, case, rank, case.work(rank, buffers));
            member.prepare(&mut dispatch)?;
            self.seat.meet()?;
            self.run(member, &dispatch, &Burst { graph: None, calls: 1 })?;
            work = routed.work(program, case, rank, work);
        }
        member.prepare(&mut work)?;
        let (micros, host_micros, product_slowdown) = self.time(member, case, &work)?;
        let overwrites_sends = case.in_place && case.series.program.is_exchange();
        let has_result = member.has_result() && (!overwrites_sends || member.exchanges_in_place());
        let is_checked =
            has_result && self.options.check > 0 && (!program.routes() || member.routes());
        let (mut wrong, error) =
            if is_checked { self.check(member, case, &work)? } else { (0, None) };
        if let Some(routed) = routed.as_ref().filter(|_| is_checked) {
            wrong += routed.count_wrong(case.series.ranks)?;
        }
        member.status()?;
        let all =
            self.seat.crew.share_numbers(self.seat.rank, [micros, host_micros, wrong as f64])?;
        let slowest = |column: usize| all.iter().map(|rank| rank[column]).fold(0.0, f64::max);
        Ok(Measurement {
            micros: slowest(0),
            host_micros: (case.series.replays == 0 && !self.seat.device.is_cpu())
                .then(|| slowest(1)),
            wrong: is_checked.then(|| all.iter().map(|rank| rank[2] as u64).sum()),
            error,
            product_slowdown,
        })
    }

    fn time(
        &mut self,
        member: &mut dyn Member,
        case: &Case,
        work: &Work,
    ) -> Result<(f64, f64, Option<f64>)> {
        let calls = self.options.calls(&case.series, case.bytes());
        self.new_inputs(work)?;
        // Ranks start together, on streams that have their hardware queues by now.
        self.stream.synchronize()?;
        self.seat.meet()?;
        self.run(member, work, &Burst { graph: None, calls: self.options.warm_up_calls(calls) })?;
        let burst = self.burst(member, work, calls)?;
        let samples =
            if case.series.replays > 0 { case.series.replays } else { self.options.samples };
        // Ranks leave a meeting at different times. An untimed start lines them up.
        let start =
            Burst { graph: None, calls: usize::from(self.options.warm_up_calls(calls) > 0) };
        let mut sample = || {
            self.run(member, work, if case.series.replays > 0 { &burst } else { &start })?;
            let rested = |_| self.rest().and_then(|()| self.run(member, work, &burst));
            (0..samples).map(rested).collect::<Result<Vec<_>>>()
        };
        let (times, slowdown) = match &self.product {
            Some(product) => product.beside(sample)?,
            None => (sample()?, None),
        };
        self.seat.meet()?;
        let (queued, done) = times.into_iter().unzip();
        let per_call = |seconds| median(seconds) * 1e6 / calls as f64;
        Ok((per_call(done), per_call(queued), slowdown))
    }

    fn check(
        &mut self,
        member: &mut dyn Member,
        case: &Case,
        work: &Work,
    ) -> Result<(u64, Option<f64>)> {
        let (burst, mut wrong, mut error) = (self.burst(member, work, 1)?, 0, None);
        let share = compression::error_share(member.compression(), case);
        for _ in 0..self.options.check {
            let mut pattern = self.pattern(work, self.seed + 1);
            if member.rounds_averages() {
                pattern = pattern.with_rounded_average();
            }
            pattern = share.map_or(pattern, |share| pattern.with_error(share));
            if !case.in_place {
                self.paint(Action::Spoil, &pattern, work.buffers.output, &work.output)?;
            }
            self.new_inputs(work)?;
            self.run(member, work, &burst)?;
            let Addresses { output, bias, .. } = work.buffers;
            let norms = case.series.program == Program::AllReduceNorm;
            let sums = if norms { bias } else { output };
            if share.is_some() {
                // SAFETY: the case's buffers, and the stream has run its call.
                error = Some(unsafe {
                    pattern.relative_error(&self.seat.device, sums, &work.output[0])
                }?);
            }
            self.paint(Action::Check, &pattern, sums, &work.output)?;
            if norms {
                // SAFETY: the case's buffers, and the stream has run its call.
                wrong += unsafe { norm::count_wrong(case, work.buffers, &self.seat.device) }?;
            }
        }
        wrong += self.painter.take_wrong(&self.stream)?;
        self.seat.meet()?;
        Ok((wrong, error))
    }

    /// Ranks agree on a time by the wall clock, since a message would wake them unevenly.
    fn rest(&self) -> Result<()> {
        const SPIN: Duration = Duration::from_millis(2);
        if self.options.idle == 0 {
            return Ok(());
        }
        let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let proposed = now() + Duration::from_millis(self.options.idle);
        let start = self.seat.crew.share_numbers(self.seat.rank, [proposed.as_secs_f64()])?[0][0];
        let start = Duration::from_secs_f64(start);
        std::thread::sleep(start.saturating_sub(now() + SPIN));
        while now() < start {
            std::hint::spin_loop();
        }
        Ok(())
    }

    /// Making a graph may wait for running kernels, so all ranks do it with none running.
    fn burst(&self, member: &mut dyn Member, work: &Work, calls: usize) -> Result<Burst> {
        self.seat.meet()?;
        let mut graph = None;
        if work.series.replays > 0 && !self.seat.device.is_cpu() {
            let record = || (0..calls).try_for_each(|_| member.issue(work, &self.stream));
            graph = Some(Graph::capture(&self.stream, record)?);
            self.stream.synchronize()?;
        }
        self.seat.meet()?;
        Ok(Burst { graph, calls })
    }

    /// Returns the seconds until the burst was queued, and until it had run.
    fn run(&self, member: &mut dyn Member, work: &Work, burst: &Burst) -> Result<(f64, f64)> {
        let start = Instant::now();
        match &burst.graph {
            // SAFETY: the member and the buffers outlive the burst.
            Some(graph) => unsafe { graph.replay(&self.stream) }?,
            None => (0..burst.calls).try_for_each(|_| member.issue(work, &self.stream))?,
        }
        let queued = start.elapsed();
        self.stream.synchronize()?;
        Ok((queued.as_secs_f64(), start.elapsed().as_secs_f64()))
    }

    fn pattern(&self, work: &Work, seed: u64) -> Pattern {
        Pattern::new(work.series.data_type, work.series.operator, work.series.ranks, seed)
    }

    fn new_inputs(&mut self, work: &Work) -> Result<()> {
        self.seed += 1;
        let pattern = self.pattern(work, self.seed);
        self.paint(Action::Fill, &pattern, work.buffers.input, &work.input)?;
        if work.series.program == Program::AllReduceNorm {
            self.paint(Action::Fill, &pattern, work.buffers.weight, work.bias.as_slice())?;
        }
        self.paint(Action::Fill, &pattern, work.buffers.bias, work.bias.as_slice())
    }

    fn paint(
        &mut self,
        action: Action,
        pattern: &Pattern,
        base: u64,
        spans: &[Span],
    ) -> Result<()> {
        // SAFETY: a work's spans lie within its buffers, which only this stream uses.
        spans.iter().try_for_each(|span| unsafe {
            self.painter.apply(&self.stream, action, pattern, base, span)
        })
    }
}

#[cfg(test)]
mod tests;
