//! A pipeline as a job's spec.

use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use anyhow::Context;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config;

/// The name of the job kind.
pub const KIND: &str = "pipeline";

/// One document pipeline. Each member of the job is a copy of it.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// What to call it.
    pub name: String,
    /// What a pipeline's file holds, as YAML text or as an object.
    #[schemars(extend("format" = "text"))]
    pub config: Value,
    /// Where its relative paths start.
    pub folder: Option<String>,
    /// Permissions that its output must not have, besides those that the server's own umask takes away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub umask: Option<u32>,
    /// End once the folders are read and the queues are drained.
    #[serde(default)]
    pub until_idle: bool,
    /// The file that `config` came from, for messages.
    pub source: Option<String>,
    /// A name for the pipelines that start together, fall idle together and share memory queues, and their copies in all.
    pub group: Option<(String, u32)>,
}

impl Spec {
    /// Makes it stand on its own: with an absolute folder, and with its includes read.
    pub fn resolve(&mut self, here: &Path) -> anyhow::Result<()> {
        let folder = here.join(os_text::path(self.folder.as_deref().unwrap_or_default()));
        self.folder = Some(os_text::encode(&folder));
        let config = self.config.as_str().map_or(Ok(self.config.clone()), config::parse);
        self.config =
            config.and_then(|config| config::with_includes(config, &folder, &folder)).with_context(|| self.label())?;
        Ok(())
    }

    /// What messages call it.
    pub(crate) fn label(&self) -> String {
        self.source.clone().unwrap_or_else(|| self.name.clone())
    }

    pub(crate) fn folder(&self) -> PathBuf {
        os_text::path(self.folder.as_deref().unwrap_or("/"))
    }
}
