//! Calls whose right result any rank can work out, and a bench to run them on.

use wccl::{Buffer, Call, Communicator, DataType, Group, Operation, Operator, Result, Stream};

/// What the output holds until a call writes to it.
const BLANK: u32 = 0x5a5a_5a5a;
/// Elements that must stay blank after each output.
const GUARD: usize = 16;

fn value(rank: usize, index: usize) -> u32 {
    (index as u32).wrapping_mul(0x9e37_79b1).wrapping_add((rank as u32).wrapping_mul(0x85eb_ca6b))
        >> 1
}

#[derive(Clone, Copy, Debug)]
pub struct Exercise {
    pub operation: Operation,
    pub data_type: DataType,
    pub operator: Operator,
    pub count: usize,
    /// The root or the peer.
    pub other: usize,
    /// Where in the bench's input it reads, so that stale data is wrong data.
    pub offset: usize,
}

/// What a call left in its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    /// The call has none on this rank.
    None,
    Right,
    Ones,
    Blank,
    Wrong,
}

impl Exercise {
    pub fn new(operation: Operation, count: usize, other: usize) -> Self {
        Self {
            operation,
            data_type: DataType::U32,
            operator: Operator::Sum,
            count,
            other,
            offset: 0,
        }
    }

    pub fn output_length(&self, rank: usize, size: usize) -> usize {
        match self.operation {
            Operation::Send | Operation::Barrier => 0,
            Operation::Reduce | Operation::Gather if rank != self.other => 0,
            Operation::AllGather | Operation::AllToAll | Operation::Gather => self.count * size,
            _ => self.count,
        }
    }

    /// For sums. A receive is from a send with the same offset.
    fn expected(&self, rank: usize, size: usize, at: usize) -> u32 {
        let input = |rank, index| value(rank, self.offset + index);
        let sum =
            |ranks, index| (0..ranks).map(|rank| input(rank, index)).fold(0, u32::wrapping_add);
        let ours = rank * self.count;
        match self.operation {
            Operation::AllReduce | Operation::Reduce => sum(size, at),
            Operation::ReduceScatter => sum(size, ours + at),
            Operation::Scan => sum(rank + 1, at),
            Operation::Broadcast | Operation::Recv => input(self.other, at),
            Operation::Scatter => input(self.other, ours + at),
            Operation::AllGather | Operation::Gather => input(at / self.count, at % self.count),
            Operation::AllToAll => input(at / self.count, ours + at % self.count),
            operation => panic!("{operation} has no exercise"),
        }
    }
}

/// One rank's buffers. Outputs lie one after another until they are inspected.
pub struct Bench {
    pub communicator: Communicator,
    pub stream: Stream,
    input: Buffer<u32>,
    output: Buffer<u32>,
    blank: Vec<u32>,
    /// Each with the start of its output.
    pending: Vec<(Exercise, usize)>,
    used: usize,
}

impl Bench {
    pub fn new(communicator: Communicator, elements: usize) -> Self {
        let (device, blank) = (communicator.device(), vec![BLANK; elements]);
        let values: Vec<u32> =
            (0..elements).map(|index| value(communicator.rank(), index)).collect();
        Self {
            stream: Stream::new(device).unwrap(),
            input: Buffer::from_slice(device, &values).unwrap(),
            output: Buffer::from_slice(device, &blank).unwrap(),
            communicator,
            blank,
            pending: Vec::new(),
            used: 0,
        }
    }

    /// Reserves an output. The call stays valid for as long as the bench.
    pub fn prepare(&mut self, exercise: Exercise) -> Call<'static> {
        let (rank, size) = (self.communicator.rank(), self.communicator.size());
        let (start, length) = (self.used, exercise.output_length(rank, size));
        self.pending.push((exercise, start));
        self.used += length + GUARD;
        let input = self.input.slice(exercise.offset..exercise.offset + exercise.count * size);
        let output = self.output.slice_mut(start..self.used).as_mut_ptr();
        let call = Call::new(exercise.operation, exercise.data_type, exercise.count);
        call.operator(exercise.operator)
            .root(exercise.other)
            .input(input.as_ptr().cast())
            .output(output.cast())
    }

    /// Makes prepared calls, as a group if there are several.
    pub fn make(&self, calls: &[Call<'static>]) -> Result<()> {
        let (communicator, stream) = (&self.communicator, &self.stream);
        // SAFETY: `prepare` checked the ranges, and the bench waits for its stream when dropped.
        unsafe {
            if let [call] = calls {
                return communicator.on(stream).call(call);
            }
            let mut group = Group::new();
            calls.iter().try_for_each(|call| group.add(communicator, stream, call))?;
            group.run()
        }
    }

    /// Waits for the stream, judges each output, and blanks them again.
    pub fn inspect(&mut self) -> Vec<(Exercise, Output)> {
        self.stream.synchronize().unwrap();
        let (rank, size) = (self.communicator.rank(), self.communicator.size());
        let used = std::mem::take(&mut self.used);
        let written = self.output.slice(..used).to_vec().unwrap();
        self.output.slice_mut(..used).copy_from(&self.blank[..used]).unwrap();
        let judge = |(exercise, start): (Exercise, usize)| {
            let (output, rest) = written[start..].split_at(exercise.output_length(rank, size));
            assert_eq!(rest[..GUARD], [BLANK; GUARD], "{exercise:?} wrote past its output");
            let all =
                |right: &dyn Fn(usize) -> u32| (0..).zip(output).all(|(at, &got)| got == right(at));
            let verdict = match () {
                () if output.is_empty() => Output::None,
                () if all(&|at| exercise.expected(rank, size, at)) => Output::Right,
                () if all(&|_| u32::MAX) => Output::Ones,
                () if all(&|_| BLANK) => Output::Blank,
                () => Output::Wrong,
            };
            (exercise, verdict)
        };
        self.pending.drain(..).map(judge).collect()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.communicator.abort();
        }
        let _ = self.stream.synchronize();
    }
}
