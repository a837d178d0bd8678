//! The safe operations.

use crate::{in_threads, ranks};
use wccl::{Buffer, Device, Operator, Parts, Reduction};

pub fn every_operation_takes_its_count_from_the_slices(device: &Device) {
    in_threads(ranks(device, 3), |rank, meet| {
        let me = rank.comm.rank();
        let own = |rank: usize| [1, 2, 3].map(|element| 10 * rank as i32 + element);
        let input = rank.buffer(own(me));
        let (bias, scalar) = (rank.buffer([100 * me as i32; 3]), rank.buffer([me as i32]));
        let mut output = rank.buffer([0; 9]);
        meet();
        type Call<'a> = &'a dyn Fn(&mut Buffer<i32>) -> wccl::Result<()>;
        // The output starts as this rank's input, three times over.
        let mut check = |name: &str, call: Call, expected: &[i32]| {
            let mut whole = own(me).repeat(3);
            output.slice_mut(..).copy_from(&whole).unwrap();
            call(&mut output).unwrap();
            whole[..expected.len()].copy_from_slice(expected);
            assert_eq!(rank.read(&output), whole, "{name} on rank {me}");
        };
        let (sum, all) = ([33, 36, 39], [own(0), own(1), own(2)].concat());
        let at_root = |values: &[i32]| if me == 1 { values.to_vec() } else { Vec::new() };

        check("sum", &|o| rank.queue().all_reduce((&input, o.slice_mut(..3)), Operator::Sum), &sum);
        check(
            "max in place",
            &|o| rank.queue().all_reduce(o.slice_mut(..3), Operator::Max),
            &own(2),
        );
        let by_value = Reduction::Premultiplied(me as i32);
        check(
            "scalar",
            &|o| rank.queue().all_reduce(o.slice_mut(..3), by_value.clone()),
            &[53, 56, 59],
        );
        let by_memory = || Reduction::PremultipliedBy(scalar.slice(..));
        check(
            "device scalar",
            &|o| rank.queue().all_reduce(o.slice_mut(..3), by_memory()),
            &[53, 56, 59],
        );
        let biased = sum.map(|value| value + 100 * me as i32);
        check(
            "bias",
            &|o| rank.queue().all_reduce_bias(o.slice_mut(..3), &bias, Operator::Sum),
            &biased,
        );
        check("all_gather", &|o| rank.queue().all_gather((&input, o)), &all);
        check("all_gather in place", &|o| rank.queue().all_gather(o), &all);
        check(
            "reduce_scatter",
            &|o| rank.queue().reduce_scatter((&input, o.slice_mut(..1)), Operator::Sum),
            &[sum[me]],
        );
        let scattered = [own(me).repeat(me), sum.to_vec()].concat();
        check(
            "reduce_scatter in place",
            &|o| rank.queue().reduce_scatter(o, Operator::Sum),
            &scattered,
        );
        check("broadcast", &|o| rank.queue().broadcast((&input, o.slice_mut(..3)), 2), &own(2));
        check("broadcast in place", &|o| rank.queue().broadcast(o.slice_mut(..3), 0), &own(0));
        check(
            "reduce",
            &|o| rank.queue().reduce((&input, o.slice_mut(..3)), Operator::Sum, 1),
            &at_root(&sum),
        );
        check("gather", &|o| rank.queue().gather((&input, o), 1), &at_root(&all));
        check("gather in place", &|o| rank.queue().gather(o, 1), &at_root(&all));
        let dealt = [own(me).repeat(me), own(2).to_vec()].concat();
        check("scatter in place", &|o| rank.queue().scatter(o, 2), &dealt);
        check("scatter", &|o| rank.queue().scatter((&input, o.slice_mut(..1)), 2), &[own(2)[me]]);
        let column = [0, 1, 2].map(|from| own(from)[me]);
        check("all_to_all", &|o| rank.queue().all_to_all((&input, o.slice_mut(..3))), &column);
        let (sent, received) = (Parts::new(&[1; 3], &[0, 1, 2]), Parts::new(&[1; 3], &[2, 1, 0]));
        let reversed = [column[2], column[1], column[0]];
        check("all_to_all_v", &|o| rank.queue().all_to_all_v(&input, sent, o, received), &reversed);
        let sums = [[0; 3], own(0), [12, 14, 16], sum];
        check("scan", &|o| rank.queue().scan((&input, o.slice_mut(..3))), &sums[me + 1]);
        check(
            "exclusive_scan in place",
            &|o| rank.queue().exclusive_scan(o.slice_mut(..3)),
            &sums[me],
        );
        match me {
            0 => check("send", &|_| rank.queue().send(&input, 2), &[]),
            2 => check("recv", &|o| rank.queue().recv(o.slice_mut(..3), 0), &own(0)),
            _ => {}
        }
        meet();
        Ok(())
    });
}

/// An index or a count cut to 32 bits shows, because the pattern's period is odd.
pub fn counts_pass_two_to_the_32(device: &Device) {
    const PIECE: usize = 251 << 16;
    const COUNT: usize = (1 << 32) + 1031;
    in_threads(ranks(device, 2), |rank, meet| {
        let me = rank.comm.rank();
        let pattern =
            |factor: usize| Vec::from_iter((0..PIECE).map(|it| (it % 251 * factor) as u8));
        let pieces = || (0..COUNT).step_by(PIECE).map(|start| start..COUNT.min(start + PIECE));
        let mut buffer = Buffer::<u8>::zeroed(device, COUNT)?;
        let fill = |buffer: &mut Buffer<u8>, values: Vec<u8>| {
            pieces().try_for_each(|it| buffer.slice_mut(it.clone()).copy_from(&values[..it.len()]))
        };
        let expect = |buffer: &Buffer<u8>, values: Vec<u8>| {
            rank.comm.synchronize()?;
            for piece in pieces() {
                assert!(
                    buffer.slice(piece.clone()).to_vec()? == values[..piece.len()],
                    "{piece:?}"
                );
            }
            wccl::Result::Ok(())
        };
        fill(&mut buffer, pattern(1 + me))?;
        meet();
        rank.queue().all_reduce(&mut buffer, Operator::Sum)?;
        expect(&buffer, pattern(3))?;
        fill(&mut buffer, pattern(5 + me))?;
        if me == 0 {
            rank.queue().send(&buffer, 1)?
        } else {
            rank.queue().recv(&mut buffer, 0)?
        }
        expect(&buffer, pattern(5))?;
        meet();
        Ok(())
    });
}
