//! Compiles the kernel modules, for the committed bundle and for local builds of edited sources.
#![forbid(unsafe_code)]

mod bundle;
mod cache;
mod pack;
mod sources;
mod target;

pub use cache::{Cache, Result, in_parallel, run, tool};
pub use pack::Pack;
pub use sources::{Hash, Module, Tree};
pub use target::{COMMON_FLAGS, Format, Target};

/// Compiles and compresses each module for each target, unless the cache has it already.
pub fn build(cache: &Cache, modules: &[&Module], targets: &[Target]) -> Result<Vec<Pack>> {
    in_parallel(&pairs(targets, modules), |(target, module)| target.compile(cache, module))?;
    let families = pack::families(targets);
    in_parallel(&pairs(&families, modules), |(family, module)| Pack::build(cache, module, family))
}

fn pairs<'a, A, B>(outer: &'a [A], inner: &'a [B]) -> Vec<(&'a A, &'a B)> {
    outer.iter().flat_map(|a| inner.iter().map(move |b| (a, b))).collect()
}
