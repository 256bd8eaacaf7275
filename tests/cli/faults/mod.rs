//! Tests that no result is wrong, no file is lost or shown, and nothing hangs, under default settings.

mod executor;
mod files;
mod freshness;
mod placement;
mod restarts;
mod resume;
mod server;
