//! The flags of `wccl perf`, and the cases they stand for.

use super::{
    parse::{self, BlockRange, List, Root, Variables, Variant},
    program::{Program, Series},
};
use anyhow::{Result, bail, ensure};
use std::path::PathBuf;
use wccl::{DataType, Operator};
use wccl_core::{descriptor::MAX_ROUTED_RANKS, routing::Layout, signature::HOT_TYPES};

const MOST_SIZES: usize = 100_000;
/// What NCCL is tried with between made-up hosts. Its default has no threads for its sockets.
const FOR_SOCKETS: [&str; 4] = [
    "default",
    "NCCL_PROTO=Simple",
    "NCCL_SOCKET_NTHREADS=2,NCCL_NSOCKS_PERTHREAD=2",
    "NCCL_SOCKET_NTHREADS=4,NCCL_NSOCKS_PERTHREAD=4",
];

#[derive(clap::Args)]
pub struct Options {
    /// all_reduce, all_gather, broadcast, reduce_scatter, reduce, alltoall, scatter, gather,
    /// sendrecv, alltoallv, hypercube, all_reduce_bias, all_reduce_norm, dispatch or combine; several
    /// with commas; or all, which is all but the last three
    #[arg(value_name = "NAME", value_parser = parse::programs)]
    pub programs: List<Program>,

    /// Smallest size [default: 8]
    #[arg(short = 'b', long, value_name = "SIZE", value_parser = parse::size)]
    minbytes: Option<usize>,
    /// Largest size [default: 128M]
    #[arg(short = 'e', long, value_name = "SIZE", value_parser = parse::size)]
    maxbytes: Option<usize>,
    /// Factor between sizes [default: 2]
    #[arg(short = 'f', long, value_name = "N", value_parser = parse::positive)]
    stepfactor: Option<usize>,
    /// Step between sizes, when there is no factor
    #[arg(short = 'i', long, value_name = "SIZE", value_parser = parse::size)]
    stepbytes: Option<usize>,
    /// Exactly these sizes
    #[arg(long, value_delimiter = ',', value_parser = parse::size)]
    #[arg(conflicts_with_all = ["minbytes", "maxbytes", "stepfactor", "stepbytes"])]
    sizes: Vec<usize>,

    /// Elements in a row of all_reduce_norm, dispatch and combine
    #[arg(long, value_name = "N", default_value = "4096", value_parser = parse::width)]
    width: usize,
    /// Experts of all ranks together, in dispatch and combine
    #[arg(long, value_name = "N", default_value = "256", value_parser = parse::positive)]
    experts: usize,
    /// Those that each token takes
    #[arg(long, value_name = "N", default_value = "8", value_parser = parse::positive)]
    top_k: usize,

    /// Calls in one timed sample [default: 20, or 100 in a graph; fewer when large]
    #[arg(short = 'n', long, value_name = "N", value_parser = parse::positive)]
    iters: Option<usize>,
    /// Calls before timing [default: 5, or a sample's if that is fewer]
    #[arg(short = 'w', long = "warmup_iters", value_name = "N")]
    warmup_iters: Option<usize>,
    /// Eager samples, of which the median is shown
    #[arg(long, value_name = "N", default_value = "5", value_parser = parse::positive)]
    pub samples: usize,
    /// Capture a sample in a graph and show the median of this many replays; 0 is eager
    #[arg(short = 'G', long, alias = "hipgraph", value_name = "N,..", default_value = "0")]
    #[arg(value_delimiter = ',')]
    cudagraph: Vec<usize>,
    /// Rest this long before each sample, to time the first calls after idling
    #[arg(long, value_name = "MS", default_value = "0")]
    pub idle: u64,
    /// Checks of each size, each on new data
    #[arg(short = 'c', long, value_name = "N", default_value = "1")]
    pub check: u64,

