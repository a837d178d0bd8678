//! A communicator of all the ranks of another, and of new ones that join by an id.

use std::sync::Arc;

use super::Communicator;
use crate::{
    Config, Error, ErrorKind, Result, UniqueId,
    bootstrap::{Control, Mesh, wire::malformed},
    config::{Settings, Watch},
};

impl Communicator {
    /// Every rank calls this and keeps its number in a communicator of `size` ranks. At least one
    /// has a new id, with which the newcomers [`join`](Self::join) as the ranks that follow. This
    /// communicator stays usable. After a failure, also of growing, [`shrink`](Self::shrink) first.
    pub fn grow(&self, id: Option<&UniqueId>, size: usize, config: &Config) -> Result<Self> {
        if size < self.size() {
            let had = self.size();
            return Err(Error::invalid(format_args!("cannot grow from {had} ranks to {size}")));
        }
        let mut settings = Settings::resolve(config)?;
        let control = self.connected(|links| Ok(links.mesh.handle()))?;
        // A rank that has the id goes to the meeting even after a failure, to tell the new ones.
        let id = share(&control, id, &settings).or_else(|error| id.copied().ok_or(error))?;
        let watch: Arc<Watch> = Arc::new(move || check_all_are_there(&control));
        settings.cancel = Some(settings.cancel.take().unwrap_or_default().also_when(&watch));
        let mesh = Mesh::join(&id, self.rank(), size, &settings).map_err(|error| {
            watch().err().filter(|_| error.kind() == ErrorKind::Aborted).unwrap_or(error)
        })?;
        // From here on the new mesh watches the ranks, and they may close the old communicator.
        drop(watch);
        Self::over(mesh, self.device(), settings)
    }
}

/// Gives every rank the id that one of them has, without knowing which.
fn share(control: &Control, id: Option<&UniqueId>, settings: &Settings) -> Result<UniqueId> {
    control.health().check()?;
    let all = control
        .all_gather_to_join(&id.map_or_else(Vec::new, |id| id.to_bytes().into()), settings)?;
    let given = all.iter().find(|bytes| !bytes.is_empty());
    let given = given.ok_or_else(|| Error::invalid("no rank was given the unique id"))?;
    UniqueId::from_bytes(given[..].try_into().map_err(|_| malformed())?)
}

/// The meeting point knows only of the ranks that have come to it.
fn check_all_are_there(control: &Control) -> Result<()> {
    control.health().check()?;
    let gone = control.with_news(|all| {
        (0..).zip(all).find_map(|(rank, news)| Some((rank, news.departure()?.clone())))
    });
    let Some((rank, departure)) = gone else { return Ok(()) };
    let (name, how) = (control.name(rank), departure.phrase());
    let message = format_args!("{name} {how} while the communicator was growing");
    Err(Error::new(ErrorKind::Remote, message).blaming(rank))
}
