//! The two kinds of job that make up a map/reduce, with shell commands as in Hadoop Streaming.
//!
//! A mapper's lines are sorted into one run for each reducer, and a reducer reads the merge of its runs.

mod input;
mod map;
mod reduce;
mod runs;
mod shell;
mod sorter;

pub use input::{Piece, split};
pub use map::{Map, Mapped, run_name};
pub use reduce::{LostRun, Reduce, part_name};

/// The memory that a mapper or a reducer asks for by default.
pub const MEBIBYTES: f64 = 256.0;
/// A list of so many is still small enough to travel with a mapper's result.
pub const MAX_REDUCERS: u32 = 1000;
