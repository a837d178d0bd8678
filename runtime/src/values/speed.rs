//! The rate at which a network card says that it runs.

use std::fmt;

/// In megabits a second, or 0 if the card does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Speed(pub u32);

impl fmt::Display for Speed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("unknown speed"),
            megabits @ ..1000 => write!(f, "{megabits} Mb/s"),
            megabits => write!(f, "{} Gb/s", f64::from(megabits) / 1e3),
        }
    }
}
