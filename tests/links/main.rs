//! Ranks in separate processes and on separate hosts, over every link.

mod captured;
mod cards;
mod firewalls;
mod gpu;
mod hosts;
mod in_place;
mod lanes;
mod one_host;
mod quitting;
mod rdma;
mod registered;
mod relay;
mod topology;
mod unmapping;
mod workout;