    /// Types, or all
    #[arg(short = 'd', long, value_name = "TYPE,..", default_value = "float")]
    #[arg(value_parser = parse::data_types)]
    datatype: List<DataType>,
    /// sum, prod, max, min, avg, mulsum, or all
    #[arg(short = 'o', long, value_name = "OP,..", default_value = "sum")]
    #[arg(value_parser = parse::operators)]
    op: List<Operator>,
    /// The root rank, or all
    #[arg(short = 'r', long, default_value = "0", value_parser = parse::root)]
    #[arg(allow_negative_numbers = true)]
    root: Root,
    /// 0 for ordinary buffers, 1 or 2 for registered ones (symmetric windows in NCCL)
    #[arg(short = 'R', long = "local_register", value_name = "N,..", default_value = "0")]
    #[arg(value_delimiter = ',', value_parser = clap::value_parser!(u8).range(0..=2))]
    local_register: Vec<u8>,

    /// Ranks, as threads spread over the GPUs [default: one for each GPU, at least 2]. Under
    /// mpirun, srun or torchrun each process is one rank
    #[arg(long, short = 'g', alias = "ngpus", value_name = "N,..", value_delimiter = ',')]
    #[arg(value_parser = parse::positive)]
    pub ranks: Vec<usize>,
    /// Treat the threads as this many hosts of consecutive ranks, with TCP on loopback between them
    #[arg(long, value_name = "N", default_value = "1", value_parser = parse::positive)]
    pub hosts: usize,
    /// Run with these settings, such as blocks=8,channel=warp. Repeat it to compare them
    #[arg(long = "set", value_name = "NAME=VALUE,..", default_value = "default")]
    #[arg(value_parser = parse::variant)]
    pub variants: Vec<Variant>,
    /// Run the same calls through NCCL or RCCL too, and show its time divided by ours
    #[arg(long, value_name = "PATH")]
    pub against: Option<PathBuf>,
    /// Limits to try for its blocks, as MAX or MIN-MAX; its best time counts at each size. Those
    /// too large for ranks that share a GPU are skipped
    #[arg(long, value_name = "N,..", value_delimiter = ',', requires = "against")]
    #[arg(value_parser = parse::block_range)]
    pub against_blocks: Vec<BlockRange>,
    /// Run it with these variables. Repeat it to try several; its best time counts at each size
    /// [default with --hosts: four settings of its sockets]
    #[arg(long, value_name = "NAME=VALUE,..", requires = "against", value_parser = parse::variables)]
    against_env: Vec<Variables>,
    /// Also time each rank copying as many bytes
    #[arg(long)]
    pub copy: bool,
    /// Run a matrix product on the GPU meanwhile, and show how much it slows
    #[arg(long)]
    pub alongside: bool,

    /// Skip the in-place runs
    #[arg(long)]
    pub out_of_place: bool,
    /// One line for each series, with a column for each size. Out of place only
    #[arg(long, conflicts_with = "json")]
    pub compact: bool,
    /// Print every measurement as one JSON document
    #[arg(long)]
    pub json: bool,
}

impl Options {
    pub fn sizes(&self) -> Result<Vec<usize>> {
        if !self.sizes.is_empty() {
            return Ok(self.sizes.clone());
        }
        let largest = self.maxbytes.unwrap_or(self.minbytes.unwrap_or(0).max(128 << 20));
        let smallest = self.minbytes.unwrap_or(largest.min(8));
        ensure!(smallest <= largest, "-b {smallest} is larger than -e {largest}");
        let (factor, step) = match (self.stepfactor, self.stepbytes) {
            (Some(factor @ 2..), _) => (factor, 0),
            (None, None) => (2, 0),
            (_, Some(0)) => bail!("-i 0 would never reach -e: give a step of at least 1"),
            (_, step) => (1, step.unwrap_or(1 << 20)),
        };
        let next = |&size: &usize| Some((size.checked_mul(factor)? + step).max(1));
        let sizes = std::iter::successors(Some(smallest), next).take_while(|&size| size <= largest);
        let sizes: Vec<_> = sizes.take(MOST_SIZES + 1).collect();
        ensure!(sizes.len() <= MOST_SIZES, "-i {step} gives more than {MOST_SIZES} sizes");
        Ok(sizes)
    }

