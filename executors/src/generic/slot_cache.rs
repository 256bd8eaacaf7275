//! What a slot keeps from one member to the next, to save work.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::Json;

use super::workspace::Workspace;
use crate::lease_loop::Work;

/// The last member's parsed spec, and its workspace if it left that unused.
#[derive(Default)]
pub struct SlotCache {
    last: Option<ParsedSpec>,
    pub spare: Option<Workspace>,
    /// The thread that removes the last member's workspace.
    removal: Option<JoinHandle<()>>,
}

struct ParsedSpec {
    json: Json,
    environment: Option<Json>,
    parsed: Arc<CommandSpec>,
}

impl SlotCache {
    /// Starts to remove the workspace. With many files that can take seconds, for which no result should wait.
    pub fn discard(&mut self, workspace: Workspace) {
        // If no thread can be had, it is dropped here.
        self.removal = thread::Builder::new().spawn(move || drop(workspace)).ok();
    }

    /// Waits until the last member's files take no more room.
    pub fn await_removal(&mut self) {
        if let Some(removal) = self.removal.take() {
            _ = removal.join();
        }
    }

    /// The member's spec, with the submitter's variables beneath its own, and the image's beneath those.
    pub fn spec(&mut self, work: &Work, of_image: &BTreeMap<String, String>) -> serde_json::Result<Arc<CommandSpec>> {
        if let Some(last) = &self.last
            && last.json == work.spec
            && last.environment == work.environment
        {
            return Ok(last.parsed.clone());
        }
        let mut spec: CommandSpec = work.spec.parse()?;
        let own = std::mem::replace(&mut spec.env, of_image.clone());
        if let Some(environment) = &work.environment {
            spec.env.append(&mut environment.parse()?);
        }
        spec.env.extend(own);
        let parsed = Arc::new(spec);
        self.last =
            Some(ParsedSpec { json: work.spec.clone(), environment: work.environment.clone(), parsed: parsed.clone() });
        Ok(parsed)
    }
}
