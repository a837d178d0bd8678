//! Dispatch, combine and the collectives with uneven parts: what the matrix leaves out.

use wccl::{
    Buffer, Call, DataType, Device, ErrorKind, Experts, Operation, Operator, Parts, Result, Routing,
};
use wccl_conformance::{oracle::Arrivals, random::mix};

use crate::{Rank, hosts::on_hosts, in_threads, ranks};

/// One rank's buffers for one batch. Each element of a token is its number among all ranks', plus 1.
pub struct Batch {
    experts: Experts,
    width: usize,
    pub tokens: Buffer<f32>,
    pub rows: Buffer<f32>,
    pub sums: Buffer<f32>,
    /// The ids, the handle, the received ids and the counts.
    tables: [Buffer<i32>; 4],
}

impl Batch {
    pub fn new(rank: &Rank, experts: Experts, width: usize, ids: &[Vec<i32>]) -> Self {
        let (rows, first) =
            (rank.comm.size() * experts.capacity, rank.comm.rank() * experts.capacity);
        let zeros = |len| rank.buffer(vec![0; len]);
        Self {
            experts,
            width,
            tokens: rank.buffer((0..ids.len() * width).map(|at| (first + at / width + 1) as f32)),
            rows: rank.buffer(vec![0.0; rows * width]),
            sums: rank.buffer(vec![-1.0; ids.len() * width]),
            tables: [
                rank.buffer(ids.concat()),
                zeros(experts.handle_len(rank.comm.size())),
                zeros(rows * experts.top_k),
                zeros(rank.comm.size() + 1),
            ],
        }
    }

    pub fn dispatch(&mut self, rank: &Rank) -> Result<()> {
        let [ids, handle, received, counts] = &mut self.tables;
        let routing = Routing::new(self.experts, &*ids, handle).received(received, counts);
        rank.queue().dispatch(&self.tokens, &mut self.rows, routing)
    }

    pub fn combine(&mut self, rank: &Rank) -> Result<()> {
        let [ids, handle, ..] = &mut self.tables;
        rank.queue().combine(&self.rows, &mut self.sums, Routing::new(self.experts, &*ids, handle))
    }

    pub fn judge(&self, rank: &Rank, arrivals: &Arrivals) {
        let (me, value) = (rank.comm.rank(), |(from, token): (usize, usize)| {
            (from * self.experts.capacity + token + 1) as f32
        });
        let counts = Vec::from_iter(rank.read(&self.tables[3]).into_iter().map(|it| it as usize));
        assert_eq!(counts, arrivals.counts(me));
        let rows = arrivals.at(me).iter().flat_map(|&token| vec![value(token); self.width]);
        assert!(rank.read(&self.rows).starts_with(&Vec::from_iter(rows)));
        for (token, sums) in rank.read(&self.sums).chunks(self.width).enumerate() {
            let sum = arrivals.copies((me, token)).len() as f32 * value((me, token));
            assert!(sums.iter().all(|&found| found == sum), "token {token}");
        }
    }
}

/// Every fifth rank has no tokens.
pub fn drawn(seed: u64, ranks: usize, experts: Experts) -> Vec<Vec<Vec<i32>>> {
    let token =
        |key: usize| {
            Vec::from_iter((0..experts.top_k).map(|at| {
                (mix(seed, (key * 64 + at) as u64) % (experts.count as u64 + 1)) as i32 - 1
            }))
        };
    let tokens = |rank: usize| {
        (0..experts.capacity * (rank % 5) / 4).map(|at| token(rank << 20 | at)).collect()
    };
    (0..ranks).map(tokens).collect()
}

