//! The generic executor's runner, which runs a command or a job kind as a child process.
//!
//! `attempt` takes one member through these steps:
//!
//! | Step | Module |
//! |---|---|
//! | Make a private folder | `workspace` |
//! | Fetch the member's files | `inputs`, `downloads`, `stdin` |
//! | Reuse a folder with the job's includes | `includes`, `kept_folders`, `restore` |
//! | Run the job's set-up, once on each host | `setup` |
//! | Note what it is given, and clear its former outputs | `given`, `own_outputs` |
//! | Start its process | `command`, `simple_command` |
//! | Wait for it, and keep what it prints | `process`, `capture`, `spool`, `upload` |
//! | Send back the files that it made | `outputs`, `sending`, `delivery` |
//! | Decide whether a failure is the host's | [`trouble`] |
//!
//! A function call starts no process of its own. `calls` hands it to an interpreter, which was started by those steps.

mod attempt;
mod calls;
mod capture;
mod command;
mod context;
mod delivery;
mod downloads;
mod environment;
mod gather;
mod given;
mod includes;
mod inputs;
mod job_control;
mod kept_folders;
mod kind;
mod long_command;
mod orphans;
mod outputs;
mod own_outputs;
mod process;
mod record;
mod restore;
mod sending;
pub(crate) mod server;
mod setup;
mod simple_command;
mod slot_cache;
mod slot_numbers;
mod snapshot;
mod spool;
mod stdin;
mod terminal;
pub mod trouble;
mod upload;
mod value;
mod work_folder;
mod workspace;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use anagrammer_proto::command::SLOT_PLACEHOLDER;
use anagrammer_proto::job::Outcome;
use anagrammer_proto::lease::Contact;
use anagrammer_transfer::Cache;
use anagrammer_transfer::fingerprints::Fingerprinter;
use anagrammer_unix::umask;
use parking_lot::Mutex;

use self::attempt::Attempt;
use self::calls::Calls;
use self::context::MemberContext;
pub(crate) use self::environment::RESULT_VARIABLE;
pub(crate) use self::job_control::attach;
use self::kept_folders::KeptFolders;
use self::server::Server;
use self::slot_cache::SlotCache;
use self::slot_numbers::SlotNumbers;
use self::work_folder::WorkFolder;
pub(crate) use self::work_folder::is_variable_of;
pub use self::work_folder::sweep;
use crate::lease_loop::Work;
use crate::memory::Meter;
use crate::{Runner, Stop};

/// The [`Runner`] for commands, job kinds and function calls. Its result is a `CommandResult`.
pub struct Generic {
    server: Arc<Server>,
    cache: Cache,
    fingerprinter: Fingerprinter,
    work_folder: WorkFolder,
    kept_folders: KeptFolders,
    calls: Calls,
    /// Those of the slots that run nothing now.
    slot_caches: Mutex<Vec<SlotCache>>,
    slot_numbers: SlotNumbers,
    running_processes: AtomicUsize,
    image_variables: BTreeMap<String, String>,
    shared_variables: BTreeMap<String, String>,
    meter: Meter,
}

impl Generic {
    /// Members' folders go under `work_folder`. A user's executors on one host share the `cache`.
    /// The server's own executor is given the server's `state` folder, and writes logs straight into it.
    pub fn new(work_folder: PathBuf, cache: Cache, state: Option<PathBuf>) -> Generic {
        Generic {
            fingerprinter: Fingerprinter::new(state.as_deref()),
            server: Arc::new(Server::new(state)),
            cache,
            kept_folders: KeptFolders::default(),
            calls: Calls::default(),
            work_folder: WorkFolder::new(work_folder),
            slot_caches: Mutex::default(),
            slot_numbers: SlotNumbers::default(),
            running_processes: AtomicUsize::new(0),
            image_variables: BTreeMap::new(),
            shared_variables: BTreeMap::new(),
            meter: Meter::default(),
        }
    }

    /// For an executor that a Mesos agent has started. If that is in an image, its members get the image's variables.
    pub fn under_mesos(mut self) -> Generic {
        self.image_variables = environment::of_image();
        self
    }

    /// Its members get its own values of these variables, as those that say which Slurm allocation they are in.
    pub fn sharing_variables(mut self, names: &[String]) -> Generic {
        let values = names.iter().filter_map(|name| Some((name.clone(), std::env::var(name).ok()?)));
        self.shared_variables = values.collect();
        self
    }

    /// Makes the executor's own folder now, so that the first member need not wait for that.
    pub fn prepare(&self) {
        self.work_folder.prepare(&self.cache);
    }

    /// Removes the members' folders. Slot threads may outlive the last job, so dropping would be too late.
    pub fn clean_up(&self) {
        self.slot_caches.lock().iter_mut().for_each(SlotCache::await_removal);
        self.calls.clean_up();
        self.work_folder.remove();
    }
}

impl Runner for Generic {
    fn run(&self, work: &Work, stop: &Stop) -> anyhow::Result<Outcome> {
        let mut slot = self.slot_caches.lock().pop().unwrap_or_default();
        slot.await_removal();
        let spec = slot.spec(work, &self.image_variables)?;
        umask::set_for_thread(spec.umask);
        let needs_number = spec.member_env.values().any(|template| template == SLOT_PLACEHOLDER);
        let held = needs_number.then(|| self.slot_numbers.take(work.member.job));
        let number = held.as_ref().map(|held| held.number);
        let member = MemberContext {
            work,
            spec: &spec,
            slot: number,
            shared_variables: &self.shared_variables,
            stop,
            server: &self.server,
            cache: &self.cache,
            fingerprinter: &self.fingerprinter,
            kept_folders: &self.kept_folders,
            meter: &self.meter,
        };
        if spec.calls.is_some() {
            let outcome = self.calls.run(member, &spec, &self.work_folder);
            self.slot_caches.lock().push(slot);
            return Ok(outcome);
        }
        self.calls.free_gpus(&work.gpus);
        let mut attempt = Attempt::new(member, &self.running_processes);
        let spare = slot.spare.take().and_then(|spare| spare.reuse(&spec));
        let mut workspace = match spare.map_or_else(|| self.work_folder.new_workspace(&self.cache), Ok) {
            Ok(workspace) => workspace,
            Err(error) => return Ok(attempt.fail(Outcome::HostFault, &error)),
        };
        let outcome = attempt.run(&mut workspace);
        if let Some(base) = workspace.release_base() {
            self.kept_folders.put(base, workspace.parent(), self.cache.budget());
        }
        self.kept_folders.expire();
        if matches!(outcome, Outcome::Succeeded(_)) && workspace.is_untouched() {
            slot.spare = Some(workspace);
        } else {
            slot.discard(workspace);
        }
        self.slot_caches.lock().push(slot);
        Ok(outcome)
    }

    fn set_contact(&self, contact: Contact) {
        self.server.set_contact(contact);
    }

    fn meter(&self) -> Option<&Meter> {
        Some(&self.meter)
    }
}
