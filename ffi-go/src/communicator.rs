//! Joining, and the life of a rank.

use std::sync::Arc;

use wccl::{DataType, Error, UniqueId};
use wccl_boundary::span;

use crate::{
    closable::Closable,
    device::Device,
    failure::{Result, all_unsigned, unsigned},
    memory::{Held, Region},
    stream::Stream,
};

#[derive(uniffi::Object)]
pub struct Config(wccl::Config);

#[derive(uniffi::Record)]
pub struct Setting {
    name: String,
    value: String,
}

#[derive(uniffi::Record)]
pub struct Launcher {
    rank: u64,
    size: u64,
    local_rank: u64,
}

#[uniffi::export]
fn new_config(settings: Vec<Setting>) -> Result<Config> {
    let mut config = wccl::Config::default();
    config.cancel = Some(wccl::Cancel::default());
    settings.iter().try_for_each(|Setting { name, value }| config.set(name, value))?;
    Ok(Config(config))
}

#[uniffi::export]
impl Config {
    fn cancel(&self) {
        self.0.cancel.iter().for_each(wccl::Cancel::cancel);
    }

    fn join(&self, id: Vec<u8>, rank: i64, size: i64, device: Device) -> Result<Communicator> {
        let (id, rank, size) = (unique_id(id)?, unsigned("rank", rank)?, unsigned("size", size)?);
        Communicator::new(wccl::Communicator::join(&id, rank, size, &device.open()?, &self.0)?)
    }

    fn connect(
        &self,
        address: String,
        rank: i64,
        size: i64,
        device: Device,
    ) -> Result<Communicator> {
        let (rank, size) = (unsigned("rank", rank)?, unsigned("size", size)?);
        Communicator::new(wccl::Communicator::connect(
            &address,
            rank,
            size,
            &device.open()?,
            &self.0,
        )?)
    }

    fn join_from_env(&self, device: Device) -> Result<Communicator> {
        Communicator::new(wccl::Communicator::from_env(&device.open()?, &self.0)?)
    }

    fn local(&self, devices: Vec<Device>) -> Result<Vec<Arc<Communicator>>> {
        let devices = devices.iter().map(Device::open).collect::<wccl::Result<Vec<_>>>()?;
        let ranks = wccl::Communicator::local(&devices, &self.0)?.into_iter();
        ranks.map(|rank| Communicator::new(rank).map(Arc::new)).collect()
    }
}

fn unique_id(bytes: Vec<u8>) -> wccl::Result<UniqueId> {
    UniqueId::from_bytes(&bytes.try_into().map_err(|_| Error::invalid("the id is not 128 bytes"))?)
}

#[uniffi::export]
fn new_unique_id() -> Result<Vec<u8>> {
    Ok(UniqueId::new()?.to_bytes().into())
}

/// The address of a [`wccl_boundary::log::Function`], or 0 for none.
#[uniffi::export]
fn set_log_function(function: u64, context: u64) {
    // SAFETY: the Go module made both.
    unsafe { wccl_boundary::log::set_callback_at(function as usize, context as usize) }
}

#[uniffi::export]
fn detect_launcher() -> Result<Option<Launcher>> {
    Ok(wccl::Launcher::detect()?.map(|found| Launcher {
        rank: found.rank as u64,
        size: found.size as u64,
        local_rank: found.local_rank as u64,
    }))
}

#[derive(uniffi::Object)]
pub struct Communicator {
    pub inner: wccl::Communicator,
    /// For calls that name no stream.
    pub stream: Arc<Stream>,
    open: std::sync::RwLock<bool>,
}

impl Communicator {
    fn new(inner: wccl::Communicator) -> Result<Self> {
        let stream = Arc::new(Stream::new(wccl::Stream::new(inner.device())?));
        Ok(Self { inner, stream, open: true.into() })
    }

    /// Holds off `close`, which would free what a graph is about to use.
    pub fn keep_open(&self) -> wccl::Result<impl Sized> {
        let open = self.open.read().ok().filter(|open| **open);
        open.ok_or_else(|| Error::new(wccl::ErrorKind::InvalidUsage, "the communicator is closed"))
    }
}

#[uniffi::export]
impl Communicator {
    fn rank(&self) -> u64 {
        self.inner.rank() as u64
    }

    fn size(&self) -> u64 {
        self.inner.size() as u64
    }

    fn device(&self) -> Device {
        self.inner.device().into()
    }

    /// Empty if there is none.
    fn transport(&self, peer: u64) -> String {
        self.inner.transport(peer as usize).map_or("", wccl::Transport::name).into()
    }

    /// A negative color is none.
    fn split(
        &self,
        color: i64,
        key: i64,
        config: Arc<Config>,
    ) -> Result<Option<Arc<Communicator>>> {
        let too_large =
            |_| Error::invalid(format_args!("color {color} or key {key} needs over 32 bits"));
        let color = (color >= 0).then(|| color.try_into()).transpose().map_err(too_large)?;
        let joined = self.inner.split(color, key.try_into().map_err(too_large)?, &config.0)?;
        joined.map(|joined| Self::new(joined).map(Arc::new)).transpose()
    }

    fn shrink(&self, exclude: Vec<i64>, config: Arc<Config>) -> Result<Communicator> {
        Self::new(self.inner.shrink(&all_unsigned("the excluded rank", &exclude)?, &config.0)?)
    }

    /// An empty id is none.
    fn grow(&self, id: Vec<u8>, size: i64, config: Arc<Config>) -> Result<Communicator> {
        let id = (!id.is_empty()).then(|| unique_id(id)).transpose()?;
        Self::new(self.inner.grow(id.as_ref(), unsigned("size", size)?, &config.0)?)
    }

    fn register(&self, data_type: DataType, region: Region) -> Result<Registration> {
        let mut held = Held::new();
        let span = region.span(&mut held)?;
        // SAFETY: the Go module checked the bounds, and the result holds the memory.
        let registration = unsafe { span::register(&self.inner, data_type, span) }?;
        Ok(Registration(Closable::new("the registration", (registration, held))))
    }

    fn status(&self) -> Result<()> {
        Ok(self.inner.status()?)
    }

    fn synchronize(&self) -> Result<()> {
        Ok(self.inner.synchronize()?)
    }

    fn abort(&self) {
        self.inner.abort();
    }

    fn close(&self) -> Result<()> {
        if let Ok(mut open) = self.open.write() {
            *open = false;
        }
        let outcome = self.inner.close();
        self.stream.close();
        Ok(outcome?)
    }
}

#[derive(uniffi::Object)]
pub struct Registration(Closable<(wccl::Registration, Held)>);

#[uniffi::export]
impl Registration {
    fn is_mapped(&self) -> bool {
        self.0.get().is_ok_and(|registration| registration.0.is_mapped())
    }

    fn close(&self) {
        self.0.close();
    }
}
