//! A library that gets things wrong is caught, on the host and on the stand-in GPU.

use super::*;
use crate::perf::{
    contender::Contender,
    crew::Crew,
    program::{Addresses, Program},
    report::Report,
};
use clap::Parser;
use wccl::{Buffer, Device, Slice, SliceMut};
use wccl_rigs::Rig;

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

/// A one-rank all-reduce that leaves out its last few bytes.
struct Careless(usize);

impl Member for Careless {
    fn issue(&mut self, work: &Work, stream: &Stream) -> wccl::Result<()> {
        assert_eq!(work.series.program, Program::AllReduce);
        let (device, bytes) = (stream.device(), work.input[0].bytes - self.0);
        // SAFETY: the test's two buffers.
        unsafe {
            let from = Slice::from_raw_parts(device, work.buffers.input as *const u8, bytes);
            stream.copy(from, SliceMut::from_raw_parts(device, work.buffers.output as _, bytes))
        }
    }
}

fn missing_elements_are_counted_and_fail_the_run(device: &Device) {
    let options = Flags::parse_from("perf all_reduce -d all -G 0,1 -n 1 -c 2".split(' ')).options;
    let crew = Crew::threads(1);
    let seat =
        Seat { crew: &crew, rank: 0, ranks: 1, device: device.clone(), sharing: 1, hosts: 1 };
    let mut bench = Bench::new(&options, &seat).unwrap();
    let owned = [(); 2].map(|()| Buffer::<u8>::zeroed(device, 512).unwrap());
    let [input, output] = owned.each_ref().map(|buffer| buffer.as_ptr() as u64);
    for series in options.series(1, false) {
        for missing in [0, 3] {
            let case = Case { series, size: 512, in_place: false };
            let mut member = Careless(missing * series.data_type.size());
            let measured = bench
                .measure(&mut member, &case, Addresses { input, output, bias: 0, weight: 0 })
                .unwrap();
            assert_eq!(measured.wrong, Some(2 * missing as u64), "{series:?}");
            let mut report = Report::new(&options, &[512], false);
            report.measured(&Contender::Wccl(&options.variants[0]), &[(case, measured)]);
            assert_eq!(report.finish(), missing == 0);
        }
    }
}

#[test]
fn on_the_host() {
    missing_elements_are_counted_and_fail_the_run(&Device::cpu());
}

#[test]
fn on_the_stand_in_gpu() {
    Rig::cuda(&[32])
        .run(|| missing_elements_are_counted_and_fail_the_run(&Device::current(None).unwrap()));
}
