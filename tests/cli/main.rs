//! Tests of the `anagrammer` program as people use it, on this machine and on real Mesos, Slurm and sshd.

#![allow(clippy::restriction, reason = "a test fails by panicking")]

mod api;
mod client;
mod commands;
mod conformance;
mod crawl;
mod cthulhu;
mod drain;
mod durability;
mod failures;
mod faults;
mod gpus;
mod job_limits;
mod kinds;
mod limits;
mod links;
mod log;
mod manual;
mod memory;
mod mesos;
mod network;
mod output;
mod parallel;
mod phrases;
mod pipelines;
mod production;
mod released_states;
mod results;
mod reuse;
mod run;
mod s3;
mod schedules;
mod setup;
mod sharing;
mod slurm;
mod ssh;
mod staleness;
mod streaming;
mod support;
mod sweeps;
mod table;
mod ui;
mod workflows;