    /// Refuses what cannot run with this many ranks.
    pub fn check_ranks(&self, ranks: usize) -> Result<()> {
        if let Root::Rank(root) = self.root {
            ensure!(root < ranks, "root {root} is not one of the {ranks} ranks");
        }
        ensure!(self.hosts <= ranks, "--hosts {} is more than the {ranks} ranks", self.hosts);
        let runs = self.programs.0.iter().any(|program| program.runs_with(ranks));
        ensure!(runs, "hypercube needs a power of two ranks, not {ranks}");
        let is_empty = self.series(ranks, false).is_empty();
        ensure!(!is_empty, "all_reduce_norm and combine are sums of f16, bf16 or f32");
        if self.programs.0.iter().any(|program| program.routes()) {
            let Self { experts, top_k, .. } = *self;
            ensure!(
                ranks <= MAX_ROUTED_RANKS,
                "dispatch and combine take up to {MAX_ROUTED_RANKS} ranks"
            );
            ensure!(
                experts.is_multiple_of(ranks),
                "{ranks} ranks cannot share --experts {experts} equally"
            );
            let most = experts.min(Layout::MAX_TOP_K as usize);
            ensure!(top_k <= most, "--top-k {top_k} is more than {most}");
        }
        Ok(())
    }

    /// For each run of the other library. `None` takes it as it was loaded.
    pub fn peer_variables(&self) -> Vec<Option<Variables>> {
        match &self.against_env[..] {
            [] if self.hosts > 1 => FOR_SOCKETS.map(|text| parse::variables(text).ok()).into(),
            [] => vec![None],
            given => given.iter().cloned().map(Some).collect(),
        }
    }

    /// Whether buffers are registered: each value once.
    pub fn registrations(&self) -> impl Iterator<Item = bool> {
        [false, true].into_iter().filter(|&on| self.local_register.iter().any(|&r| (r > 0) == on))
    }

    pub fn placements(&self) -> &'static [bool] {
        if self.out_of_place || self.compact { &[false] } else { &[false, true] }
    }

    pub fn series(&self, ranks: usize, registered: bool) -> Vec<Series> {
        let mut all = Vec::new();
        for &program in self.programs.0.iter().filter(|program| program.runs_with(ranks)) {
            let operators = match program.reduces() {
                true => self.op.0.iter().copied().map(Some).collect(),
                false => vec![None],
            };
            let roots = match self.root {
                _ if !program.has_root() => vec![None],
                Root::Rank(root) => vec![Some(root)],
                Root::Each => (0..ranks).map(Some).collect(),
            };
            for &replays in &self.cudagraph {
                for &data_type in &self.datatype.0 {
                    all.extend(operators.iter().flat_map(|&operator| {
                        roots.iter().map(move |&root| Series {
                            program,
                            ranks,
                            data_type,
                            operator,
                            root,
                            replays,
                            registered,
                            width: program.has_rows().then_some(self.width),
                            experts: program.routes().then_some([self.experts, self.top_k]),
                        })
                    }));
                }
            }
        }
        all.retain(|it| {
            it.width.is_none()
                || it.program == Program::Dispatch
                || it.operator == Some(Operator::Sum) && HOT_TYPES.contains(&it.data_type)
        });
        all
    }

    /// Calls in a sample: enough to hide the cost of starting and waiting for it.
    pub fn calls(&self, series: &Series, bytes: usize) -> usize {
        let (volume, most) = if series.replays > 0 { (512 << 20, 100) } else { (64 << 20, 20) };
        self.iters.unwrap_or((volume / bytes.max(1)).clamp(2, most))
    }

    pub fn warm_up_calls(&self, calls: usize) -> usize {
        self.warmup_iters.unwrap_or(calls.min(5))
    }
}
