//! The kinds of job that are built in. Each is a [`Kind`], and one line below registers it.

#![warn(missing_docs)]

pub mod cineast;
pub mod dita;
mod job;
mod kind;
pub mod mapreduce;
mod pipeline;
pub mod sort;
pub mod video;

pub use anagrammer_spec::kind::Unavailable;
pub use job::Job;
pub use kind::{Kind, Registered, register};

/// The kinds that do their work in one process. The crate `anagrammer-workloads` has those that run other jobs.
pub const KINDS: &[Registered] = &[
    register::<video::Video>(),
    register::<dita::Dita>(),
    register::<anagrammer_pipelines::Spec>(),
    register::<sort::Sort>(),
    register::<mapreduce::Map>(),
    register::<mapreduce::Reduce>(),
    register::<cineast::Cineast>(),
];

#[expect(clippy::expect_used, reason = "every pattern is a constant that the tests compile")]
fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("it is valid")
}
