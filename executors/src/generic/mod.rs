//! The generic executor's runner: one command, with its files and its output.

mod cache;
mod capture;
mod command;
mod folder;
mod process;
mod server;
mod workspace;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_proto::command::{Channel, CommandResult, MAX_VALUE_BYTES};
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::lease::Contact;
use anagrammer_proto::placeholders::has_placeholder;
use anagrammer_proto::time::Time;
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tempfile::TempDir;

use self::cache::Cache;
use self::capture::Capture;
use self::folder::Folder;
use self::process::Ending;
use self::server::Server;
use self::workspace::Workspace;
use crate::lease_loop::Work;
use crate::{Runner, Stop};

pub struct Generic {
    server: Arc<Server>,
    cache: Cache,
    /// Kept between members, which saves each of them making and removing folders.
    workspaces: Mutex<Vec<Workspace>>,
    scratch: TempDir,
}

/// Why a member did not get as far as running, on this host.
struct Unstartable(String);

impl Generic {
    /// Members' folders go under `work_folder`. A user's executors on one host share the cache under `cache_folder`.
    pub fn new(work_folder: PathBuf, cache_folder: PathBuf) -> anyhow::Result<Generic> {
        let scratch = tempfile::Builder::new().prefix("anagrammer-").tempdir_in(&work_folder);
        let scratch = scratch.with_context(|| format!("cannot make a folder in {}", work_folder.display()))?;
        Ok(Generic { server: Arc::default(), cache: Cache::new(cache_folder), workspaces: Mutex::default(), scratch })
    }

    /// Removes the members' folders. Slot threads may outlive the last job, so dropping would be too late.
    pub fn clean_up(&self) {
        _ = std::fs::remove_dir_all(&self.scratch);
    }

    fn attempt(
        &self,
        work: &Work,
        stop: &Stop,
        workspace: &mut Workspace,
        result: &mut CommandResult,
    ) -> anyhow::Result<Result<Ending, Unstartable>> {
        let spec = workspace.spec(&work.spec)?;
        let folder = Folder::stage(work, &spec, workspace, &self.server, &self.cache, stop)?;
        let child = match command::start(work, &spec, folder.path(), workspace) {
            Ok(child) => child,
            // With the item in the program's name, the fault is this member's and not the host's.
            Err(error) if spec.has_items && spec.script.is_none() && has_placeholder(&spec.arguments[0]) => {
                return Err(error);
            }
            Err(error) => return Ok(Err(Unstartable(format!("{error:#}")))),
        };
        let started = result.started;
        let capture =
            |channel, limit| Capture::new(&self.server, work.member, started, channel, limit, self.scratch.path());
        let mut captures = [Channel::Stdout, Channel::Stderr].map(|channel| capture(channel, spec.output_limit));
        let ending = process::supervise(child, spec.timeout, stop, &mut captures)?;
        (result.ended, result.exit_code, result.signal) = (Time::now(), ending.exit_code, ending.signal);
        result.error = spec.timeout.filter(|_| ending.timed_out).map(|limit| format!("timed out after {limit:?}"));
        let [stdout, stderr] = captures.map(|capture| capture.finish(stop));
        (result.stdout, result.stderr) = (stdout?, stderr?);
        if ending.exit_code != Some(0) || ending.interrupted {
            workspace.soil();
        }
        if !ending.interrupted {
            if let Some(value) = take_value(workspace)? {
                let mut capture = capture(Channel::Value, None);
                capture.write(&value)?;
                result.value = capture.finish(stop)?;
            }
            result.files = folder.collect(work, &spec, &self.server, stop, ending.exit_code == Some(0))?;
        }
        Ok(Ok(ending))
    }
}

impl Runner for Generic {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let spare = self.workspaces.lock().pop();
        let mut workspace = spare.map_or_else(|| Workspace::new(self.scratch.path()), Ok)?;
        let mut result = CommandResult { started: Time::now(), ..CommandResult::default() };
        let outcome = match self.attempt(work, stop, &mut workspace, &mut result) {
            Ok(Ok(ending)) if ending.interrupted => Outcome::Interrupted,
            Ok(Ok(ending)) if ending.exit_code == Some(0) && !ending.timed_out => Outcome::Succeeded,
            Ok(Ok(_)) => Outcome::Failed,
            Ok(Err(Unstartable(why))) => {
                result.error = Some(why);
                Outcome::Unstartable
            }
            Err(error) => {
                workspace.soil();
                result.error = Some(format!("{error:#}"));
                if stop.is_asked() { Outcome::Interrupted } else { Outcome::Failed }
            }
        };
        if result.ended == Time::default() {
            result.ended = Time::now();
        }
        if workspace.is_clean() {
            self.workspaces.lock().push(workspace);
        }
        Ok(outcome(Json::of(&result)))
    }

    fn set_contact(&self, contact: Contact) {
        self.server.set_contact(contact);
    }
}

fn take_value(workspace: &mut Workspace) -> anyhow::Result<Option<Vec<u8>>> {
    let Ok(file) = std::fs::File::open(workspace.result_file()) else { return Ok(None) };
    workspace.soil();
    let mut value = Vec::new();
    file.take(MAX_VALUE_BYTES + 1).read_to_end(&mut value)?;
    ensure!(value.len() as u64 <= MAX_VALUE_BYTES, "the job's result is over {} MiB", MAX_VALUE_BYTES >> 20);
    let value = value.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&value).trim_ascii();
    if !value.is_empty() {
        Json::from_bytes(value).context("the job's result is not JSON")?;
    }
    Ok(Some(value.to_vec()))
}
