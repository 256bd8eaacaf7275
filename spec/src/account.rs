//! Who this process is, as a job's origin records it.

use anagrammer_proto::api::Account;
use anagrammer_unix::os_text;

use crate::units::is_digits;

/// Names the owner of the jobs that a process submits, in place of its login.
pub const OWNER_VARIABLE: &str = "ANAGRAMMER_OWNER";

/// Whose the jobs are that this process submits: [`OWNER_VARIABLE`], or else its user's login.
pub fn current_owner() -> String {
    let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(os_text::encode);
    // A static program cannot ask LDAP for a login, and in a container the user may have none.
    let owner = variable(OWNER_VARIABLE).or_else(|| whoami::username().ok()).or_else(|| variable("USER"));
    owner.unwrap_or_else(|| rustix::process::geteuid().as_raw().to_string())
}

/// Before an owner's name, this means that owner's newest job.
pub const LAST_OF: &str = "last=";

/// Between a job's name and an owner's, this means that owner's job of that name, if they have one.
pub const PREFERRED_OWNER: &str = ";owner=";

/// What a reference to a job means when this owner writes it: `last` is their own, and so is a name if it can be.
pub fn own_reference(reference: &str, owner: impl FnOnce() -> String) -> String {
    if reference.eq_ignore_ascii_case("last") {
        format!("{LAST_OF}{}", owner())
    } else if is_digits(reference) || reference.starts_with(LAST_OF) {
        reference.into()
    } else {
        format!("{reference}{PREFERRED_OWNER}{}", owner())
    }
}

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
