//! Dispatches and combines whose peers read the rows from a rank's own input.

use std::{thread::sleep, time::Duration};

use wccl::{Buffer, Device, Experts, Graph};
use wccl_conformance::oracle::Arrivals;

use crate::{
    in_threads, ranks,
    routing::{Batch, drawn},
};

const WIDTH: usize = 2048;
const PAUSE: Duration = Duration::from_millis(100);

/// A captured call lends and an eager one does not. Each rank overwrites its input straight after
/// each call. The shortest batch travels as lines, so the early ranks give up their quick attempts.
pub fn an_input_is_free_after_its_call_whoever_lends_and_whoever_is_late(device: &Device) {
    for (capacity, capturing) in [(1, 0b000), (28, 0b111), (28, 0b010), (150, 0b101)] {
        let experts = Experts { count: 6, top_k: 2, capacity };
        let ids = Vec::from_iter(drawn(3, 5, experts).into_iter().skip(2));
        in_threads(ranks(device, 3), |rank, meet| {
            let me = rank.comm.rank();
            let mut batch = Batch::new(rank, experts, WIDTH, &ids[me]);
            let [zeros, mut kept] = [(); 2].map(|()| rank.buffer(vec![0.0; batch.rows.len()]));
            let tokens = rank.buffer(batch.tokens.to_vec()?);
            let calls = |batch: &mut Batch, kept: &mut Buffer<f32>| {
                rank.stream.copy(&tokens, &mut batch.tokens)?;
                batch.dispatch(rank)?;
                rank.stream.copy(zeros.slice(..tokens.len()), &mut batch.tokens)?;
                batch.combine(rank)?;
                rank.stream.copy(&batch.rows, &mut *kept)?;
                rank.stream.copy(&zeros, &mut batch.rows)
            };
            meet();
            let capture = || Graph::capture(&rank.stream, || calls(&mut batch, &mut kept));
            let graph = (capturing >> me & 1 != 0).then(capture).transpose()?;
            for late in 0..3 {
                meet();
                sleep(PAUSE * u32::from(me == late));
                match &graph {
                    // SAFETY: the buffers and the communicator outlive the graph.
                    Some(graph) => unsafe { graph.replay(&rank.stream) }?,
                    None => calls(&mut batch, &mut kept)?,
                }
                rank.stream.copy(&kept, &mut batch.rows)?;
                batch.judge(rank, &Arrivals::new(&ids, experts.count));
            }
            meet();
            Ok(())
        });
    }
}

/// Had the rows gone through the FIFOs, the late rank would get them.
pub fn a_late_rank_reads_nothing_that_a_failed_one_had_lent(device: &Device) {
    let experts = Experts { count: 2, top_k: 1, capacity: 48 };
    let ranks = ranks(device, 2);
    let mut batches = [0, 1].map(|it| Batch::new(&ranks[it], experts, WIDTH, &vec![vec![1]; 48]));
    let graphs = [0, 1]
        .map(|it| Graph::capture(&ranks[it].stream, || batches[it].dispatch(&ranks[it])).unwrap());
    // SAFETY: the buffers and the communicators outlive the graphs.
    let replay = |it: usize| unsafe { graphs[it].replay(&ranks[it].stream) }.unwrap();
    replay(0);
    sleep(3 * PAUSE);
    ranks[0].comm.abort();
    ranks[0].stream.synchronize().unwrap();
    batches[0].tokens.slice_mut(..).copy_from(&vec![-7.0; 48 * WIDTH]).unwrap();
    replay(1);
    let error = ranks[1].comm.synchronize().unwrap_err();
    assert_eq!(error.rank(), Some(0), "{error}");
    ranks[1].stream.synchronize().unwrap();
    assert!(batches[1].rows.to_vec().unwrap().iter().all(|it| it.to_bits() == u32::MAX));
}
