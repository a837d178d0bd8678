//! `wccl perf cumsum` and `wccl perf sum`: one device's primitives, timed beside a copy.

use super::{
    parse::{self, List},
    statistics::median,
};
use crate::devices::{backend, describe};
use anyhow::{Context, Result};
use std::time::Instant;
use wccl::{
    Axis, Buffer, Cumsum, DataType, Device, Element, Graph, Operator, Primitives, Shape, Stream,
};
use wccl_core::{number::Accumulator, with_element};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Time a running sum over a vector or a matrix, beside a copy
    #[command(args_override_self = true)]
    Cumsum {
        #[command(flatten)]
        options: Options,
        /// Leave each element out of its own sum
        #[arg(long)]
        exclusive: bool,
        /// Start from the last element
        #[arg(long)]
        reverse: bool,
    },
    /// Time a sum over a vector or a matrix, beside a copy
    #[command(args_override_self = true)]
    Sum(Options),
}

#[derive(clap::Args)]
pub struct Options {
    /// Elements, as LENGTH or ROWSxCOLUMNS, such as 256M or 16384x16384
    #[arg(long, value_delimiter = ',', default_value = "16M", value_parser = extent)]
    shape: Vec<Extent>,
    /// For a matrix: 0 runs down each column, and 1 along each row
    #[arg(long, value_delimiter = ',', default_value = "1")]
    #[arg(value_parser = clap::value_parser!(u8).range(0..=1))]
    axis: Vec<u8>,
    /// Types, or all
    #[arg(short = 'd', long, value_name = "TYPE,..", default_value = "float")]
    #[arg(value_parser = parse::data_types)]
    datatype: List<DataType>,
    /// Calls in one timed sample [default: 20, or fewer when large]
    #[arg(short = 'n', long, value_name = "N", value_parser = parse::positive)]
    iters: Option<usize>,
    /// Eager samples, of which the median is shown
    #[arg(long, value_name = "N", default_value = "5", value_parser = parse::positive)]
    samples: usize,
    /// Capture a sample in a graph and show the median of this many replays; 0 is eager
    #[arg(short = 'G', long, alias = "hipgraph", value_name = "N", default_value = "0")]
    cudagraph: usize,
    /// Print every measurement as one JSON document
    #[arg(long)]
    json: bool,
}

/// A vector has no rows.
#[derive(Clone, Copy)]
struct Extent {
    rows: Option<usize>,
    columns: usize,
}

fn extent(text: &str) -> Result<Extent, String> {
    let number = |part| parse::size(part).ok().filter(|&number| number > 0);
    let extent = match text.split_once(['x', 'X', '×']) {
        Some((rows, columns)) => number(rows).map(Some).zip(number(columns)),
        None => number(text).map(|length| (None, length)),
    };
    let (rows, columns) = extent.ok_or("expected LENGTH or ROWSxCOLUMNS, each at least 1")?;
    let fits = columns.checked_mul(rows.unwrap_or(1)).is_some_and(|len| len <= 1 << 44);
    fits.then_some(Extent { rows, columns }).ok_or_else(|| "that is too many elements".into())
}

struct Case {
    /// `None` for a sum.
    kind: Option<Cumsum>,
    rows: usize,
    columns: usize,
    axis: Axis,
}

struct Outcome {
    micros: f64,
    copy_micros: f64,
    wrong: usize,
}

/// Returns whether every value was right.
pub fn run(command: &Command) -> Result<bool> {
    let (name, options, kind) = match *command {
        Command::Sum(ref options) => ("sum", options, None),
        Command::Cumsum { ref options, exclusive, reverse } => {
            ("cumsum", options, Some(Cumsum::default().exclusive(exclusive).reverse(reverse)))
        }
    };
    let device = Device::open(backend()?, 0)?;
    let bench =
        Bench { options, primitives: Primitives::new(&device)?, stream: Stream::new(&device)? };
    let print = |line: String| {
        if !options.json {
            println!("{line}")
        }
    };
    print(format!("# {name} on {}", describe(&device)));
    print(
        "#            shape  axis        type     time (us)     copy (us)  time/copy  #wrong"
            .into(),
    );
    let (mut results, mut all_wrong) = (Vec::new(), 0);
    let axes_of = |rows: Option<usize>| if rows.is_some() { &options.axis[..] } else { &[1] };
    let lines = options.shape.iter().map(|extent| axes_of(extent.rows).len());
    let total = lines.sum::<usize>() * options.datatype.0.len();
    for &Extent { rows, columns } in &options.shape {
        let shape = rows.map_or(columns.to_string(), |rows| format!("{rows}x{columns}"));
        let axes = axes_of(rows);
        for (&axis, &data_type) in
            axes.iter().flat_map(|axis| options.datatype.0.iter().map(move |t| (axis, t)))
        {
            let along = if axis == 0 { Axis::Rows } else { Axis::Columns };
            let case = Case { kind, rows: rows.unwrap_or(1), columns, axis: along };
            wccl::progress::show(
                results.len(),
                total,
                format_args!("{name} of {shape} {data_type}"),
            );
            let outcome = with_element!(data_type, T => bench.measure::<T>(&case));
            wccl::progress::erase();
            let Outcome { micros, copy_micros, wrong } =
                outcome.with_context(|| format!("{name} of {shape}"))?;
            let (ratio, data_type) = (micros / copy_micros, parse::type_name(data_type));
            print(format!(
                "{shape:>18}{axis:>6}{data_type:>12}{micros:>14.2}{copy_micros:>14.2}{ratio:>11.2}{wrong:>8}"
            ));
            results.push(serde_json::json!({
                "program": name, "shape": shape, "axis": axis, "type": data_type,
                "time_us": micros, "copy_us": copy_micros, "wrong": wrong,
            }));
            all_wrong += wrong;
        }
    }
    let verdict = if all_wrong == 0 { "OK" } else { "FAILED" };
    print(format!("# Out of bounds values : {all_wrong} {verdict}"));
    if options.json {
        let device = describe(&device);
        println!(
            "{:#}",
            serde_json::json!({ "device": device, "results": results, "wrong": all_wrong })
        );
    }
    Ok(all_wrong == 0)
}

