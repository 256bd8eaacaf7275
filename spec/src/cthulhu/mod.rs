//! All that Anagrammer knows of cthulhu: its jobs, its command line and its properties, each translated into ours.

mod extraction;
mod flags;
mod jobs;

pub use extraction::{Cineast, Settings};
pub use flags::{command_line, is_flag, serve_flags};
pub use jobs::{job_json, job_request};
