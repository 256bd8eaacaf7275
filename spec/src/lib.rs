//! What a job means. Clients, the server and executors all read a job through this crate, so they agree on it.

#![warn(missing_docs)]

pub mod access;
pub mod account;
pub mod calendar;
pub mod command;
pub mod inputs;
pub mod items;
pub mod kind;
pub mod location;
pub mod parse;
pub mod pattern;
pub mod placeholders;
pub mod service;
pub mod units;
