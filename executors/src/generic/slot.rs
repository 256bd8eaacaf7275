//! What a slot keeps from one member to the next, to save work.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::Json;

use super::workspace::Workspace;
use crate::lease_loop::Work;

#[derive(Default)]
pub struct Slot {
    /// The last spec and environment, and the two parsed and merged.
    last_spec: Option<(Json, Option<Json>, Arc<CommandSpec>)>,
    spare: Option<Workspace>,
}

impl Slot {
    /// The member's spec, with the submitter's variables beneath its own.
    pub fn spec(&mut self, work: &Work) -> serde_json::Result<Arc<CommandSpec>> {
        if let Some((json, environment, spec)) = &self.last_spec
            && *json == work.spec
            && *environment == work.environment
        {
            return Ok(spec.clone());
        }
        let mut spec: CommandSpec = work.spec.parse()?;
        if let Some(environment) = &work.environment {
            let own = std::mem::replace(&mut spec.env, environment.parse()?);
            spec.env.extend(own);
        }
        let spec = Arc::new(spec);
        self.last_spec = Some((work.spec.clone(), work.environment.clone(), spec.clone()));
        Ok(spec)
    }

    /// The spare one if it is as good as new, or else a new one in `parent`.
    pub fn workspace(
        &mut self,
        spec: &CommandSpec,
        parent: impl FnOnce() -> io::Result<PathBuf>,
    ) -> io::Result<Workspace> {
        let spare = self.spare.take().and_then(|spare| spare.renew(spec));
        spare.map_or_else(|| Workspace::new(&parent()?), Ok)
    }

    /// Keeps a workspace that the member has not used, and removes any other.
    pub fn keep(&mut self, workspace: Workspace) {
        self.spare = Some(workspace).filter(Workspace::is_untouched);
    }
}
