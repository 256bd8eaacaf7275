//! Who this process is, as a job's origin records it.

use anagrammer_proto::api::Account;
use anagrammer_unix::os_text;

/// The user and the machine of this process.
pub fn current_account() -> Account {
    // The machine's id is confidential, so only a hash of it leaves.
    let id = std::fs::read("/etc/machine-id").unwrap_or_default();
    let machine = blake3::Hash::from(blake3::derive_key("anagrammer account", &id));
    Account {
        host: os_text::encode_bytes(rustix::system::uname().nodename().to_bytes()),
        machine: machine.to_hex()[..16].into(),
        uid: rustix::process::geteuid().as_raw(),
    }
}
