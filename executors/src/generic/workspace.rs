//! A slot's private folder, and what it remembers from one member to the next.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::Json;
use tempfile::TempDir;

use crate::lease_loop::Work;

pub const INPUT_FILE: &str = "input.json";

pub struct Workspace {
    root: TempDir,
    /// The last spec and environment, and the two parsed and merged.
    last_spec: Option<(Json, Option<Json>, Arc<CommandSpec>)>,
    /// The last program that was looked up, and where it was found.
    pub last_program: Option<(String, PathBuf)>,
    soiled: bool,
    folder_used: bool,
}

impl Workspace {
    pub fn new(parent: &Path) -> std::io::Result<Workspace> {
        let root = tempfile::Builder::new().prefix("slot-").tempdir_in(parent)?;
        std::fs::create_dir(root.path().join("job"))?;
        Ok(Workspace { root, last_spec: None, last_program: None, soiled: false, folder_used: false })
    }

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
        self.last_program = None;
        self.last_spec = Some((work.spec.clone(), work.environment.clone(), spec.clone()));
        Ok(spec)
    }

    /// An empty folder for the member to run in.
    pub fn fresh_folder(&mut self) -> PathBuf {
        self.folder_used = true;
        self.file("job")
    }

    pub fn path(&self) -> &Path {
        self.root.path()
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.root.path().join(name)
    }

    pub fn result_file(&self) -> PathBuf {
        self.file("result.json")
    }

    pub fn soil(&mut self) {
        self.soiled = true;
    }

    pub fn is_soiled(&self) -> bool {
        self.soiled
    }

    /// Whether the next member could not tell it from a new one.
    pub fn is_clean(&mut self) -> bool {
        let is_empty = |folder: PathBuf| folder.read_dir().is_ok_and(|mut entries| entries.next().is_none());
        !self.soiled && (!std::mem::take(&mut self.folder_used) || is_empty(self.file("job")))
    }
}
