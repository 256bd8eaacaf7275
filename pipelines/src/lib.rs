//! Document pipelines: a reader, annotators and consumers, configured as in Baleen.
//!
//! Each [`copy`] of a pipeline is a member of a job, and may run anywhere. What must stay on the submitter's machine
//! is in the [`hub`], inside the server: folders, consumers' output, memory queues and totals.

mod annotators;
mod calls;
pub mod config;
mod consumers;
pub mod copy;
mod document;
mod folder_reader;
pub mod hub;
mod pipeline;
mod transports;
mod types;

pub use pipeline::{Pipeline, Spec};
pub use transports::MEMORY_TIE;

/// The name of the job kind.
pub const KIND: &str = "pipeline";
