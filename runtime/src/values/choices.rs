//! The settings that are one of a few words.

use std::{fmt, str::FromStr};

use super::text;
use crate::{Error, Result};

macro_rules! choice {
    ($(#[$meta:meta])* $name:ident $setting:literal {
        $($(#[$doc:meta])* $variant:ident $word:literal $(| $alias:literal)*,)*
    }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            /// Every value.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word for this value in settings and messages.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub(crate) fn parse(value: &str) -> text::Parsed<Self> {
                match text::word(value).as_str() {
                    $($word $(| $alias)* => Ok(Self::$variant),)*
                    _ => Err(format!("one of {}", [$($word),*].join(", "))),
                }
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(value: &str) -> Result<Self> {
                Self::parse(value).map_err(|expected| text::refusal($setting, value, &expected))
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

choice! {
    /// What runs a rank's calls.
    Backend "backend" {
        /// An AMD GPU.
        Hip "hip" | "rocm",
        /// An NVIDIA GPU.
        Cuda "cuda",
        /// The calling thread, on host memory.
        Cpu "cpu",
    }
}

choice! {
    /// How data gets from one rank to another.
    Transport "transport" {
        /// The peer's GPU memory.
        P2p "p2p",
        /// Shared host memory.
        Shm "shm",
        /// Sockets.
        Tcp "tcp",
        /// RoCE or InfiniBand.
        Rdma "rdma",
    }
}

choice! {
    /// How a reduction is spread over the ranks.
    Algorithm "algorithm" {
        /// Every rank folds everything.
        OneShot "oneshot",
        /// Every rank folds its share and hands it out.
        TwoShot "twoshot",
        /// Shares travel around a ring, and are rounded at each hop.
        Ring "ring",
    }
}

choice! {
    /// How long sums of floats cross slow links. All but `Off` lose precision.
    Compression "compress" {
        /// As they are.
        Off "off" | "none" | "0" | "false" | "no",
        /// As 8 bits each, with a scale for every 32.
        Int8 "int8",
        /// As 4 bits each, likewise.
        Int4 "int4",
    }
}

choice! {
    /// Which threads own a channel.
    Channel "channel" {
        /// One wavefront.
        Warp "warp" | "wave",
        /// A whole block.
        Block "block",
    }
}

choice! {
    /// How much is logged. Each level includes the ones before it.
    LogLevel "log" {
        /// The first error of each communicator.
        Error "error",
        /// Late ranks and slow fallbacks. The default.
        Warn "warn" | "warning",
        /// The version, and what each communicator chose.
        Info "info",
        /// The steps of joining.
        Debug "debug",
        /// The steps of the kernels.
        Trace "trace",
    }
}