pub fn two_dispatches_are_outstanding_across_hosts_and_backends(device: &Device) {
    for (hosts, on_device) in [(&[3, 2][..], &[1, 2, 4][..]), (&[16, 16], &[4, 31])] {
        let size: usize = hosts.iter().sum();
        in_threads(on_hosts(device, hosts, on_device), |rank, meet| {
            let shapes = [(1, 70, 300), (2, 4, 7168)].map(|(seed, capacity, width)| {
                let experts = Experts { count: 3 * size, top_k: 4, capacity };
                (experts, width, drawn(seed, size, experts))
            });
            let mut batches = shapes.each_ref().map(|(experts, width, ids)| {
                Batch::new(rank, *experts, *width, &ids[rank.comm.rank()])
            });
            meet();
            batches.iter_mut().try_for_each(|batch| batch.dispatch(rank))?;
            batches.iter_mut().try_for_each(|batch| batch.combine(rank))?;
            for (batch, (experts, _, ids)) in batches.iter().zip(&shapes) {
                batch.judge(rank, &Arrivals::new(ids, experts.count));
            }
            meet();
            Ok(())
        });
    }
}

const FEW: Experts = Experts { count: 4, top_k: 2, capacity: 40 };

pub fn an_id_out_of_range_names_its_rank_and_token_and_leaves_ones(device: &Device) {
    for (bad, token, capacity) in [(4, 37, 40), (-2, 37, 40), (i32::MIN, 0, 1), (64, 1, 2)] {
        in_threads(ranks(device, 2), |rank, meet| {
            let mut ids = vec![vec![0, 3]; capacity];
            ids[token][1] = if rank.comm.rank() == 1 { bad } else { -1 };
            let mut batch = Batch::new(rank, Experts { capacity, ..FEW }, 8, &ids);
            meet();
            let error = batch.dispatch(rank).and(rank.comm.synchronize()).unwrap_err();
            let said =
                format!("token {token} of rank 1 has expert id {bad}, but the ids are 0 to 3");
            assert!(error.to_string().contains(&said) && error.rank() == Some(1), "{error}");
            rank.stream.synchronize()?;
            assert!(batch.rows.to_vec()?.iter().all(|it| it.to_bits() == u32::MAX));
            assert_eq!(batch.tables[3].to_vec()?, [-1; 3]);
            meet();
            Ok(())
        });
    }
}

pub fn a_combine_that_does_not_fit_its_dispatch_fails(device: &Device) {
    // Other ids, and handles that hold anything.
    let spoilings = [(0, 0), (1, 0), (1, i32::MAX), (1, -1)];
    for ((table, value), capacity) in spoilings.into_iter().flat_map(|it| [(it, 2), (it, 40)]) {
        in_threads(ranks(device, 2), |rank, meet| {
            let experts = Experts { capacity, ..FEW };
            let mut batch = Batch::new(rank, experts, 8, &vec![vec![0, 3]; capacity]);
            meet();
            batch.dispatch(rank)?;
            let spoiled = vec![value; rank.read(&batch.tables[table]).len()];
            batch.tables[table].slice_mut(..).copy_from(&spoiled)?;
            meet();
            let error = batch.combine(rank).and(rank.comm.synchronize()).unwrap_err();
            assert!(error.to_string().contains("the handle of its dispatch"), "{error}");
            rank.stream.synchronize()?;
            assert!(batch.sums.to_vec()?.iter().all(|it| it.to_bits() == u32::MAX));
            meet();
            Ok(())
        });
    }
}

pub fn ranks_that_differ_in_capacity_or_counts_fail(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let mut batch = Batch::new(rank, Experts { capacity: 1 + rank.comm.rank(), ..FEW }, 8, &[]);
        meet();
        let error = batch.dispatch(rank).and(rank.comm.synchronize()).unwrap_err();
        assert!(
            error.to_string().contains("(rows of 8 x f32, capacity 2, top 2 of 4 experts)"),
            "{error}"
        );
        meet();
        Ok(())
    });
    in_threads(ranks(device, 2), |rank, meet| {
        let (input, mut output) = (rank.buffer([1; 8]), rank.buffer([0; 4]));
        let counts = [[4, 3], [3, 4]][rank.comm.rank()];
        meet();
        let made = rank.queue().reduce_scatter_v(
            &input,
            Parts::new(&counts, &[0, 4]),
            &mut output,
            Operator::Sum,
        );
        assert_eq!(made.and(rank.comm.synchronize()).unwrap_err().kind(), ErrorKind::Mismatch);
        meet();
        Ok(())
    });
}

