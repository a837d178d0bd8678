//! Mistakes that only the Rust API lets a user make. The matrix has those of the NCCL ABI.

use crate::{in_threads, ranks};
use wccl::{Call, DataType, Device, ErrorKind, Group, Operation, Operator, Parts};

pub fn a_bad_call_names_its_argument_and_changes_nothing(device: &Device) {
    in_threads(ranks(device, 2), |rank, meet| {
        let (input, mut output) = (rank.buffer([1_i32; 6]), rank.buffer([2; 6]));
        meet();
        let refused = |word: &str, result: wccl::Result<()>| {
            let error = result.expect_err(word);
            let kinds =
                [ErrorKind::InvalidArgument, ErrorKind::InvalidUsage, ErrorKind::Unsupported];
            assert!(kinds.contains(&error.kind()), "{error:?}");
            assert!(error.to_string().contains(word), "`{error}` does not name the {word}");
        };
        // Only rank 0 errs, so that anything launched would put the ranks out of step.
        if rank.comm.rank() == 0 {
            let sum = Operator::Sum;
            refused("input", rank.queue().all_reduce((input.slice(..5), &mut output), sum));
            refused("input", rank.queue().all_gather((&input, &mut output)));
            refused("buffer", rank.queue().reduce_scatter(output.slice_mut(..5), sum));
            refused("bias", rank.queue().all_reduce_bias(&mut output, input.slice(..5), sum));
            refused("scalar", rank.queue().all_reduce(&mut output, Operator::PreMulSum));
            refused("root", rank.queue().broadcast(&mut output, 2));
            refused("root", rank.queue().gather(&mut output, usize::MAX));
            refused("peer", rank.queue().send(&input, 2));
            refused("send", rank.queue().send(&input, 0));
            let (fine, long) = (Parts::new(&[3, 3], &[0, 3]), Parts::new(&[3, 4], &[0, 3]));
            refused("output", rank.queue().all_to_all_v(&input, fine, &mut output, long));
            refused(
                "counts",
                rank.queue().all_to_all_v(&input, Parts::new(&[3], &[0]), &mut output, fine),
            );
            if !device.is_cpu() {
                refused("cpu", rank.queue().all_reduce(&mut [1, 2, 3][..], sum));
            }
            let start = output.as_ptr();
            let call = |operation| {
                Call::new(operation, DataType::I32, 3).input(start.cast()).output(start.cast())
            };
            for (word, call) in [
                ("operator", call(Operation::Scan).operator(Operator::Max)),
                (
                    "aligned",
                    call(Operation::AllReduce).input(input.as_ptr().wrapping_byte_add(1).cast()),
                ),
                ("overlap", call(Operation::AllReduce).output(start.wrapping_add(1).cast())),
            ] {
                // SAFETY: the buffers are large enough, were the call accepted.
                refused(word, unsafe { rank.queue().call(&call) });
            }
            let mut dropped = Group::new();
            dropped.on(&rank.comm, &rank.stream).all_reduce(&mut output, sum)?;
        }
        assert_eq!(rank.read(&output), [2; 6]);
        rank.queue().all_reduce(&mut output, Operator::Sum)?;
        assert_eq!(rank.read(&output), [4; 6]);
        meet();
        Ok(())
    });
}
