//! The side of Anagrammer that runs jobs.
//!
//! Read it in this order:
//!
//! 1. [`lease_loop`] is a state machine that decides what each slot runs next, and when to report.
//! 2. [`Executor`] gives that machine threads and a clock.
//! 3. A [`Runner`] does one member's work: [`words`] has two short ones, and [`generic`] runs commands.
//! 4. A transport connects an executor to the scheduler: [`agent`] under Mesos, or else a [`host`], which starts the
//!    executor behind a [`pipe`]. A [`worker`] is a host on another machine.
//! 5. [`memory`] measures what members use, and stops one before its host runs out.

#![warn(missing_docs)]

pub mod agent;
pub mod eviction;
mod executor;
pub mod generic;
pub mod gpus;
pub mod host;
pub mod lease_loop;
pub mod memory;
pub mod pipe;
mod slot_limit;
mod stop;
pub mod words;
pub mod worker;

pub use executor::{Executor, Runner};
pub use stop::Stop;
