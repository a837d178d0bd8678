//! The prebuilt kernels. Each module is compressed on its own for each family of targets, so a
//! device unpacks only its own family's images.
#![forbid(unsafe_code)]

use std::io::{self, Read};

use lzma_rust2::LzmaReader;
use wccl_core::arch::Architecture;

/// The kind of file an image unpacks to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// An AMD code object.
    Hsaco,
    /// NVIDIA machine code.
    Cubin,
    /// NVIDIA assembly text, which the driver compiles.
    Ptx,
}

impl Format {
    /// The usual file name extension.
    pub const fn extension(self) -> &'static str {
        match self {
            Self::Hsaco => "hsaco",
            Self::Cubin => "cubin",
            Self::Ptx => "ptx",
        }
    }
}

/// One module compiled for one target.
pub struct Image {
    /// The stem of the source file.
    pub module: &'static str,
    /// Such as `gfx1151`, `gfx11-generic`, `sm_90` or `compute_75`.
    pub target: &'static str,
    /// What `unpack` gives.
    pub format: Format,
    pack: &'static Pack,
    place: usize,
}

/// An LZMA stream of several images, each after its length in four little-endian bytes.
struct Pack {
    images: usize,
    stream: &'static [u8],
}

impl Pack {
    fn image(&self, place: usize) -> io::Result<Vec<u8>> {
        let mut decoder = LzmaReader::new_mem_limit(self.stream, u32::MAX, None)?;
        let mut bytes = Vec::new();
        for _ in 0..=place {
            let mut length = [0; 4];
            decoder.read_exact(&mut length)?;
            bytes.resize(u32::from_le_bytes(length) as usize, 0);
            decoder.read_exact(&mut bytes)?;
        }
        Ok(bytes)
    }
}

impl Image {
    /// This image's even share of the bytes that its family adds to the library.
    pub fn packed_size(&self) -> usize {
        self.pack.stream.len() / self.pack.images
    }

    /// The bytes to hand to the driver. PTX ends with a NUL.
    pub fn unpack(&self) -> Vec<u8> {
        let mut bytes = self.pack.image(self.place).expect("the builder made the embedded packs");
        if self.format == Format::Ptx {
            bytes.push(0);
        }
        bytes
    }
}

include!(concat!(env!("OUT_DIR"), "/images.rs"));

/// The name of every module.
pub fn modules() -> &'static [&'static str] {
    MODULES
}

/// Every image.
pub fn all() -> &'static [Image] {
    IMAGES
}

/// The images of a module that a GPU may run, best first. Try the next if the driver refuses one.
pub fn images_for(module: &str, gpu: &Architecture) -> impl Iterator<Item = &'static Image> {
    gpu.targets().filter_map(move |target| {
        IMAGES.iter().find(|image| image.module == module && image.target == target)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_image_unpacks_to_its_format() {
        assert!(!all().is_empty());
        for image in all() {
            let bytes = image.unpack();
            match image.format {
                Format::Ptx => assert!(bytes.starts_with(b"//") && bytes.ends_with(b"\n\0")),
                Format::Hsaco | Format::Cubin => assert!(bytes.starts_with(b"\x7fELF")),
            }
        }
    }

    /// One constant in a module made each of its kernels 0.1 to 1.2 µs slower on Hopper.
    #[test]
    fn no_collective_has_a_variable_in_constant_memory() {
        let is_timed = |image: &&Image| ["collectives", "routing"].contains(&image.module);
        for image in all().iter().filter(is_timed).filter(|image| image.format == Format::Ptx) {
            let text = String::from_utf8(image.unpack()).unwrap();
            assert_eq!(text.lines().find(|line| line.contains(".const .align")), None);
        }
    }

    #[test]
    fn an_amd_image_is_not_its_siblings() {
        for image in all().iter().filter(|image| image.format == Format::Hsaco) {
            let (bytes, name) = (image.unpack(), format!("amdhsa--{}", image.target));
            let named = bytes.windows(name.len()).any(|window| window == name.as_bytes());
            assert!(named, "{} for {}", image.module, image.target);
        }
    }

    #[test]
    fn every_gpu_has_every_module() {
        for gpu in wccl_core::arch::ARCHITECTURES {
            for module in modules() {
                assert!(images_for(module, gpu).next().is_some(), "{module} for {}", gpu.name);
            }
        }
    }
}
