//! Measures what members use, and keeps them from running their host out of memory. It needs no root and no cgroups.
//!
//! | Part | Does |
//! |---|---|
//! | `guard` | Decides whom to stop, and what to tell the scheduler. It has no I/O, and is part of the lease loop. |
//! | `meter` | Lists the members that have lived long enough to be measured, and kills one when it is told to |
//! | `sampler` | Measures them on a thread of its own, more often as room gets short |
//! | `trees`, `footprint` | Find a member's processes, and add up their memory |
//! | `peak` | Joins the samples with what the kernel says at the member's end |

mod footprint;
mod guard;
mod meter;
mod peak;
mod sampler;
mod trees;

pub use anagrammer_unix::usage::MachineMemory;

pub use self::guard::{Decision, Eviction, Reading, Surroundings};
pub(crate) use self::guard::{Guard, Weight};
pub use self::meter::Meter;
pub(crate) use self::meter::{Gauge, Kill, Measured};
pub(crate) use self::sampler::sample_for_ever;
