//! The trace of our own kernels.

use std::{env, fs, process};

use wccl::{Backend, Buffer, Communicator, Config, Device, LogLevel, Operator, Stream};
use wccl_rigs::{Rig, is_inside};

/// Runs the small-message kernel and the general one on two ranks.
fn all_reduce_twice(devices: [usize; 2], config: &Config) {
    let devices = devices.map(|index| Device::open(Backend::Cuda, index).unwrap());
    let ranks = Communicator::local(&devices, config).unwrap();
    let streams = devices.each_ref().map(|device| Stream::new(device).unwrap());
    for (count, operator, result) in [(16, Operator::Sum, 6.0), (1_000_000, Operator::Prod, 9.0)] {
        let mut buffers =
            devices.each_ref().map(|on| Buffer::from_slice(on, &vec![3f32; count]).unwrap());
        for ((rank, stream), buffer) in ranks.iter().zip(&streams).zip(&mut buffers) {
            rank.on(stream).all_reduce(buffer, operator).unwrap();
        }
        for (stream, buffer) in streams.iter().zip(&buffers) {
            stream.synchronize().unwrap();
            assert_eq!(buffer.to_vec().unwrap(), vec![result; count]);
        }
    }
}

#[test]
fn the_trace_level_prints_rank_channel_step_and_time() {
    if is_inside() {
        return all_reduce_twice([0, 1], &Config::default());
    }
    let printed = |level: LogLevel| {
        let output =
            Rig::cuda(&[32, 64]).this_test().env("WCCL_LOG", level.name()).output().unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stderr).unwrap()
    };
    let traced = printed(LogLevel::Trace);
    for rank in 0..2 {
        let count = |name| {
            traced.matches(&format!("rank {rank} warp 0 channel 0 step 0 {name} at ")).count()
        };
        assert_eq!(["start", "move", "moved"].map(count), [2, 1, 2], "{traced}");
    }
    assert!(!printed(LogLevel::Debug).contains(" step 0 "));
}

fn check_trace_file(devices: [usize; 2]) {
    let path = env::temp_dir().join(format!("wccl-trace-{}.json", process::id()));
    let mut config = Config::default();
    config.trace_file = Some(path.display().to_string());
    all_reduce_twice(devices, &config);
    let text = fs::read_to_string(&path).unwrap();
    fs::remove_file(path).unwrap();
    let events: Vec<serde_json::Value> = serde_json::from_str(&(text + "]")).unwrap();
    let processes: Vec<_> = events.iter().filter(|event| event["name"] == "process_name").collect();
    assert_eq!(processes.len(), 2);
    for process in processes {
        let first_warp = events.iter().filter(|e| e["pid"] == process["pid"] && e["tid"] == 0);
        let times: Vec<f64> = first_warp.map(|event| event["ts"].as_f64().unwrap()).collect();
        assert!(times.len() >= 5 && times.is_sorted() && times[0] < times[4], "{times:?}");
    }
}

#[test]
fn ranks_share_a_file_for_perfetto() {
    Rig::cuda(&[32, 64]).run(|| check_trace_file([0, 1]));
}

#[test]
#[ignore = "needs an NVIDIA GPU"]
fn ranks_share_a_file_for_perfetto_on_a_real_gpu() {
    check_trace_file([0, 0]);
}
