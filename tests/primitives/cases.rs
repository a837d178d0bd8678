//! Shapes on either side of every boundary, with values whose results do not depend on the order.

use wccl::{Axis, Buffer, Cumsum, DataType, Device, Element, Operator, Primitives, Shape, Stream};
use wccl_core::number::Accumulator;
use wccl_core::with_element;

use super::random::Random;

const OPERATORS: [Operator; 4] = [Operator::Sum, Operator::Prod, Operator::Min, Operator::Max];

#[derive(Clone, Copy, Debug)]
struct Case {
    rows: usize,
    columns: usize,
    axis: Axis,
    /// For the input and for the output.
    strides: [usize; 2],
    offsets: [usize; 2],
}

/// Rows and columns, for elements of this size.
fn sizes(size: usize) -> Vec<(usize, usize, Axis)> {
    let mut sizes = Vec::new();
    let around = |n: usize| [n - 1, n, n + 1];
    // A tile has 16 or 32 KiB. The longer vectors reach the second and third level of look-back.
    let tile = (16 << 10) / size;
    let lengths = [1, 32, 64, tile, 2 * tile].into_iter().flat_map(around);
    sizes.extend(lengths.chain([5 * tile + 16, 67 * tile]).map(|n| (1, n, Axis::Columns)));
    for axis in [Axis::Rows, Axis::Columns] {
        let flat = [(0, 5), (5, 0), (1, 70), (70, 1), (2100, 3), (300, 16), (33, 64), (65, 31)];
        let large = [(129, 260), (3, 5 * tile), (5, 513), (tile / 4 + 1, 80), (9 * tile / 4, 8)];
        sizes.extend(flat.into_iter().chain(large).map(|(rows, columns)| (rows, columns, axis)));
    }
    sizes
}

/// Runs each shape with `types` of the types, which take turns.
pub fn check_all(device: &Device, types: usize) {
    let stream = Stream::new(device).unwrap();
    // With the least scratch, small matrices already need several launches and passes.
    let handles = [Primitives::new(device).unwrap(), Primitives::with_scratch(device, 0).unwrap()];
    let mut random = Random::new(5);
    let shift = device.info().map_or(0, |info| info.wave_width as usize / 64 * 7);
    // Long rows of f32 have a kernel of their own.
    for (rows, columns, offsets) in
        [(1, 560_001, [0, 0]), (2, 270_000, [4, 0]), (1, 1 << 18, [0, 1])]
    {
        let case = Case { rows, columns, axis: Axis::Columns, strides: [columns + 4; 2], offsets };
        case.cumsum::<f32>(
            &handles[0],
            &stream,
            Cumsum::default().exclusive(rows > 1),
            &mut random,
        );
    }
    for index in 0..sizes(1).len() {
        for turn in 0..types {
            let data_type = DataType::ALL[(index + turn + shift) % DataType::ALL.len()];
            let (rows, columns, axis) = sizes(data_type.size())[index];
            let mut skew = || [0, 0, 16, 1, 2][random.below(5) as usize];
            let (strides, offsets) = ([columns + skew(), columns + skew()], [skew(), skew()]);
            let case = Case { rows, columns, axis, strides, offsets };
            for primitives in &handles {
                let kind =
                    Cumsum::default().exclusive(random.below(2) == 0).reverse(random.below(2) == 0);
                let operator = OPERATORS[random.below(4) as usize];
                with_element!(data_type, T => {
                    case.cumsum::<T>(primitives, &stream, kind, &mut random);
                    case.reduce::<T>(primitives, &stream, operator, &mut random);
                });
            }
        }
    }
}

/// Any integer, or a float that keeps every partial result exact.
fn value<T: Element>(operator: Operator, random: &mut Random) -> T {
    match operator {
        Operator::Prod if !T::DATA_TYPE.is_float() => T::from_word(random.word() | 1),
        Operator::Prod => T::from_f64([1.0, -1.0][random.below(2) as usize]),
        Operator::Sum if T::DATA_TYPE.is_float() => T::from_f64(random.below(8) as f64 - 3.0),
        _ => T::from_word(random.word()),
    }
}