pub fn a_bad_routing_names_its_argument(device: &Device) {
    let rank = &ranks(device, 2)[0];
    let refused = |words: &str, tokens: usize, spoil: &dyn Fn(&mut Batch)| {
        let mut batch = Batch::new(rank, FEW, 8, &vec![vec![0, 3]; tokens]);
        spoil(&mut batch);
        let error = batch.dispatch(rank).expect_err(words);
        assert!(error.to_string().contains(words), "{error}");
        rank.comm.status().unwrap();
    };
    refused("rank 0 has 41 tokens, so token 40 is past", 41, &|_| {});
    refused("cannot share 5 experts", 1, &|it| it.experts.count = 5);
    refused("top_k is 33", 1, &|it| it.experts.top_k = 33);
    refused("the capacity is 0", 1, &|it| it.experts.capacity = 0);
    refused("the output has 640 elements", 1, &|it| it.experts.capacity = 39);
    refused("the output is taken as ranks x capacity rows, each of 16", 2, &|it| {
        it.rows = rank.buffer([0.0; 1280]);
    });
    refused("no whole rows of 8", 1, &|it| it.tokens = rank.buffer([0.0; 9]));
    for (table, name) in
        ["the ids", "the handle", "the received ids", "the counts"].iter().enumerate()
    {
        refused(name, 1, &|it| it.tables[table] = rank.buffer([0]));
    }
}

pub fn parts_that_would_be_written_twice_are_refused(device: &Device) {
    let rank = &ranks(device, 3)[0];
    let (part, mut whole) = (rank.buffer([0; 4]), rank.buffer([0; 12]));
    for offsets in [[0, 8, 2], [0, 4, 0], [6, 0, 4]] {
        let (parts, sent) = (Parts::new(&[4; 3], &offsets), Parts::new(&[4; 3], &[0; 3]));
        let gathered = rank.queue().all_gather_v(&part, &mut whole, parts);
        let exchanged = rank.queue().all_to_all_v(&part, sent, &mut whole, parts);
        let start = whole.as_ptr();
        let in_place = Call::new(Operation::ReduceScatterV, DataType::I32, 0)
            .input(start.cast())
            .output(start.wrapping_add(offsets[0]).cast())
            .parts(parts, Parts::default());
        // SAFETY: the buffer holds every part.
        let summed = unsafe { rank.queue().call(&in_place) };
        for error in [gathered, exchanged, summed].map(Result::unwrap_err) {
            assert!(error.to_string().contains("ranks 0 and 2 overlap"), "{error}");
        }
    }
    rank.comm.status().unwrap();
}

pub fn uneven_parts_are_gathered_and_summed_past_16_ranks(device: &Device) {
    in_threads(on_hosts(device, &[9, 9], &[0, 17]), |rank, meet| {
        let (me, counts) = (rank.comm.rank(), Vec::from_iter((0..18).map(|rank| rank % 4 * 1000)));
        let offsets = Vec::from_iter((0..18).map(|rank| counts[..rank].iter().sum::<usize>()));
        let (parts, own) =
            (Parts::new(&counts, &offsets), offsets[me] as i32..(offsets[me] + counts[me]) as i32);
        let (mut part, mut whole) =
            (rank.buffer(own.clone()), rank.buffer(vec![0; counts.iter().sum()]));
        meet();
        rank.queue().all_gather_v(&part, &mut whole, parts)?;
        rank.queue().reduce_scatter_v(&whole, parts, &mut part, Operator::Sum)?;
        assert!(rank.read(&whole).into_iter().eq(0..whole.len() as i32));
        assert!(rank.read(&part).into_iter().eq(own.map(|it| 18 * it)));
        meet();
        Ok(())
    });
}
