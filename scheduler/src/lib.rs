//! The side of Anagrammer that decides what runs where.
//!
//! The [`core`] turns offers into leases. An [`Engine`] connects it to offer sources ([`hosts`], [`mesos`]).
//! The [`server`] gives it clients' jobs, and keeps them and their results in a [`store`].

#![warn(missing_docs)]

mod connections;
pub mod core;
mod engine;
pub mod hosts;
mod keys;
mod listeners;
pub mod mesos;
pub mod pilots;
mod restore;
pub mod schedule;
pub mod server;
pub mod store;
mod ui;
mod web;

pub use connections::Security;
pub use engine::{CLOSING_TIME, Engine, SourceChannels};
pub use keys::Keys;
pub use listeners::Listeners;
pub use restore::{Restored, restore};
