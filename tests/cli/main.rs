//! Tests of the `anagrammer` program as people use it, on this machine and on real Mesos.

mod api;
mod commands;
mod conformance;
mod crawl;
mod cthulhu;
mod durability;
mod kinds;
mod limits;
mod mesos;
mod phrases;
mod pipelines;
mod production;
mod run;
mod support;
mod ui;
