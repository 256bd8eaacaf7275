//! Files in and out, for commands and for every job kind.
//!
//! A [`Fetcher`] turns a location into a file on this host. An [`Artifact`] is delivered to a location.

#![warn(missing_docs)]

pub mod archive;
mod artifact;
pub mod aside;
pub mod backup;
pub mod blocks;
pub mod bundle;
mod cache;
mod fetch;
pub mod files;
pub mod fingerprints;
pub mod hashes;
mod install;
pub mod ledger;
pub mod lines;
pub mod objects;
mod parallel;
mod s3;
mod scratch;
pub mod sources;
pub mod stamp;
pub mod text_file;
pub mod tree;
pub mod values;
mod web;
pub mod written;

pub use artifact::{Artifact, check_writable};
pub use cache::{Cache, CachedFolder, lock_when_free};
pub use fetch::Fetcher;
pub use install::{WriteOptions, sync_all};
pub use parallel::map_in_parallel;
pub use s3::{AwsVariables, Listed};
pub use scratch::Scratch;
pub use web::is_not_found;

/// Says when to give up a transfer.
pub type IsStopped<'a> = &'a (dyn Fn() -> bool + Sync);
