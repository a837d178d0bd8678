//! Queues each launch on a GPU.

use std::{ffi::c_void, ptr};

use wccl_core::{
    descriptor::{
        self, Batch, Extents, INLINE_TRANSFERS, MAX_WORKERS, Routed, TRAY_BYTES, TRAYS_OFFSET, Work,
    },
    signature::Signature,
};

use super::{Agenda, Content, Descriptors, Kernels, Limits, overlap::Spare, shape::Shape};
use crate::{
    DataType, Device, Result, Stream,
    device_log::Tracer,
    gpu::{Launches, Memory, MemoryKind, Order, Turn},
};

pub(crate) struct GpuEngine {
    pub descriptors: Descriptors,
    pub executor: GpuExecutor,
    /// For calls outside groups.
    pub agenda: Agenda,
}

impl GpuEngine {
    pub fn new(descriptors: Descriptors, executor: GpuExecutor) -> Self {
        Self { descriptors, executor, agenda: Agenda::default() }
    }
}

pub(crate) struct GpuExecutor {
    device: Device,
    order: Order,
    dispatcher: Dispatcher,
    spare: Spare,
}

struct Dispatcher {
    kernels: Kernels,
    limits: Limits,
    marks: Memory,
    tracer: Option<Tracer>,
    is_fnuz: bool,
}

impl GpuExecutor {
    pub fn new(
        device: &Device,
        kernels: Kernels,
        limits: Limits,
        tracer: Option<Tracer>,
    ) -> Result<Self> {
        let trays = limits.warps().min(MAX_WORKERS) * TRAY_BYTES as usize;
        let marks = device.allocate(MemoryKind::Device, TRAYS_OFFSET as usize + trays)?;
        let is_fnuz = device.fp8() == DataType::F8E4M3Fnuz;
        let dispatcher = Dispatcher { kernels, limits, marks, tracer, is_fnuz };
        let (order, spare) = (Order::new(device)?, Spare::default());
        Ok(Self { device: device.clone(), order, dispatcher, spare })
    }

    /// What it has allocated on the GPU.
    pub fn gpu_bytes(&self) -> usize {
        self.dispatcher.marks.bytes() + self.spare.bytes()
    }

    /// To be called once for a sealed agenda, before its launches.
    #[inline]
    pub fn prepare(&mut self, agenda: &mut Agenda) -> Result<()> {
        agenda.place_detours(|bytes| self.spare.reserve(&self.device, bytes))
    }

    pub fn launches(&self) -> Launches {
        self.order.launches()
    }

    /// Queues the agenda's launch with this index.
    ///
    /// # Safety
    /// Its stream is valid, and its buffers stay so until it has run.
    pub unsafe fn launch(
        &mut self,
        descriptors: &mut Descriptors,
        agenda: &Agenda,
        index: usize,
    ) -> Result<()> {
        let launch = &agenda.launches[index];
        // SAFETY: the caller's promise.
        unsafe {
            let stream = Stream::from_raw(&self.device, launch.stream as *mut c_void);
            let turn = self.order.begin(&stream)?;
            descriptors.load(&launch.content, agenda, turn.capture())?;
            match &launch.content {
                Content::Plan(call) => {
                    self.dispatcher.launch_plan(turn, &mut descriptors.work, &call.signature)?;
                    descriptors.fabric.note_plan_queued();
                }
                Content::Routed(_) => {
                    self.dispatcher.launch_routed(turn, &mut descriptors.routed)?;
                    descriptors.fabric.note_plan_queued();
                }
                Content::Messages(_, call) => {
                    self.dispatcher.launch_batch(turn, descriptors, call.as_ref())?
                }
            }
        }
        descriptors.fabric.kick();
        Ok(())
    }
}

impl Dispatcher {
    fn executor(&self, shared: descriptor::Executor, shape: &Shape) -> descriptor::Executor {
        let (marks, unroll) = (self.marks.address(), self.limits.unroll);
        descriptor::Executor {
            marks,
            trace: self.tracer.as_ref().map_or(0, Tracer::handle),
            wide: shape.wide.into(),
            quick: 0,
            admits_next: 0,
            unroll,
            workers: shape.workers,
            ..shared
        }
    }

    /// Forms a norm's crews, with more workers than the plan has jobs for if that helps.
    fn share_rows(&self, work: &mut Work, shape: &mut Shape) {
        let is_small =
            shape.has_warp_for_each(work.tiles) && work.is_small() && work.has_aligned_rows();
        work.norm.is_fnuz = self.is_fnuz.into();
        work.crews = work.crews_of_tiles().filter(|_| is_small).unwrap_or_else(|| {
            // In place, a worker meets the peers on its own channels.
            if work.in_place.repeat == 0 {
                *shape = self.limits.with_warps(*shape, work.norming_waves());
            }
            // A block that pulls lets its peer go on only at its end, so it must wait for no other.
            let may_pull = work.ports == 2 && work.in_place.repeat > 0;
            work.crews(if may_pull && shape.wide { 1 } else { shape.warps(self.limits.wave) })
        });
    }