impl Case {
    fn shape(&self) -> Shape {
        let [stride, output_stride] = self.strides;
        let dense = Shape::matrix(self.rows, self.columns, self.axis);
        dense.with_stride(stride).with_output_stride(output_stride)
    }

    /// The number of lines, and their length.
    fn lines(&self) -> (usize, usize) {
        if self.axis == Axis::Rows { (self.columns, self.rows) } else { (self.rows, self.columns) }
    }

    fn index(&self, side: usize, line: usize, position: usize) -> usize {
        let (row, column) =
            if self.axis == Axis::Rows { (position, line) } else { (line, position) };
        self.offsets[side] + row * self.strides[side] + column
    }

    /// Values for a whole buffer, the gaps and a guard after it included.
    fn fill<T: Element>(&self, side: usize, operator: Operator, random: &mut Random) -> Vec<T> {
        let len = self.offsets[side] + self.rows * self.strides[side] + self.lines().0 + 40;
        (0..len).map(|_| value(operator, random)).collect()
    }

    fn cumsum<T: Element>(
        mut self,
        on: &Primitives,
        stream: &Stream,
        kind: Cumsum,
        random: &mut Random,
    ) {
        let in_place = random.below(3) == 0;
        let input = self.fill::<T>(0, Operator::Sum, random);
        let mut expected =
            if in_place { input.clone() } else { self.fill(1, Operator::Sum, random) };
        let mut output = Buffer::from_slice(on.device(), &expected).unwrap();
        let source = Buffer::from_slice(on.device(), &input).unwrap();
        let ([from, to], shape) = (self.offsets, self.shape());
        if in_place {
            (self.offsets[1], self.strides[1]) = (from, self.strides[0]);
            on.cumsum_in_place(stream, kind, shape, output.slice_mut(from..)).unwrap();
        } else {
            on.cumsum(stream, kind, shape, source.slice(from..), output.slice_mut(to..)).unwrap();
        }
        let (lines, length) = self.lines();
        for line in 0..lines {
            let mut sum = T::Accumulator::default();
            for step in 0..length {
                let (position, before) = (if kind.reverse { length - 1 - step } else { step }, sum);
                sum = sum.plus(input[self.index(0, line, position)].widen());
                let result = if kind.exclusive { before } else { sum };
                expected[self.index(1, line, position)] = T::narrow(result);
            }
        }
        self.compare(stream, &output, &expected, format!("{kind:?}, in place {in_place}"));
    }

    fn reduce<T: Element>(
        self,
        on: &Primitives,
        stream: &Stream,
        operator: Operator,
        random: &mut Random,
    ) {
        let (input, mut expected) =
            (self.fill::<T>(0, operator, random), self.fill(1, operator, random));
        let mut output = Buffer::from_slice(on.device(), &expected).unwrap();
        let source = Buffer::from_slice(on.device(), &input).unwrap();
        let ([from, to], (lines, length)) = (self.offsets, self.lines());
        on.reduce(stream, operator, self.shape(), source.slice(from..), output.slice_mut(to..))
            .unwrap();
        let nothing = match operator {
            Operator::Min => T::Accumulator::MIN_IDENTITY,
            Operator::Max => T::Accumulator::MAX_IDENTITY,
            other => T::Accumulator::from_f64(if other == Operator::Prod { 1.0 } else { 0.0 }),
        };
        for line in 0..lines {
            let values = (0..length).map(|position| input[self.index(0, line, position)].widen());
            expected[to + line] = T::narrow(values.fold(nothing, |a, b| operator.combine(a, b)));
        }
        self.compare(stream, &output, &expected, operator.to_string());
    }

    fn compare<T: Element>(
        &self,
        stream: &Stream,
        output: &Buffer<T>,
        expected: &[T],
        what: String,
    ) {
        stream.synchronize().unwrap();
        for (index, (got, expected)) in output.to_vec().unwrap().iter().zip(expected).enumerate() {
            assert!(
                got.to_word() == expected.to_word()
                    || (got.to_f64().is_nan() && expected.to_f64().is_nan()),
                "{what} of {} in {self:?}: {got:?} for {expected:?} at {index}",
                T::DATA_TYPE
            );
        }
    }
}
