//! Joining, and the life of a rank.

use std::{mem::ManuallyDrop, sync::Mutex};

use pyo3::prelude::*;
use wccl::{Cancel, Config, Error, UniqueId};
use wccl_boundary::{lock, span};

use crate::{
    arrays,
    device::{Place, place_of},
    failure::{Result, all_unsigned, unsigned},
    signals::{is_inside_a_call, waiting},
};

#[pyfunction]
pub fn unique_id() -> Result<Vec<u8>> {
    Ok(UniqueId::new()?.to_bytes().into())
}

fn read_id(bytes: &[u8]) -> wccl::Result<UniqueId> {
    let wrong = |_| Error::invalid(format_args!("the id has {} bytes, not 128", bytes.len()));
    UniqueId::from_bytes(bytes.try_into().map_err(wrong)?)
}

#[pyfunction]
pub fn launcher() -> Result<Option<(usize, usize, usize)>> {
    Ok(wccl::Launcher::detect()?.map(|it| (it.rank, it.size, it.local_rank)))
}

/// Serves one attempt to join.
#[pyclass(frozen)]
pub struct Settings(Config);

impl Settings {
    fn joining<T: Send>(
        &self,
        py: Python,
        join: impl FnOnce(&Config) -> wccl::Result<T> + Send,
    ) -> Result<T> {
        waiting(py, || self.0.cancel.iter().for_each(Cancel::cancel), || join(&self.0))
    }
}

#[pymethods]
impl Settings {
    #[new]
    fn new(pairs: Vec<(String, String)>) -> Result<Self> {
        let mut config = Config::default();
        config.cancel = Some(Cancel::default());
        pairs.iter().try_for_each(|(name, value)| config.set(name, value))?;
        Ok(Self(config))
    }

    fn join(
        &self,
        py: Python,
        id: &[u8],
        rank: isize,
        size: isize,
        device: Place,
    ) -> Result<Communicator> {
        let (id, device) = (read_id(id)?, device.open()?);
        let (rank, size) = (unsigned("rank", rank)?, unsigned("size", size)?);
        self.joining(py, |it| wccl::Communicator::join(&id, rank, size, &device, it))
            .map(Communicator::from)
    }

    fn connect(
        &self,
        py: Python,
        address: &str,
        rank: isize,
        size: isize,
        device: Place,
    ) -> Result<Communicator> {
        let (rank, size, device) =
            (unsigned("rank", rank)?, unsigned("size", size)?, device.open()?);
        self.joining(py, |it| wccl::Communicator::connect(address, rank, size, &device, it))
            .map(Communicator::from)
    }

    fn join_from_env(&self, py: Python, device: Place) -> Result<Communicator> {
        let device = device.open()?;
        self.joining(py, |it| wccl::Communicator::from_env(&device, it)).map(Communicator::from)
    }

    fn local(&self, py: Python, devices: Vec<Place>) -> Result<Vec<Communicator>> {
        let devices = devices.iter().map(Place::open).collect::<wccl::Result<Vec<_>>>()?;
        let ranks = self.joining(py, |it| wccl::Communicator::local(&devices, it))?;
        Ok(ranks.into_iter().map(Communicator::from).collect())
    }

    fn split(
        &self,
        py: Python,
        parent: &Communicator,
        color: Option<u32>,
        key: i32,
    ) -> Result<Option<Communicator>> {
        Ok(self.joining(py, |it| parent.0.split(color, key, it))?.map(Communicator::from))
    }

    fn shrink(
        &self,
        py: Python,
        parent: &Communicator,
        exclude: Vec<isize>,
    ) -> Result<Communicator> {
        let exclude = all_unsigned("the excluded rank", &exclude)?;
        self.joining(py, |it| parent.0.shrink(&exclude, it)).map(Communicator::from)
    }

    fn grow(
        &self,
        py: Python,
        parent: &Communicator,
        id: Option<&[u8]>,
        size: isize,
    ) -> Result<Communicator> {
        let (id, size) = (id.map(read_id).transpose()?, unsigned("size", size)?);
        self.joining(py, |it| parent.0.grow(id.as_ref(), size, it)).map(Communicator::from)
    }
}

#[pyclass(frozen)]
pub struct Communicator(pub ManuallyDrop<wccl::Communicator>);

impl From<wccl::Communicator> for Communicator {
    fn from(rank: wccl::Communicator) -> Self {
        Self(ManuallyDrop::new(rank))
    }
}

/// Closing waits for peers, which may be other threads of this interpreter.
impl Drop for Communicator {
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let rank = unsafe { ManuallyDrop::take(&mut self.0) };
        Python::try_attach(|py| py.detach(|| drop(rank)));
    }
}

#[pymethods]
impl Communicator {
    fn describe(&self) -> (usize, usize, (&'static str, usize)) {
        (self.0.rank(), self.0.size(), place_of(self.0.device()))
    }

    fn transport(&self, peer: isize) -> Option<&'static str> {
        self.0.transport(peer as usize).map(wccl::Transport::name)
    }

    fn register(&self, py: Python, array: &Bound<PyAny>) -> Result<Registration> {
        let (span, data_type) = arrays::span(array)?;
        // SAFETY: the Python class keeps the array for as long as the result.
        let registration = py.detach(|| unsafe { span::register(&self.0, data_type, span) })?;
        Ok(Registration(Some(registration).into()))
    }

    fn check(&self) -> Result<()> {
        Ok(self.0.status()?)
    }

    fn synchronize(&self, py: Python) -> Result<()> {
        match self.0.device().is_cpu() {
            true => self.check(),
            false => waiting(py, || self.0.abort(), || self.0.synchronize()),
        }
    }

    fn abort(&self) {
        self.0.abort();
    }

    fn close(&self, py: Python) -> Result<()> {
        // It would wait for the call that this thread has yet to return to.
        if is_inside_a_call() {
            self.0.abort();
            return Ok(());
        }
        waiting(py, || self.0.abort(), || self.0.close())
    }
}

#[pyclass(frozen)]
pub struct Registration(Mutex<Option<wccl::Registration>>);

#[pymethods]
impl Registration {
    fn is_mapped(&self) -> bool {
        lock(&self.0).as_ref().is_some_and(wccl::Registration::is_mapped)
    }

    fn close(&self, py: Python) {
        let registration = lock(&self.0).take();
        py.detach(|| drop(registration));
    }
}
