//! `WCCL_LOG=trace`: a thread that empties a communicator's device log, into the log or a file.

use std::fs::{File, OpenOptions};
use std::io::{self, Write};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::{DeviceLog, Entry, Record};
use crate::bootstrap::spawn;
use crate::config::Settings;
use crate::limits::growing_files;
use crate::{Device, LogLevel, Result, error::system_error, log};

/// 409 events, which is more than a warp writes between two reads.
const RING_BYTES: usize = 16 << 10;
const PERIOD: Duration = Duration::from_millis(1);

pub struct Tracer {
    handle: u64,
    /// Dropping the sender stops the thread, after one last read.
    thread: Option<(Sender<()>, JoinHandle<()>)>,
}

impl Tracer {
    /// Starts tracing on a GPU, if it is on.
    pub fn start(
        device: &Device,
        rank: usize,
        warps: usize,
        settings: &Settings,
    ) -> Result<Option<Self>> {
        let path = settings.trace_file.as_deref();
        if !log::enabled(LogLevel::Trace) && path.is_none() {
            return Ok(None);
        }
        let mut file = path.map(|path| PerfettoFile::open(path, rank)).transpose()?;
        let mut rings = DeviceLog::new(device, warps, RING_BYTES)?;
        let (handle, (stop, stopped)) = (rings.handle(), mpsc::channel());
        let drain = move || {
            let mut has_gaps = false;
            loop {
                let is_last = stopped.recv_timeout(PERIOD) != Err(RecvTimeoutError::Timeout);
                let records = rings.read();
                if let Some(Err(error)) = file.as_mut().map(|file| file.write(&records)) {
                    log::warn!("rank {rank}: the trace is no longer saved: {error}");
                    file = None;
                }
                for record in &records {
                    match record.entry {
                        Entry::Event { .. } if file.is_some() => {}
                        Entry::Dropped { .. } if file.is_some() && !has_gaps => {
                            has_gaps = true;
                            log::warn!(
                                "the trace file has gaps, the first in rank {rank} {record}"
                            );
                        }
                        _ => log::at!(Trace, "rank {rank} {record}"),
                    }
                }
                if is_last {
                    break;
                }
            }
        };
        let thread = spawn("wccl-trace", drain)?;
        Ok(Some(Self { handle, thread: Some((stop, thread)) }))
    }

    /// What the kernels are given.
    pub fn handle(&self) -> u64 {
        self.handle
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.thread.take() {
            drop(stop);
            // A panic there has been printed, and costs only the trace.
            let _ = thread.join();
        }
    }
}

/// Chrome's JSON trace format. It allows an array that is never closed, so the file can be opened
/// at any moment, and every rank can append to it.
struct PerfettoFile {
    file: File,
    /// Each communicator's rank is a process of the trace, and each warp a thread.
    process: u32,
}

impl PerfettoFile {
    fn open(pattern: &str, rank: usize) -> Result<Self> {
        static OPENED: AtomicU32 = AtomicU32::new(0);
        let (host, pid) = (log::host_name(), std::process::id());
        let path = log::file_name(pattern.as_ref());
        let process = (pid << 9) | (OPENED.fetch_add(1, Ordering::Relaxed) % 512);
        let open = || {
            let mut file = OpenOptions::new().create(true).append(true).open(&path)?;
            file.lock()?;
            let start = if file.metadata()?.len() == 0 { "[" } else { "," };
            let name = format!(r#""args":{{"name":"rank {rank} ({}, pid {pid})"}}"#, plain(&host));
            let event =
                format!(r#"{start}{{"ph":"M","name":"process_name","pid":{process},{name}}}"#);
            file.write_all((event + "\n").as_bytes())?;
            file.unlock().map(|()| file)
        };
        let file = growing_files(open).map_err(|error| {
            let path = path.display();
            system_error(format!("cannot write the trace file (WCCL_TRACE_FILE) {path}"), error)
        })?;
        Ok(Self { file, process })
    }

    fn write(&mut self, records: &[Record]) -> io::Result<()> {
        let mut lines = Vec::new();
        for Record { warp, entry } in records {
            let Entry::Event { time, name, channel, step } = entry else { continue };
            // A double holds nanoseconds for a few days at most, and some GPUs count from 1970.
            let nanoseconds = time.as_nanos() % (1 << 49);
            let (whole, fraction) = (nanoseconds / 1000, nanoseconds % 1000);
            writeln!(
                lines,
                r#",{{"ph":"i","name":"{}","pid":{},"tid":{warp},"ts":{whole}.{fraction:03},"args":{{"channel":{channel},"step":{step}}}}}"#,
                plain(name),
                self.process
            )?;
        }
        growing_files(|| self.file.write_all(&lines))
    }
}

/// Leaves out what JSON would need escaped.
fn plain(text: &str) -> String {
    text.replace(|c: char| c.is_control() || matches!(c, '"' | '\\'), "")
}
