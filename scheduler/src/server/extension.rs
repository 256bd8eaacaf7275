//! What other crates need in order to add routes and job formats to a server, through its [`Config`](super::Config).

use anagrammer_proto::api::JobRequest;

pub use super::api::blobs::send_file;
pub use super::api::jobs::cancel;
pub use super::api::logs::output_head;
pub use super::api::submissions::submit;
pub use super::api::{Context, Reply};
pub use super::app::App;
pub use super::error::ApiError;

/// Takes the `foreign` job out of a request and fills in the other fields from it, or says why it cannot. It may block.
pub type Translate = Box<dyn Fn(&mut JobRequest) -> Result<(), String> + Send + Sync>;
