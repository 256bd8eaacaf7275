//! The side of Anagrammer that runs jobs.
//!
//! [`lease_loop`] decides, [`Executor`] gives it threads and a clock, a [`Runner`] does the work itself,
//! and [`agent`] connects all that to a Mesos agent.

pub mod agent;
mod executor;
pub mod generic;
pub mod host;
pub mod lease_loop;
pub mod pipe;
mod slot_limit;
mod stop;
pub mod words;
pub mod worker;

pub use executor::{Executor, Runner};
pub use stop::Stop;
