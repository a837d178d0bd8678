//! `wccl kernels`: what is in the bundle.

use anyhow::{Context, Result};
use std::path::PathBuf;
use wccl_core::arch::ARCHITECTURES;
use wccl_kernels::Image;

/// The module whose files are named by their target alone.
const MAIN_MODULE: &str = "collectives";

#[derive(clap::Args)]
pub struct Arguments {
    /// Write the collectives' code as DIR/gfx1151.hsaco and so on, and each other module's in a
    /// folder of its name
    #[arg(long, value_name = "DIR")]
    extract: Option<PathBuf>,
}

pub fn run(arguments: &Arguments) -> Result<()> {
    println!("{:16} {:>4}  {:14} {:>9} {:>8}  file", "target", "wave", "module", "bytes", "packed");
    let mut images: Vec<_> = wccl_kernels::all().iter().collect();
    images.sort_by_key(|image| (row_of(image), image.target, image.module));
    for image in &images {
        let (file, mut bytes) = (file_of(image), image.unpack());
        if image.format == wccl_kernels::Format::Ptx {
            bytes.pop();
        }
        if let Some(folder) = &arguments.extract {
            let path = folder.join(&file);
            std::fs::create_dir_all(path.parent().unwrap_or(folder))
                .and_then(|()| std::fs::write(&path, &bytes))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let wave = row_of(image).map_or(0, |row| ARCHITECTURES[row].wave);
        let (target, module, packed) = (image.target, image.module, image.packed_size());
        println!(
            "{target:16} {wave:4}  {module:14} {:9} {packed:8}  {}",
            bytes.len(),
            file.display()
        );
    }
    let packed: usize = images.iter().map(|image| image.packed_size()).sum();
    println!("{} images, {} KiB packed", images.len(), packed / 1024);
    Ok(())
}

/// The row of the image's target, or else the first that falls back on it.
fn row_of(image: &Image) -> Option<usize> {
    let own = ARCHITECTURES.iter().position(|row| row.name == image.target);
    own.or_else(|| ARCHITECTURES.iter().position(|row| row.fallback == Some(image.target)))
}

fn file_of(image: &Image) -> PathBuf {
    let folder = if image.module == MAIN_MODULE { "" } else { image.module };
    PathBuf::from(folder).join(format!("{}.{}", image.target, image.format.extension()))
}
