//! One file for each command.

pub mod crawl;
pub mod executor;
