//! Hardware that we lack, on the rigs: AMD GPUs under AMD's own runtime, and unlike ranks together.

mod amd;
mod coarse;
mod counts;
mod finding;
mod instructions;
mod machine_code;
mod mixed;
mod planted;
mod residency;
mod routing_tour;
mod tour;
mod workload;
