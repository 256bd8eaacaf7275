//! The generic executor's runner: one command, with its files and its output.

mod capture;
mod command;
mod inputs;
mod kind;
mod ledger;
mod outputs;
mod process;
mod server;
mod workspace;

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_proto::command::{Channel, CommandResult, CommandSpec, MAX_VALUE_BYTES};
use anagrammer_proto::job::{Json, Outcome};
use anagrammer_proto::kind::{CONTACT_FILE, ERROR_FILE, KILLED, UNAVAILABLE};
use anagrammer_proto::lease::Contact;
use anagrammer_proto::placeholders::has_placeholder;
use anagrammer_proto::time::Time;
use anagrammer_transfer::{Cache, Scratch};
use anyhow::{Context, ensure};
use parking_lot::Mutex;
use tempfile::TempDir;

use self::capture::Capture;
use self::inputs::Folder;
pub use self::ledger::sweep;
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
    _ledger: Option<Scratch>,
}

/// What the steps before and after a member's process all need.
struct Running<'a> {
    work: &'a Work,
    spec: &'a CommandSpec,
    server: &'a Server,
    stop: &'a Stop,
}

impl Running<'_> {
    fn expand(&self, template: &str) -> String {
        self.spec.for_item(template, &self.work.item)
    }
}

/// Why a member did not get as far as running, on this host.
struct Unstartable(String);

impl Generic {
    /// Members' folders go under `work_folder`. A user's executors on one host share the cache under `cache_folder`.
    pub fn new(work_folder: PathBuf, cache_folder: PathBuf) -> anyhow::Result<Generic> {
        let scratch = tempfile::Builder::new().prefix("anagrammer-").tempdir_in(&work_folder);
        let scratch = scratch.with_context(|| format!("cannot make a folder in {}", work_folder.display()))?;
        let cache = Cache::new(cache_folder);
        // Commands without files need no cache, so one that cannot be used must not stop them.
        let _ledger = ledger::enter(&cache, scratch.path()).ok();
        Ok(Generic { server: Arc::default(), cache, workspaces: Mutex::default(), scratch, _ledger })
    }

    /// Removes the members' folders. Slot threads may outlive the last job, so dropping would be too late.
    pub fn clean_up(&self) {
        ledger::clear_away(self.scratch.path());
    }

    fn attempt(
        &self,
        work: &Work,
        stop: &Stop,
        workspace: &mut Workspace,
        result: &mut CommandResult,
    ) -> anyhow::Result<Result<Ending, Unstartable>> {
        let spec = workspace.spec(work)?;
        let member = Running { work, spec: &spec, server: &self.server, stop };
        let folder = Folder::stage(&member, workspace, &self.cache)?;
        if spec.kind.as_ref().is_some_and(|kind| kind.is_lasting) {
            self.server.keep_informed(workspace.file(CONTACT_FILE))?;
        }
        let child = match command::start(work, &spec, &folder.path, workspace, &self.cache) {
            Ok(child) => child,
            // With the item in the program's name, the fault is this member's and not the host's.
            Err(error)
                if spec.has_items
                    && spec.script.is_none()
                    && spec.arguments.first().is_some_and(|name| has_placeholder(name)) =>
            {
                return Err(error);
            }
            Err(error) => return Ok(Err(Unstartable(format!("{error:#}")))),
        };
        let started = result.started;
        let capture =
            |channel, limit| Capture::new(&self.server, work.member, started, channel, limit, self.scratch.path());
        let mut captures = [Channel::Stdout, Channel::Stderr].map(|channel| capture(channel, spec.output_limit));
        let mut ending = process::supervise(child, spec.timeout, stop, &mut captures)?;
        (result.ended, result.exit_code, result.signal) = (Time::now(), ending.exit_code, ending.signal);
        result.error = spec.timeout.filter(|_| ending.timed_out).map(|limit| format!("timed out after {limit:?}"));
        let [stdout, stderr] = captures.map(|capture| capture.finish(stop));
        (result.stdout, result.stderr) = (stdout?, stderr?);
        if spec.kind.is_some() && !ending.interrupted && !ending.timed_out {
            result.error = std::fs::read_to_string(workspace.file(ERROR_FILE)).ok();
            ending.interrupted = ending.exit_code == Some(KILLED.into()) || matches!(ending.signal, Some(9 | 15));
            if ending.exit_code == Some(UNAVAILABLE.into()) {
                return Ok(Err(Unstartable(result.error.take().unwrap_or_default())));
            }
        }
        if spec.race && ending.succeeded() && result.stdout.is_empty() {
            (ending.is_silent, result.error) = (true, Some("it printed nothing".into()));
        }
        if !ending.succeeded() {
            workspace.soil();
        }
        if !ending.interrupted {
            if let Some(value) = take_value(workspace)? {
                let mut capture = capture(Channel::Value, None);
                capture.write(&value)?;
                result.value = capture.finish(stop)?;
            }
            result.files = outputs::hand_over(&member, &folder, workspace, ending.succeeded())?;
        }
        Ok(Ok(ending))
    }
}

impl Runner for Generic {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let spare = self.workspaces.lock().pop();
        let mut workspace = spare.map_or_else(|| Workspace::new(self.scratch.path()), Ok)?;
        let mut result = CommandResult { started: Time::now(), ..CommandResult::default() };
        let attempt = self.attempt(work, stop, &mut workspace, &mut result);
        let cleaned = if workspace.is_soiled() { kind::clean_up(workspace.path()) } else { Ok(()) };
        let outcome = match attempt.and_then(|attempt| cleaned.map(|()| attempt)) {
            Ok(Ok(ending)) if ending.interrupted => Outcome::Interrupted,
            Ok(Ok(ending)) if ending.succeeded() => Outcome::Succeeded,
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
