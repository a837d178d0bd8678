//! Joining, and the life of a rank.

use wccl::{Cancel, Result, UniqueId};
use wccl_boundary::{guard, span};

use crate::{bridge::ffi, convert::text};

/// Always holds a [`Cancel`], which its copies share.
pub struct Config(wccl::Config);

pub fn new_config() -> Box<Config> {
    let mut config = wccl::Config::default();
    config.cancel = Some(Cancel::default());
    Box::new(Config(config))
}

impl Config {
    pub fn duplicate(&self) -> Box<Self> {
        Box::new(Self(self.0.clone()))
    }

    pub fn set(&mut self, name: &[u8], value: &[u8]) -> Result<()> {
        guard(|| self.0.set(text("the name", name)?, text("the value", value)?))
    }

    pub fn cancel(&self) {
        self.0.cancel.iter().for_each(Cancel::cancel);
    }
}

pub fn new_unique_id() -> Result<[u8; 128]> {
    guard(|| Ok(UniqueId::new()?.to_bytes()))
}

/// None or one.
pub fn detect_launcher() -> Result<Vec<ffi::Launcher>> {
    let convert =
        |wccl::Launcher { rank, size, local_rank, .. }| ffi::Launcher { rank, size, local_rank };
    guard(|| Ok(Vec::from_iter(wccl::Launcher::detect()?.map(convert))))
}

pub struct Communicator(pub wccl::Communicator);

fn joined(join: impl FnOnce() -> Result<wccl::Communicator>) -> Result<Box<Communicator>> {
    guard(join).map(Communicator).map(Box::new)
}

pub fn join(
    id: &[u8; 128],
    rank: usize,
    size: usize,
    device: ffi::Device,
    config: &Config,
) -> Result<Box<Communicator>> {
    joined(|| {
        wccl::Communicator::join(&UniqueId::from_bytes(id)?, rank, size, &device.open()?, &config.0)
    })
}

pub fn connect(
    address: &[u8],
    rank: usize,
    size: usize,
    device: ffi::Device,
    config: &Config,
) -> Result<Box<Communicator>> {
    joined(|| {
        wccl::Communicator::connect(
            text("the address", address)?,
            rank,
            size,
            &device.open()?,
            &config.0,
        )
    })
}

pub fn from_env(device: ffi::Device, config: &Config) -> Result<Box<Communicator>> {
    joined(|| wccl::Communicator::from_env(&device.open()?, &config.0))
}

pub fn local(devices: &[ffi::Device], config: &Config) -> Result<Vec<Communicator>> {
    guard(|| {
        let devices = devices.iter().map(|device| device.open()).collect::<Result<Vec<_>>>()?;
        Ok(wccl::Communicator::local(&devices, &config.0)?.into_iter().map(Communicator).collect())
    })
}

impl Communicator {
    /// None or one.
    pub fn split(
        &self,
        has_color: bool,
        color: u32,
        key: i32,
        config: &Config,
    ) -> Result<Vec<Self>> {
        guard(|| {
            Ok(Vec::from_iter(self.0.split(has_color.then_some(color), key, &config.0)?.map(Self)))
        })
    }

    pub fn shrink(&self, exclude: &[usize], config: &Config) -> Result<Box<Self>> {
        joined(|| self.0.shrink(exclude, &config.0))
    }

    /// An empty id is none.
    pub fn grow(&self, id: &[u8], size: usize, config: &Config) -> Result<Box<Self>> {
        joined(|| {
            let id = id.first_chunk().map(UniqueId::from_bytes).transpose()?;
            self.0.grow(id.as_ref(), size, &config.0)
        })
    }

    pub fn duplicate(&self) -> Box<Self> {
        Box::new(Self(self.0.clone()))
    }

    pub fn rank(&self) -> usize {
        self.0.rank()
    }

    pub fn size(&self) -> usize {
        self.0.size()
    }

    pub fn device(&self) -> ffi::Device {
        self.0.device().into()
    }

    pub fn transport(&self, peer: usize) -> ffi::Transport {
        self.0.transport(peer).map_or(ffi::Transport::None, Into::into)
    }

    pub fn status(&self) -> Result<()> {
        guard(|| self.0.status())
    }

    pub fn synchronize(&self) -> Result<()> {
        guard(|| self.0.synchronize())
    }

    pub fn abort(&self) {
        self.0.abort();
    }

    pub fn close(&self) -> Result<()> {
        guard(|| self.0.close())
    }

    /// # Safety
    /// The span stays valid for as long as the result.
    pub unsafe fn register_span(
        &self,
        data_type: ffi::DataType,
        span: ffi::Span,
    ) -> Result<Box<Registration>> {
        guard(|| {
            let (data_type, span) = (data_type.try_into()?, span.on(self.0.device())?);
            // SAFETY: the caller's promise.
            Ok(Box::new(Registration(unsafe { span::register(&self.0, data_type, span) }?)))
        })
    }
}

pub struct Registration(wccl::Registration);

impl Registration {
    pub fn is_mapped(&self) -> bool {
        self.0.is_mapped()
    }
}
