//! Device printf and trace, from a kernel's call to the host's text.

use std::sync::atomic::{AtomicU32, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use wccl::{Backend, Device, DeviceLog, Entry};
use wccl_rigs::{Rig, launch};

#[repr(C)]
struct Args {
    log: u64,
    flag: u64,
    count: u32,
}

/// Gives `body` a GPU of each width, with its index and its width.
fn at_both_widths(body: impl Fn(&Device, u32, u32)) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/device_log/device_log.hip");
    Rig::cuda(&[32, 64]).module(source).run(|| {
        for (gpu, wave) in [(0, 32), (1, 64)] {
            body(&Device::open(Backend::Cuda, gpu as usize).unwrap(), gpu, wave);
        }
    });
}

fn run(kernel: &str, log: u64, count: u32, [gpu, blocks, threads]: [u32; 3]) {
    // SAFETY: the log is alive, and these kernels touch nothing else.
    unsafe { launch(kernel, &Args { log, flag: 0, count }, gpu, blocks, threads) };
}

#[test]
fn every_kind_of_value_arrives_with_its_own_format() {
    at_both_widths(|device, gpu, wave| {
        let mut log = DeviceLog::new(device, 256 / wave as usize, 512).unwrap();
        run("values", 0, 0, [gpu, 2, 128]);
        // The rings wrap in the middle of records.
        for _ in 0..7 {
            run("values", log.handle(), 0, [gpu, 2, 128]);
            let text = log.read_text();
            let (events, printed): (Vec<_>, Vec<_>) =
                text.lines().partition(|l| l.contains("warp"));
            let expected = [0, 1].map(|block| {
                [
                    format!("{block}.3: -3 30000000000 0.75 1e+100 0xf00 low x1"),
                    format!("{block}.103: -103 670000000000 25.75 1e+100 0xf00 a string of several words x1"),
                ]
            });
            assert_eq!(printed, expected.concat());
            assert_eq!(events.len() as u32, 256 / wave);
            let second = format!("warp 1 channel 1 step {} finished at ", u64::MAX);
            assert!(events[1].starts_with(&second), "{text}");
        }
    });
}

#[test]
fn what_does_not_fit_is_counted() {
    at_both_widths(|device, gpu, wave| {
        let mut log = DeviceLog::new(device, 1, 4096).unwrap();
        for _ in 0..2 {
            run("flood", log.handle(), 5, [gpu, 2, wave]);
            let records = log.read();
            let [kept @ .., dropped, no_ring] = &records[..] else { panic!("{records:?}") };
            // A record of a short format and one number has six words.
            assert_eq!(kept.len(), 4096 / 48);
            for (index, record) in (0..).zip(kept) {
                assert_eq!(record.to_string(), format!("warp 0 lane {}: {index}", index % wave));
            }
            assert!(
                matches!(dropped.entry, Entry::Dropped { count, .. } if count == 5 * wave - 85)
            );
            assert_eq!((no_ring.warp, &no_ring.entry), (1, &Entry::NoRing));
            assert_eq!(log.read(), []);
        }
    });
}

#[test]
fn a_stuck_kernel_can_be_read() {
    at_both_widths(|device, gpu, wave| {
        let (mut log, flag) = (DeviceLog::new(device, 1, 256).unwrap(), AtomicU32::new(0));
        let args = Args { log: log.handle(), flag: flag.as_ptr() as u64, count: 0 };
        let (mut early, start) = (String::new(), Instant::now());
        thread::scope(|scope| {
            // SAFETY: the log and the flag outlive the scope.
            scope.spawn(|| unsafe { launch("stuck", &args, gpu, 1, wave) });
            while early.is_empty() && start.elapsed() < Duration::from_secs(30) {
                thread::sleep(Duration::from_millis(1));
                early = log.read_text();
            }
            flag.store(1, Ordering::Release);
        });
        assert_eq!([early, log.read_text()], ["waiting\n", "released\n"]);
    });
}

#[test]
fn bad_sizes_and_the_cpu_are_refused() {
    for (warps, bytes, words) in
        [(0, 64, "warps is 0"), (1, 8, "bytes_per_warp is 8"), (1, 64, "needs a GPU")]
    {
        let error = DeviceLog::new(&Device::cpu(), warps, bytes).unwrap_err();
        assert!(error.to_string().contains(words), "{error}");
    }
}
