//! Partial sums that pass from rank to rank keep the bits of a fold in rank order.

use std::time::Duration;

use wccl::DataType::{Bf16, F8E4M3, F16, F32};
use wccl::Operation::{ExclusiveScan, Scan};
use wccl::{Call, Communicator, Config, Device, Operator, Stream};
use wccl_conformance::{matrix::Values, oracle::Reduction, random::mix};

use crate::{Rank, in_threads};

/// The first ranks and the last are on the device, and pass sums to and from CPU ranks.
pub fn scans_past_16_ranks_round_once(device: &Device) {
    let place = |rank| if [1, 2, 16].contains(&rank) { device.clone() } else { Device::cpu() };
    let mut config = Config::default();
    config.timeout = Some(Duration::from_secs(60));
    let comms = Communicator::local(&Vec::from_iter((0..17).map(place)), &config).unwrap();
    let rank = |comm: Communicator| Rank { stream: Stream::new(comm.device()).unwrap(), comm };
    in_threads(comms.into_iter().map(rank).collect(), |rank, meet| {
        let cases = [(Bf16, 5), (Bf16, 9001), (F16, 4100), (F8E4M3, 6003), (F32, 700)];
        for (data_type, count) in cases {
            let (operator, own) = (Operator::Sum, rank.comm.rank());
            let value = |rank: usize, index: usize| {
                Values::Random.draw(data_type, operator, mix(rank as u64, index as u64))
            };
            let bytes = |word: u64| word.to_le_bytes().into_iter().take(data_type.size());
            let input = rank.buffer((0..count).flat_map(|index| bytes(value(own, index))));
            let output = rank.buffer(vec![0u8; input.len()]);
            meet();
            for (operation, terms) in [(Scan, own + 1), (ExclusiveScan, own)] {
                let call = Call::new(operation, data_type, count);
                let call = call.input(input.as_ptr().cast()).output(output.as_ptr().cast());
                // SAFETY: both buffers hold `count` elements, and outlive the call.
                unsafe { rank.queue().call(&call) }?;
                let sum = |index| {
                    let values = &Vec::from_iter((0..terms).map(|rank| value(rank, index)));
                    let (scalars, bias) = (&[][..], None);
                    let sum = Reduction { data_type, operator, values, scalars, bias };
                    if terms == 0 { 0 } else { sum.in_rank_order() }
                };
                let expected = Vec::from_iter((0..count).map(sum).flat_map(bytes));
                assert!(rank.read(&output) == expected, "{operation} of {count} {data_type}");
            }
            meet();
        }
        Ok(())
    });
}
