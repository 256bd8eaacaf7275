//! What every step of running a member needs.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use anagrammer_proto::command::{CommandSpec, SLOT_PLACEHOLDER};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::backup::Backup;
use anagrammer_transfer::fingerprints::Fingerprinter;
use anagrammer_transfer::{Cache, IsStopped};

use super::kept_folders::KeptFolders;
use super::server::Server;
use crate::lease_loop::Work;
use crate::memory::Meter;
use crate::{Stop, gpus};

/// The member that is being run, and the executor's services.
#[derive(Clone, Copy)]
pub struct MemberContext<'a> {
    pub work: &'a Work,
    pub spec: &'a CommandSpec,
    /// Its number among the job's running members, if the job asks for that.
    pub slot: Option<u32>,
    /// The variables that its host gives every member.
    pub shared_variables: &'a BTreeMap<String, String>,
    pub stop: &'a Stop,
    pub server: &'a Arc<Server>,
    pub cache: &'a Cache,
    pub fingerprinter: &'a Fingerprinter,
    pub kept_folders: &'a KeptFolders,
    pub meter: &'a Meter,
}

impl MemberContext<'_> {
    /// Fills the member's item into the name of an input or an output. A batch may have several such files.
    pub fn expand(self, template: &str) -> Vec<String> {
        Placeholders::of(self.spec).expand(template, &self.work.item)
    }

    /// The variables of which each member has its own value: its host's, some of the job's, and the one that names its gpus.
    pub fn own_variables(self) -> BTreeMap<String, String> {
        let value = |template: &str| match self.slot {
            Some(slot) if template == SLOT_PLACEHOLDER => slot.to_string(),
            _ => self.expand(template).join(" "),
        };
        let of_job = self.spec.member_env.iter().map(|(name, template)| (name.clone(), value(template)));
        self.shared_variables.clone().into_iter().chain(of_job).chain(self.gpus_variable()).collect()
    }

    /// The variable that names its gpus, if it has asked for any.
    pub fn gpus_variable(self) -> Option<(String, String)> {
        (!self.work.gpus.is_empty()).then(|| (gpus::VARIABLE.into(), self.work.gpus.join(",")))
    }

    /// A hash that stands for the job on this host, whichever server it is from. A `retry` changes it.
    pub fn occasion(self) -> String {
        let submitted = self.spec.submitted.unwrap_or_default();
        blake3::hash(format!("job {} {}", self.work.member.job, submitted.0).as_bytes()).to_string()
    }

    /// The path of one of the server's routes for this member's job.
    pub fn route(self, rest: &str) -> String {
        format!("/executor/jobs/{}/{rest}", self.work.member.job)
    }

    /// Sends a file to one of those routes.
    pub fn upload(self, route: &str, file: &Path) -> anyhow::Result<()> {
        self.server.request(self.stop, |rest| rest.upload(&self.route(route), file)).map(drop)
    }

    /// Runs a transfer to or from a URI. It is given a function that tells it when to give up: when the member is
    /// stopped, or once it has taken as long as the member's timeout.
    pub fn with_timeout<T>(self, transfer: impl FnOnce(IsStopped) -> anyhow::Result<T>) -> anyhow::Result<T> {
        let began = Instant::now();
        let passed_limit = || self.spec.timeout.filter(|limit| began.elapsed() >= *limit);
        transfer(&|| self.stop.is_asked() || passed_limit().is_some()).map_err(|error| match passed_limit() {
            Some(limit) => error.context(format!("timed out after {limit:?}")),
            None => error,
        })
    }

    /// Tells the user that one of their files was in the member's way.
    pub fn log_backup(self, backup: &Backup) {
        let member = self.work.member;
        tracing::warn!(job = member.job.0, member = member.index, backup = ?backup.path(), "file kept as a backup");
    }
}
