//! Compares a member's inputs and outputs in S3 with the versions that an earlier result has recorded.

use std::collections::BTreeMap;

use anagrammer_proto::command::{CommandResult, CommandSpec};
use anagrammer_proto::job::JobId;
use anagrammer_transfer::objects::{MISSING, Objects, SharedVersions, Versions};

use super::judge::Reason;
use crate::store::{Error, Reader};

/// The check for one resumed job. It asks with the job's credentials, or else with the server's own.
pub struct ObjectCheck {
    /// With its submitter's variables.
    spec: CommandSpec,
    /// Why the store could not be asked. Each further try might take seconds.
    failure: Option<String>,
}

impl ObjectCheck {
    pub fn new(reader: &Reader, job: JobId, mut spec: CommandSpec) -> Result<ObjectCheck, Error> {
        let environment = reader.environment(job)?.and_then(|environment| environment.variables.parse().ok());
        let mut variables: BTreeMap<String, String> = environment.unwrap_or_default();
        variables.append(&mut spec.env);
        Ok(ObjectCheck { spec: CommandSpec { env: variables, ..spec }, failure: None })
    }

    /// What speaks against reusing the result for the member with this item, if anything does.
    pub fn objection(&mut self, shared: &SharedVersions, result: &CommandResult, item: &str) -> Option<Reason> {
        let objects = Objects { spec: &self.spec, item, is_stopped: &|| false };
        let compare = || {
            let inputs = objects.inputs(shared)?;
            if let Some((uri, _)) = inputs.into_iter().find(|(uri, version)| result.given.get(uri) != Some(version)) {
                return Ok(Some(Reason::InputChanged(uri)));
            }
            let outputs = if result.delivered.is_empty() { Versions::new() } else { objects.outputs()? };
            let changed = result.delivered.iter().find(|(uri, version)| outputs.get(*uri) != Some(version));
            anyhow::Ok(changed.map(|(uri, _)| match outputs.get(uri).map(String::as_str) {
                Some(MISSING) => Reason::OutputMissing(uri.clone()),
                _ => Reason::OutputEdited(uri.clone()),
            }))
        };
        if self.failure.is_none() {
            match compare() {
                Ok(objection) => return objection,
                Err(error) => {
                    tracing::warn!(cause = format!("{error:#}"), "members run, as the server cannot ask S3");
                    self.failure = Some(format!("the server {error:#}"));
                }
            }
        }
        self.failure.clone().map(Reason::InputsUnknown)
    }
}
