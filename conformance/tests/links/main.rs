//! Ranks in separate processes and on separate hosts, over every link.

mod gpu;
mod hosts;
mod one_host;
mod rdma;
mod registered;
mod relay;
mod workout;
