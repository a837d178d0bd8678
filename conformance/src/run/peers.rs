//! The supervisors that a launcher started, one per rank. They take each decision together.

use super::options::Setup;
use crate::suite::text;
use crate::suite::verdict::Outcome;
use wccl::{Communicator, Config, Device, Stream, Transport};

/// The longest text that is passed whole.
const TEXT_BYTES: usize = 2048;

/// Without a launcher there is only this one.
pub struct Peers(Option<Communicator>);

impl Peers {
    pub fn join(setup: &Setup) -> Result<Self, String> {
        // Whatever link is under test, this one has to work.
        let mut config = Config::default();
        config.transport = Some(Transport::Tcp);
        let join = |_| Communicator::from_env(&Device::cpu(), &config);
        setup.launcher.as_ref().map(join).transpose().map(Self).map_err(text)
    }

    /// Every supervisor's text, in rank order.
    pub fn exchange(&self, own: &str) -> Result<Vec<String>, String> {
        let Some(communicator) = &self.0 else { return Ok(vec![own.into()]) };
        let (mut own, mut all) =
            (own.as_bytes().to_vec(), vec![0; TEXT_BYTES * communicator.size()]);
        own.resize(TEXT_BYTES, 0);
        let stream = Stream::null(communicator.device());
        communicator.on(&stream).all_gather((&own[..], &mut all[..])).map_err(text)?;
        let trim = |bytes| String::from_utf8_lossy(bytes).trim_end_matches('\0').into();
        Ok(all.chunks(TEXT_BYTES).map(trim).collect())
    }

    /// The outcome of a case over all hosts.
    pub fn merge(&self, own: Outcome) -> Result<Outcome, String> {
        let mut merged = Outcome::default();
        for line in self.exchange(&own.to_line())? {
            merged.merge(Outcome::from_line(&line).ok_or("another rank sent no outcome")?);
        }
        Ok(merged)
    }
}
