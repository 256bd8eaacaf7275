//! An executor that outlives its server, so that a restart costs the server's own machine no job.
//!
//! It listens on a socket in the state folder, which is named by its id, and **it lives for as long as that file is
//! there**. A server ends it by removing the file. When the connection merely closes, it finishes what it runs and waits
//! for the next server. That one's host then says hello with the executor among its own, as a worker's would.

mod child;
mod sockets;

use anagrammer_proto::lease::LeaseId;
use serde::{Deserialize, Serialize};

pub use self::child::serve;
pub use self::sockets::Sockets;

/// The executor's first line on each connection.
#[derive(Serialize, Deserialize)]
struct Greeting {
    process: i32,
    /// Those that it has not released.
    leases: Vec<LeaseId>,
}
