//! Document pipelines: a reader, annotators and consumers. They are configured as in Baleen, a text analysis
//! framework written in Java.
//!
//! A [`Plan`] turns a configuration into one job for each pipeline. Each member of such a job is a [`copy`] of the
//! pipeline, and may run on any host. What must stay on the submitter's machine is in the [`hub`], inside the server:
//! folders, consumers' output, memory queues and totals.

#![warn(missing_docs)]

mod annotators;
mod calls;
mod config;
mod consumers;
pub mod copy;
mod document;
mod folder_reader;
pub mod hub;
mod pipeline;
mod plan;
mod spec;
mod transports;
mod types;

pub use plan::{Plan, PlannedJob};
pub use spec::{KIND, Spec};
