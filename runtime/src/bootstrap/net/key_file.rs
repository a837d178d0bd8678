//! The secret of ranks that join by address and are given none: a key in the user's home.

use std::{
    env,
    fs::{self, DirBuilder, File},
    io::{self, ErrorKind::NotFound, Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant},
};

use super::random;
use crate::{Error, ErrorKind, Result, bootstrap::patience::SLICE, limits::growing_files};

const MAX_BYTES: u64 = 4096;
/// How long another rank's new file gets to show, or to be filled.
const SETTLING: Duration = Duration::from_secs(2);

fn path() -> Option<PathBuf> {
    let absolute = |folder: &PathBuf| folder.is_absolute();
    let given = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(absolute);
    let folder = given.or_else(|| Some(env::home_dir().filter(absolute)?.join(".config")))?;
    Some(folder.join("wccl/secret"))
}

/// How ranks come to have one secret.
pub fn advice() -> String {
    let path = path().unwrap_or_else(|| "~/.config/wccl/secret".into());
    format!(
        "copy {} from one host to all others, or set the same WCCL_SECRET on all ranks",
        path.display()
    )
}

/// The key, which is made if there is none.
pub fn load() -> Result<Vec<u8>> {
    let homeless = || {
        let message = "this user has no home folder to keep a key in: set the same WCCL_SECRET on \
                       all ranks, or set XDG_CONFIG_HOME and copy wccl/secret there";
        Error::new(ErrorKind::System, message)
    };
    load_from(&path().ok_or_else(homeless)?)
}

pub(super) fn load_from(path: &Path) -> Result<Vec<u8>> {
    let failure = |what: &str, why: io::Error| {
        let message = format_args!(
            "cannot {what} the key file {}: {why}. Copy a working one there from another host, \
             set XDG_CONFIG_HOME to a folder that can keep one, or set the same WCCL_SECRET on all \
             ranks",
            path.display()
        );
        Error::new(ErrorKind::System, message)
    };
    let is_missing = |key: &io::Result<Vec<u8>>| key.as_ref().is_err_and(|e| e.kind() == NotFound);
    let mut key = read(path);
    if is_missing(&key) {
        let text: String = random::<32>()?.iter().map(|byte| format!("{byte:02x}")).collect();
        create(path, &(text + "\n")).map_err(|error| failure("make", error))?;
        key = read(path);
    }
    let start = Instant::now();
    while (is_missing(&key) || key.as_ref().is_ok_and(Vec::is_empty)) && start.elapsed() < SETTLING
    {
        thread::sleep(SLICE);
        key = read(path);
    }
    match key.map_err(|error| failure("read", error))? {
        key if key.is_empty() => Err(failure("use", io::Error::other("it is empty"))),
        key => Ok(key),
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    // Opening a pipe would block.
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    if metadata.mode() & 0o066 != 0 {
        return Err(io::Error::other(format!(
            "other users may read or write it (mode {:o}), so run `chmod 600` on it, or delete it \
             if they may have",
            metadata.mode() & 0o777
        )));
    }
    let mut bytes = Vec::new();
    if file.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
        return Err(io::Error::other(format!("it is longer than {MAX_BYTES} bytes")));
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    let key = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{1a}');
    if is_malformed || key.contains('\0') {
        return Err(io::Error::other(
            "it is not text in UTF-8, or in UTF-16 with a byte-order mark",
        ));
    }
    Ok(key.into())
}

/// Afterwards the file exists: ours, or that of a rank that was faster. A link is atomic on NFS
/// too, never replaces a file, and shows none half written.
fn create(path: &Path, key: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let name = u64::from_le_bytes(random().map_err(io::Error::other)?);
    let draft = folder.join(format!(".secret-{name:016x}"));
    let outcome = write_new(&draft, key).and_then(|()| {
        // Some file systems have no links.
        fs::hard_link(&draft, path).or_else(|_| write_new(path, key))
    });
    let _ = fs::remove_file(&draft);
    outcome.or_else(|e| if e.kind() == io::ErrorKind::AlreadyExists { Ok(()) } else { Err(e) })
}

fn write_new(path: &Path, key: &str) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    let written = growing_files(|| file.write_all(key.as_bytes())).and_then(|()| file.sync_all());
    written.inspect_err(|_| _ = fs::remove_file(path))
}
