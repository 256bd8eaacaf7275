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
    /// Where to note what the job writes into the folder, if it is a step of a workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub record: Option<StepRecord>,
    /// Where each included path is, by its name in the job's folder.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub includes: BTreeMap<String, String>,
}

/// A step's part in the record of what workflows have written into its folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StepRecord {
    /// The record's file.
    pub file: String,
    /// What it calls the workflow.
    pub workflow: String,
    /// What it calls the step.
    pub step: u64,
    /// Those entries of the step's `out` that another step has too.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shared_outputs: Vec<String>,
    /// Its outputs that a user has changed, and that have not been moved aside yet.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub edited: Vec<String>,
    /// Files of an earlier run may lie among its inputs, if the steps before it no longer make them.
    pub clears_inputs: bool,
    /// Files that it made in an earlier run are still there, and it may not make them again.
    pub clears_outputs: bool,
}
