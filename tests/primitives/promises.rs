//! What the docs promise besides exact results: repeatability, an error bound, graphs, no
//! allocation, and clear errors.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::ptr::null_mut;

use wccl::{
    Axis, Buffer, Cumsum, DataType, Device, ErrorKind, Graph, Operator, Primitives, Shape, Stream,
};

use super::random::Random;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: it only counts, and passes everything on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

pub fn check_all(device: &Device, len: usize) {
    let (primitives, stream) = (Primitives::new(device).unwrap(), Stream::new(device).unwrap());
    for (columns, axis) in [(len, Axis::Columns), (64, Axis::Rows)] {
        floats_repeat_within_the_bound(&primitives, &stream, len / columns, columns, axis);
    }
    bad_input_is_named(&primitives, &stream);
    if !device.is_cpu() {
        graphs_replay_between_eager_calls(&primitives, &stream, len / 4);
    }
}

fn floats_repeat_within_the_bound(
    on: &Primitives,
    stream: &Stream,
    rows: usize,
    columns: usize,
    axis: Axis,
) {
    let (shape, len) = (Shape::matrix(rows, columns, axis), rows * columns);
    let mut random = Random::new(9);
    let values: Vec<f32> = (0..len).map(|_| 1.0 + random.below(1 << 20) as f32 / 1e7).collect();
    // Moving the data changes the way it is read, which must not change a bit.
    let runs = [0, 0, 1].map(|offset| {
        let mut input = Buffer::zeroed(on.device(), len + 1).unwrap();
        input.slice_mut(offset..offset + len).copy_from(&values).unwrap();
        let mut sums = Buffer::<f32>::zeroed(on.device(), len).unwrap();
        let mut totals = Buffer::<f32>::zeroed(on.device(), shape.reduced_len()).unwrap();
        let before = ALLOCATIONS.get();
        on.cumsum(stream, Cumsum::default(), shape, input.slice(offset..), &mut sums).unwrap();
        on.reduce(stream, Operator::Sum, shape, input.slice(offset..), &mut totals).unwrap();
        assert_eq!(ALLOCATIONS.get(), before, "a call allocated");
        stream.synchronize().unwrap();
        (sums.to_vec().unwrap(), totals.to_vec().unwrap())
    });
    assert!(runs[0] == runs[1] && runs[0] == runs[2], "results differ from run to run");

    let bound = (600 + (len >> 20)) as f64 * f64::from(f32::EPSILON) / 2.0;
    let check = |got: f32, exact: f64| {
        assert!((f64::from(got) - exact).abs() <= bound * exact, "{got} for {exact} in {shape:?}");
    };
    let ((sums, totals), mut exact) = (&runs[0], vec![0.0; shape.reduced_len()]);
    for (index, (&value, &sum)) in values.iter().zip(sums).enumerate() {
        let line = if axis == Axis::Rows { index % columns } else { index / columns };
        exact[line] += f64::from(value);
        check(sum, exact[line]);
    }
    totals.iter().zip(exact).for_each(|(&total, exact)| check(total, exact));
}

fn graphs_replay_between_eager_calls(on: &Primitives, stream: &Stream, len: usize) {
    let zeroed = |len| Buffer::<u64>::zeroed(on.device(), len).unwrap();
    let (mut input, mut sums, mut total, mut eager) =
        (zeroed(len), zeroed(len), zeroed(1), zeroed(len));
    let (shape, other_stream) = (Shape::vector(len), Stream::new(on.device()).unwrap());
    let graph = Graph::capture(stream, || {
        on.cumsum(stream, Cumsum::default(), shape, &input, &mut sums)?;
        on.reduce(stream, Operator::Sum, shape, &sums, &mut total)
    })
    .unwrap();
    for value in 1..4 {
        input.slice_mut(..).copy_from(&vec![value; len]).unwrap();
        // SAFETY: the buffers outlive the replay, which ends below.
        unsafe { graph.replay(stream) }.unwrap();
        on.cumsum(&other_stream, Cumsum::default().reverse(true), shape, &input, &mut eager)
            .unwrap();
        stream.synchronize().and_then(|()| other_stream.synchronize()).unwrap();
        let multiples = (1..len as u64 + 1).map(|count| count * value);
        assert_eq!(total.to_vec().unwrap(), [multiples.clone().sum::<u64>()]);
        assert!(eager.to_vec().unwrap().into_iter().eq(multiples.rev()));
    }
}

