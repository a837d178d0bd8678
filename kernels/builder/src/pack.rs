//! Compresses the images of sibling targets as one, since they differ in few instructions.

use std::fs;
use std::path::PathBuf;

use crate::{Cache, Format, Hash, Module, Result, Target, run, tool};

/// One module for one family of targets: an LZMA stream of each target's image in turn, each after
/// its length in four little-endian bytes.
pub struct Pack {
    /// The module's name.
    pub module: String,
    /// Whose images it holds, in order.
    pub targets: Vec<Target>,
    /// Where the file is.
    pub path: PathBuf,
}

impl Pack {
    /// Compiles and compresses a module for one family, unless the cache has it already.
    pub(crate) fn build(cache: &Cache, module: &Module, targets: &[Target]) -> Result<Self> {
        let images: Vec<PathBuf> =
            targets.iter().map(|target| target.compile(cache, module)).collect::<Result<_>>()?;
        let names = images.iter().filter_map(|image| image.file_name());
        // Contexts follow the width of an instruction, which saves a twentieth.
        let contexts = match targets[0].format {
            Format::Cubin => "lc=0,lp=4,pb=4",
            Format::Hsaco => "lc=2,lp=2,pb=2",
            Format::Ptx => "lc=4,lp=0,pb=0",
        };
        let filter = format!("--lzma1=preset=6e,{contexts}");
        let hash =
            names.map(|name| name.as_encoded_bytes()).fold(Hash::default().and(&filter), Hash::and);
        let path = cache.entry(&format!("{}-{hash}.lzma", module.name), |output| {
            let mut joined = Vec::new();
            for image in &images {
                let bytes = fs::read(image)?;
                joined.extend(u32::try_from(bytes.len())?.to_le_bytes());
                joined.extend(bytes);
            }
            let plain = output.with_extension("");
            fs::write(&plain, joined)?;
            run(tool("xz")?.args(["--format=lzma", &filter, "--force"]).arg(plain))
        })?;
        Ok(Self { module: module.name.clone(), targets: targets.to_vec(), path })
    }
}

/// The targets, sorted into their families.
pub(crate) fn families(targets: &[Target]) -> Vec<Vec<Target>> {
    let mut targets = targets.to_vec();
    targets.sort_by_key(Target::family);
    targets.chunk_by(|a, b| a.family() == b.family()).map(Vec::from).collect()
}
