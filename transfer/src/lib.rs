//! Files in and out, for commands and for every job kind.
//!
//! A [`Fetcher`] turns a location into a file on this host. A [`Artifact`] is delivered to a location.

pub mod archive;
mod artifact;
pub mod backup;
mod cache;
mod fetch;
pub mod files;
mod install;
mod overlap;
mod scratch;
pub mod sources;
pub mod text_file;
pub mod tree;
mod web;

pub use artifact::{Artifact, Terms, check_writable, sync_all};
pub use cache::Cache;
pub use fetch::Fetcher;
pub use overlap::overlapped;
pub use scratch::Scratch;
pub use web::is_not_found;