fn bad_input_is_named(on: &Primitives, stream: &Stream) {
    let (input, mut output) = (
        Buffer::from_slice(on.device(), &[1u32; 8]).unwrap(),
        Buffer::<u32>::zeroed(on.device(), 8).unwrap(),
    );
    let (start, kind, four) = (output.as_ptr().cast::<u8>(), Cumsum::default(), Shape::vector(4));
    let raw = |shape, input: *mut u8, output: *mut u8| {
        // SAFETY: each of these is refused before memory is touched.
        unsafe { on.cumsum_raw(stream, DataType::U32, kind, shape, input.cast(), output.cast()) }
    };
    let matrix = Shape::matrix(2, 4, Axis::Rows);
    for (result, words) in [
        (raw(four, null_mut(), start), "input is null"),
        (raw(four, start, start.wrapping_add(17)), "not aligned for u32"),
        (raw(four, start, start.wrapping_add(4)), "overlaps the input"),
        (raw(matrix.with_output_stride(5), start, start), "overlaps the input"),
        (raw(matrix.with_stride(3), start, start), "stride is 3"),
        (raw(Shape::vector(usize::MAX / 2), start, start), "overflows"),
        (raw(Shape::matrix(usize::MAX, 2, Axis::Rows), start, start), "overflows"),
        (
            on.cumsum(stream, kind, matrix.with_stride(5), &input, &mut output),
            "input has 8 elements",
        ),
        (on.reduce(stream, Operator::Sum, matrix, &input, output.slice_mut(..3)), "output has 3"),
        (on.reduce(stream, Operator::Avg, four, &input, &mut output), "operator is avg"),
    ] {
        let error = result.unwrap_err();
        assert!(
            error.kind() == ErrorKind::InvalidArgument && error.to_string().contains(words),
            "{error}"
        );
    }
    stream.synchronize().unwrap();
    assert_eq!(output.to_vec().unwrap(), [0; 8]);
}

/// One byte, set to 3, must show in every sum after it and in none before.
pub fn counts_past_32_bits(device: &Device) {
    let (on, stream) = (Primitives::new(device).unwrap(), Stream::new(device).unwrap());
    let (len, marked) = (5 << 30, (1 << 32) + 256);
    for (shape, total) in [
        (Shape::vector(len), (len - marked) as u64 * 3),
        (Shape::matrix(len / 256, 256, Axis::Rows), (len - marked) as u64 / 256 * 3),
        (Shape::matrix(len / 64, 64, Axis::Columns), 64 * 3),
    ] {
        let mut values = Buffer::<u8>::zeroed(device, len).unwrap();
        let mut sum = Buffer::<u64>::zeroed(device, 1).unwrap();
        values.slice_mut(marked..=marked).copy_from(&[3]).unwrap();
        on.cumsum_in_place(&stream, Cumsum::default(), shape, &mut values).unwrap();
        let (words, into) = (values.as_ptr().cast(), sum.slice_mut(..).as_mut_ptr().cast());
        // SAFETY: the same bytes, as words.
        unsafe {
            on.reduce_raw(
                &stream,
                DataType::U64,
                Operator::Sum,
                Shape::vector(len / 8),
                words,
                into,
            )
        }
        .unwrap();
        stream.synchronize().unwrap();
        let each_byte = (total / 8).wrapping_mul(0x0101_0101_0101_0101);
        let expected = if shape.reduced_len() == 256 { total } else { each_byte };
        assert_eq!(sum.to_vec().unwrap(), [expected], "{shape:?}");
        assert_eq!(values.slice(marked - 1..=marked).to_vec().unwrap(), [0, 3]);
    }
}
