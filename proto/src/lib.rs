//! What crosses a wire. The scheduler and the executors know this crate, and not each other.

#![warn(missing_docs)]

pub mod api;
pub mod call;
pub mod command;
pub mod files;
pub mod frame;
pub mod halt;
pub mod host;
pub mod job;
pub mod lease;
pub mod memory;
pub mod mesos;
pub mod pool;
pub mod recordio;
pub mod resources;
pub mod row;
pub mod stream;
pub mod task;
pub mod time;
pub mod words;
pub mod workload;