struct Bench<'a> {
    options: &'a Options,
    primitives: Primitives,
    stream: Stream,
}

impl Bench<'_> {
    fn measure<T: Element>(&self, case: &Case) -> Result<Outcome> {
        let (stream, len) = (&self.stream, case.rows * case.columns);
        let shape = Shape::matrix(case.rows, case.columns, case.axis);
        let mut input = Buffer::<T>::zeroed(stream.device(), len)?;
        let mut output = Buffer::<T>::zeroed(stream.device(), len)?;
        let mut values = random_values::<T>(len);
        input.slice_mut(..).copy_from(&values)?;
        let bytes = size_of_val(&values[..]);
        // In a graph a large copy may go to a slower engine, which would flatter us.
        let mut copy = |replays| self.time(bytes, replays, || stream.copy(&input, &mut output));
        let replays = self.options.cudagraph;
        let eager = copy(0)?;
        let copy_micros = if replays > 0 { eager.min(copy(replays)?) } else { eager };
        let micros = self.time(bytes, replays, || match case.kind {
            Some(kind) => self.primitives.cumsum(stream, kind, shape, &input, &mut output),
            None => self.primitives.reduce(stream, Operator::Sum, shape, &input, &mut output),
        })?;
        case.apply(&mut values);
        let mut wrong = 0;
        for (index, wanted) in values.chunks(CHECKED_AT_ONCE).enumerate() {
            let found = output.slice(index * CHECKED_AT_ONCE..).slice(..wanted.len()).to_vec()?;
            wrong += found.iter().zip(wanted).filter(|(a, b)| a.to_word() != b.to_word()).count();
        }
        Ok(Outcome { micros, copy_micros, wrong })
    }

    /// The median time of a call, in microseconds.
    fn time(
        &self,
        bytes: usize,
        replays: usize,
        mut call: impl FnMut() -> wccl::Result<()>,
    ) -> Result<f64> {
        let Options { iters, samples, .. } = *self.options;
        let volume: usize = if self.stream.device().is_cpu() { 64 << 20 } else { 16 << 30 };
        let calls = iters.unwrap_or((volume / bytes).clamp(1, 20));
        let mut sample = || (0..calls).try_for_each(|_| call());
        let in_graph = replays > 0 && !self.stream.device().is_cpu();
        let graph = in_graph.then(|| Graph::capture(&self.stream, &mut sample)).transpose()?;
        let mut times = Vec::new();
        // The first is the warm-up.
        for _ in 0..=if replays > 0 { replays } else { samples } {
            let start = Instant::now();
            match &graph {
                // SAFETY: the buffers that `call` borrows outlive the wait below.
                Some(graph) => unsafe { graph.replay(&self.stream) }?,
                None => sample()?,
            }
            self.stream.synchronize()?;
            times.push(start.elapsed().as_secs_f64() * 1e6 / calls as f64);
        }
        Ok(median(times.split_off(1)))
    }
}

const CHECKED_AT_ONCE: usize = 1 << 20;

/// Any integers. Floats are whole and centred on zero, so that a sum of any length stays far below
/// 2^24 and is exact in any order.
fn random_values<T: Element>(len: usize) -> Vec<T> {
    let floats = [-4.0, -3.0, -2.0, -1.0, 1.0, 2.0, 3.0, 4.0].map(T::from_f64);
    let value = |index: u64| {
        let bits = index.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let bits = (bits ^ bits >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        if T::DATA_TYPE.is_float() {
            floats[(bits >> 61) as usize]
        } else {
            T::from_word(bits ^ bits >> 32)
        }
    };
    (1..len as u64 + 1).map(value).collect()
}

impl Case {
    /// Replaces the input by the results, one element after another.
    fn apply<T: Element>(&self, values: &mut Vec<T>) {
        let (kind, down) = (self.kind.unwrap_or_default(), self.axis == Axis::Rows);
        let mut sums = vec![T::Accumulator::default(); if down { self.columns } else { self.rows }];
        // Reversing everything reverses each line.
        if kind.reverse {
            values.reverse();
        }
        let advance = |sum: &mut T::Accumulator, value: &mut T| {
            let before = std::mem::replace(sum, sum.plus(value.widen()));
            *value = T::narrow(if kind.exclusive { before } else { *sum });
        };
        for (index, row) in values.chunks_mut(self.columns).enumerate() {
            if down {
                sums.iter_mut().zip(row).for_each(|(sum, value)| advance(sum, value));
            } else {
                let mut sum = sums[index];
                row.iter_mut().for_each(|value| advance(&mut sum, value));
                sums[index] = sum;
            }
        }
        if kind.reverse {
            values.reverse();
        }
        if self.kind.is_none() {
            *values = sums.into_iter().map(T::narrow).collect();
        }
    }
}
