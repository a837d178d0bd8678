//! `wccl perf`: times calls and checks their results.

mod alongside;
mod collectives;
mod compression;
mod contender;
mod crew;
mod measure;
mod norm;
mod options;
mod parse;
mod pattern;
mod primitives;
mod program;
mod report;
mod routed;
mod statistics;
mod sweep;

use anyhow::{Context, Result};

#[derive(clap::Args)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
pub struct Arguments {
    #[command(subcommand)]
    primitive: Option<primitives::Command>,
    #[command(flatten)]
    collectives: Option<options::Options>,
}

/// Returns whether every value was right.
pub fn run(arguments: &Arguments) -> Result<bool> {
    if let Some(command) = &arguments.primitive {
        return primitives::run(command);
    }
    collectives::run(arguments.collectives.as_ref().context("name a program, such as all_reduce")?)
}
