//! Tests of the `anagrammer` program as people use it, on this machine and on real Mesos.

mod conformance;
mod crawl;
mod mesos;
mod support;
