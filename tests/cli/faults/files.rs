//! The files that travel with a job, and the calls that it makes to others' servers.

mod delivered;
mod hooks;
mod returned;
mod steps;
mod stored;
mod web;

use std::os::unix::fs::PermissionsExt;

use crate::support::Folder;

fn mode(folder: &Folder, name: &str) -> u32 {
    folder.path(name).metadata().unwrap().permissions().mode() & 0o777
}