    /// # Safety
    /// As for [`GpuExecutor::launch`].
    unsafe fn launch_plan(&self, mut turn: Turn, work: &mut Work, call: &Signature) -> Result<()> {
        if work.task.extents != 0 {
            let bytes = work.task.ranks as usize * size_of::<Extents>();
            let (staged, address) = turn.stage(bytes)?;
            // SAFETY: the agenda has the extents of each rank's chunk, and the stage has room.
            unsafe {
                ptr::copy_nonoverlapping(work.task.extents as *const u8, staged.as_mut_ptr(), bytes)
            };
            work.task.extents = address;
        }
        let task = &work.task;
        let (tile_bytes, bytes) = (task.tile << task.element_shift, task.bytes(task.total));
        let mut shape = match work.is_packed() {
            true => self.limits.packing_shape(work.channels.count(), tile_bytes),
            false => self.limits.shape(work.channels.count(), tile_bytes, bytes),
        };
        if work.norm.width != 0 {
            self.share_rows(work, &mut shape);
        }
        let admits_next = shape.admits_next(work);
        // After a call like itself, it starts while all units are equally busy or equally idle.
        shape.grid.early |= admits_next || work.in_place.repeat > 0;
        work.executor = self.executor(work.executor, &shape);
        work.executor.admits_next = admits_next.into();
        if work.in_place.repeat > 0 && work.afterwards.repeat == 0 && call.operation.reduces() {
            let (ranks, bytes) = (work.ports, work.task.bytes(work.task.chunk));
            work.executor.unroll = self.limits.unroll_in_place(&shape, ranks, bytes);
        }
        let kernel = self.kernels.for_plan(call, work, &shape, self.limits.wave);
        // SAFETY: the kernels of plans take a `Work`, and the caller vouches for its buffers.
        unsafe { turn.launch(kernel, shape.grid, work) }
    }

    /// # Safety
    /// As for [`GpuExecutor::launch`].
    unsafe fn launch_routed(&self, mut turn: Turn, work: &mut Routed) -> Result<()> {
        let shape = self.limits.warp_shape(work.channels);
        let most_bytes = u64::from(work.ranks * work.capacity) * u64::from(work.row_bytes);
        work.executor = self.executor(work.executor, &shape);
        work.executor.admits_next = shape.is_brief(work.jobs(), most_bytes).into();
        // SAFETY: these kernels take a `Routed`, and the caller vouches for its buffers.
        unsafe {
            turn.launch(self.kernels.for_routed(work, &shape, self.limits.wave), shape.grid, work)
        }
    }

    /// # Safety
    /// As for [`GpuExecutor::launch`].
    unsafe fn launch_batch(
        &self,
        mut turn: Turn,
        descriptors: &Descriptors,
        call: Option<&Signature>,
    ) -> Result<()> {
        let Descriptors { routes, transfers, .. } = descriptors;
        let channels = routes.iter().map(|route| route.channels).max().unwrap_or(0);
        let (tile_bytes, bytes) = transfers
            .iter()
            .fold((0, 0), |(tile, bytes), t| (t.tile_bytes.max(tile), t.bytes.max(bytes)));
        let jobs = routes.len() as u32 * channels;
        let shape = self.limits.shape(jobs, tile_bytes, bytes);
        let mut batch = Batch {
            executor: self.executor(descriptors.work.executor, &shape),
            route_count: routes.len() as u32,
            transfer_count: transfers.len() as u32,
            channels,
            ..Batch::default()
        };
        set_banks(&mut batch, descriptors);
        if let Some(call) = call {
            (batch.kind, batch.count) = (call.kind(), call.count);
            batch.collectives = descriptors.collectives_track();
        }
        if transfers.len() <= INLINE_TRANSFERS {
            batch.routes[..routes.len()].copy_from_slice(routes);
            batch.transfers[..transfers.len()].copy_from_slice(transfers);
            let fits = jobs > 0
                && batch.second_routes == 0
                && shape.has_warp_for_each(jobs.into())
                && routes.len() == transfers.len()
                && transfers.iter().all(descriptor::Transfer::is_quick);
            batch.executor.try_quick(fits.into());
        } else {
            let (route_bytes, transfer_bytes) =
                (size_of_val(&routes[..]), size_of_val(&transfers[..]));
            let (staged, address) = turn.stage(route_bytes + transfer_bytes)?;
            let staged = staged.as_mut_ptr();
            // SAFETY: the staged memory has room for both lists.
            unsafe {
                ptr::copy_nonoverlapping(routes.as_ptr().cast(), staged, route_bytes);
                ptr::copy_nonoverlapping(
                    transfers.as_ptr().cast(),
                    staged.add(route_bytes),
                    transfer_bytes,
                );
            }
            batch.staged = address;
        }
        // SAFETY: this kernel takes a `Batch`, and the caller vouches for its buffers.
        unsafe { turn.launch(&self.kernels.transfers, shape.grid, &batch) }
    }
}

/// Routes are in the order of their peers, so those within the node follow one another.
fn set_banks(batch: &mut Batch, descriptors: &Descriptors) {
    let bank = |route| descriptors.bank(route);
    let mut runs = descriptors.routes.chunk_by(|one, other| {
        descriptors.bank(one).control_offset == descriptors.bank(other).control_offset
    });
    let Some(first) = runs.next() else { return };
    batch.banks[0] = *bank(&first[0]);
    if let Some(second) = runs.next() {
        batch.banks[1] = *bank(&second[0]);
        (batch.second_from, batch.second_routes) = (first.len() as u32, second.len() as u32);
    }
}

#[cfg(test)]
mod tests;
