//! What the server shows, and what it costs to ask.

mod access;
mod connections;
mod listings;
mod logs;
mod printing;
mod pruning;
