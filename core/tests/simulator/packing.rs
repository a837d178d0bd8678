//! What compression leaves on the wire.

use wccl_core::{Operation::*, descriptor::Wire, tuning::Tuning};

use crate::{
    cases::Case,
    world::{TINY, World},
};

#[test]
fn a_packed_sum_sends_little_more_than_its_codes() {
    let tuning = Tuning { bulk_tile: 4 << 10, bulk_slot: 16 << 10, ..TINY };
    for hosts in [&[0, 1][..], &[0, 1, 2, 3], &[0, 0, 1, 1]] {
        for operation in [AllReduce, ReduceScatter] {
            let sent = |wire: Option<Wire>| {
                let mut world = World::on_hosts(hosts, None, tuning, 1);
                world.agreed.packing = wire.map(|wire| (wire, 0));
                Case { halves: true, ..Case::new(operation, 16 << 10) }.queue(&mut world);
                world.run().unwrap();
                world.memory.most_bytes_leaving() as f64
            };
            let [exact, int8, int4] = [None, Some(Wire::Int8), Some(Wire::Int4)].map(sent);
            assert!(
                int8 <= 0.57 * exact && int4 <= 0.32 * exact,
                "{hosts:?} {exact} {int8} {int4}"
            );
        }
    }
}
