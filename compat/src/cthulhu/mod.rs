//! cthulhu is the job scheduler of vitrivr, a video search system. A coordinator takes shell scripts and feature
//! extraction jobs over HTTP, and hands them to workers. Extraction is done by vitrivr's program cineast.

mod arguments;
mod extraction;
mod flags;
mod jobs;
mod routes;

pub use arguments::{is_properties, properties, translate_arguments};
pub use extraction::{Cineast, Settings};
pub use jobs::translate_job;
pub use routes::routes;
