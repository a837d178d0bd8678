//! What one rank does for a case: lay out buffers, make the calls, judge the memory.

mod abi;
pub(crate) mod bench;
pub(crate) mod compressed;
pub(crate) mod contestant;
pub(crate) mod endpoint;
pub(crate) mod judge;
pub(crate) mod native;
mod norm;
mod places;
pub(crate) mod rank;
mod routed;
mod script;
pub(crate) mod step;
pub(crate) mod verdict;
mod written;

pub(crate) fn text(error: impl std::fmt::Display) -> String {
    error.to_string()
}
