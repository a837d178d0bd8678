//! Prints `ffi-c/include/wccl.h`.

use std::error::Error;

use cbindgen::{Builder, Config};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/..");
    let config = Config::from_file(format!("{folder}/cbindgen.toml"))?;
    let builder = Builder::new().with_config(config).with_src(format!("{folder}/src/lib.rs"));
    builder.generate()?.write(std::io::stdout());
    Ok(())
}
