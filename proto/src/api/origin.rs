//! Who submitted a job, and from where.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// One user on one machine. Processes with the same account see the same files.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Account {
    /// The machine's name.
    pub host: String,
    /// Tells apart machines that have the same name.
    pub machine: String,
    /// The user's id.
    pub uid: u32,
}

impl Account {
    /// Whether both accounts are on one machine.
    pub fn is_on_machine_of(&self, other: &Account) -> bool {
        self.host == other.host && self.machine == other.machine
    }
}

/// Where a job came from. With this its files can be read again, when it is retried or has waited for others.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Origin {
    /// The submitter's user and machine.
    pub account: Account,
    /// The folder from which the job's relative paths start.
    pub folder: String,
    /// The submitter's umask.
    pub umask: Option<u32>,
    /// The file from which `script` was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub script: Option<String>,
    /// The file from which `input` was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub input: Option<String>,
    /// The file that lists what the job's workflow has written into the folder.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<String>,
    /// Where each included path is, by its name in the job's folder.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub includes: BTreeMap<String, String>,
}
