//! The side of Anagrammer that runs jobs.
//!
//! [`lease_loop`] decides, [`Executor`] gives it threads and a clock, a [`Runner`] does the work itself,
//! and [`agent`] connects all that to a Mesos agent.

pub mod agent;
mod executor;
pub mod lease_loop;
pub mod words;

pub use executor::{Executor, Runner};
