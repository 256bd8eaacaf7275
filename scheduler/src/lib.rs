//! The side of Anagrammer that decides what runs where.
//!
//! The [`core`] turns offers into leases. An [`Engine`] connects it to offer sources ([`local`], [`mesos`]),
//! and [`workloads`] give it jobs and read their results.

pub mod core;
mod engine;
pub mod local;
pub mod mesos;
pub mod workloads;

pub use engine::{Engine, Port};
