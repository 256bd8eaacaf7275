//! What crosses a wire. The scheduler and the executors know this crate, and not each other.

pub mod api;
pub mod command;
pub mod cthulhu;
pub mod files;
pub mod host;
pub mod http;
pub mod job;
pub mod kind;
pub mod lease;
pub mod location;
pub mod mesos;
pub mod placeholders;
pub mod recordio;
pub mod resources;
pub mod rest;
pub mod stream;
pub mod task;
pub mod time;
pub mod units;
pub mod words;
