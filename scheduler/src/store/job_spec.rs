//! A job's validated spec. It is what is stored, and the core's job and the API's view are both made from it.

use std::collections::BTreeMap;
use std::time::Duration;

use anagrammer_proto::api::{DEFAULT_WEIGHT, Definition, Origin};
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::{ExecutorKind, Json};
use anagrammer_proto::resources::Resources;
use anagrammer_spec::kind::SHIPPED_FOLDER;
use anagrammer_spec::placeholders::Placeholders;
use serde::{Deserialize, Serialize};

use super::NamedResources;
use super::redact::{redact_spec, without_login};
use crate::core::{Items, Job, JobChange, LOCAL_ATTRIBUTE, Limits, Rule, SHARED_FOLDERS_ATTRIBUTE};
use crate::mesos::MESOS_ATTRIBUTE;

/// Where workloads' drivers run. In the queue of its steps, a driver would use up their cap.
pub const DRIVER_QUEUE: &str = "drivers";
/// That queue's rule until a user changes it. Each driver is a process on the server's machine.
pub const DRIVER_RULE: Rule = Rule { cap: Some(16), backlog: None, paused: false, weight: DEFAULT_WEIGHT };

/// What a job is to do and where, with every default filled in.
///
/// This is part of the stored format: a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JobSpec {
    /// Shown in listings.
    pub name: String,
    /// Whose it is.
    pub owner: String,
    /// The named queue.
    pub queue: String,
    /// Lower runs first.
    pub priority: i32,
    /// For each member.
    pub resources: NamedResources,
    /// How often a member that fails runs again.
    pub retries: u32,
    /// The wait before the first retry.
    pub backoff: Duration,
    /// The first member to succeed ends the job.
    pub race: bool,
    /// Each member that comes free is first offered to the server, which may have a result for it to reuse.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_gated: bool,
    /// What holds its members back, beside the room for them.
    #[serde(default, skip_serializing_if = "Limits::is_empty")]
    pub limits: Limits,
    /// The user's own. `image`, `local` and `needs_shared_folders` each add one for the core.
    pub constraints: BTreeMap<String, String>,
    /// A container image, which only Mesos can run.
    pub image: Option<String>,
    /// It runs only on the server's machine.
    pub local: bool,
    /// It has its submitter's folder and environment.
    pub here: bool,
    /// It runs only on hosts that share the server's folders.
    pub needs_shared_folders: bool,
    /// What `include` and `in` named, without logins.
    pub inputs: Vec<String>,
    /// The patterns of `each` by which other steps' outputs become its items as they come.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub fed_patterns: Vec<String>,
    /// The workflow that it is a step of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workflow: Option<String>,
    /// Where it was submitted.
    pub origin: Option<Origin>,
    /// What each member does.
    pub work: Work,
}

/// What a job's executor is given.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Work {
    /// A command, a script or a kind, for the generic executor.
    Command(Box<CommandSpec>),
    /// Work whose spec and results the server passes on unread.
    Opaque {
        /// Who runs it.
        executor: ExecutorKind,
        /// In that executor's own terms.
        spec: Json,
    },
}

impl Work {
    /// As the executor is sent it.
    pub fn for_executor(&self) -> Json {
        match self {
            Work::Command(command) => Json::of(command),
            Work::Opaque { spec, .. } => spec.clone(),
        }
    }
}

impl JobSpec {
    /// The spec of a step that this job gives to a finder or a definer. Such a step needs no shared folders, as its
    /// executors fetch its files.
    pub fn for_executor(
        &self,
        name: &str,
        executor: ExecutorKind,
        queue: &str,
        each: Resources,
        spec: Json,
    ) -> JobSpec {
        JobSpec {
            name: name.into(),
            queue: queue.into(),
            resources: each.into(),
            is_gated: false,
            here: false,
            needs_shared_folders: false,
            inputs: Vec::new(),
            work: Work::Opaque { executor, spec },
            ..self.clone()
        }
    }

    /// The kind of executor that runs the job.
    pub fn executor(&self) -> ExecutorKind {
        match self.work {
            Work::Command(_) => ExecutorKind::Generic,
            Work::Opaque { executor, .. } => executor,
        }
    }

    /// The command as it was asked for, unless the work is opaque.
    pub fn command(&self) -> Option<&CommandSpec> {
        match &self.work {
            Work::Command(command) => Some(command),
            Work::Opaque { .. } => None,
        }
    }

    /// Gives a command or a kind other amounts of memory, or another timeout. Opaque work has needs of its own.
    pub fn set_needs(&mut self, mebibytes: Option<f64>, max_mebibytes: Option<f64>, timeout: Option<Duration>) {
        let Work::Command(command) = &mut self.work else { return };
        command.max_mebibytes = max_mebibytes.or(command.max_mebibytes);
        command.timeout = timeout.or(command.timeout);
        self.set_resources(NamedResources {
            mebibytes: mebibytes.unwrap_or(self.resources.mebibytes),
            ..self.resources
        });
    }

    /// Makes the change that the core has made to the job.
    pub fn apply(&mut self, change: &JobChange) {
        self.priority = change.priority.unwrap_or(self.priority);
        if let Some(queue) = &change.queue {
            self.queue = queue.to_string();
        }
        if let Some(resources) = change.resources {
            self.set_resources(resources.into());
        }
        if let Some(most) = change.max_running {
            self.limits.max_running = Some(most).filter(|most| *most > 0);
        }
    }

    /// A kind is told what it has, so that it can size its buffers and threads.
    fn set_resources(&mut self, resources: NamedResources) {
        self.resources = resources;
        if let Work::Command(command) = &mut self.work
            && let Some(kind) = &mut command.kind
        {
            kind.cpus = resources.cpus;
            kind.mebibytes = resources.mebibytes;
        }
    }

    /// The spec by which the job itself runs.
    ///
    /// That differs only for a workload. What was asked for is then meant for its steps, and the job itself is a
    /// driver, which needs no resources and runs on the server's machine.
    pub fn effective(mut self) -> JobSpec {
        let Work::Command(command) = &mut self.work else { return self };
        if !command.kind.as_ref().is_some_and(|kind| kind.is_workload) {
            return self;
        }
        command.timeout = None;
        command.max_mebibytes = None;
        command.local = true;
        command.cwd = None;
        command.inputs.retain(|input| input == SHIPPED_FOLDER);
        JobSpec {
            queue: DRIVER_QUEUE.into(),
            resources: Resources::NONE.into(),
            retries: 0,
            constraints: BTreeMap::new(),
            image: None,
            local: true,
            needs_shared_folders: false,
            ..self
        }
    }

    /// The job for the core, as yet without an environment or a parent.
    pub(super) fn into_job(self, items: Items) -> Job {
        let spec = self.effective();
        let work = spec.work.for_executor();
        let mut job = Job::new(spec.executor(), &spec.name, spec.resources.into(), work, items);
        job.priority = spec.priority;
        job.retries = spec.retries;
        job.backoff = spec.backoff;
        job.timeout = spec.command().and_then(|command| command.timeout);
        job.race = spec.race;
        job.limits = spec.limits;
        job.is_gated = spec.is_gated;
        job.has_calls = spec.command().is_some_and(|command| command.calls.is_some());
        job.follows_inputs = !spec.here;

        let kind = spec.command().and_then(|command| command.kind.as_ref());
        job.request.is_service = kind.is_some_and(|kind| kind.is_service);
        job.request.queue = spec.queue.into();
        job.request.owner = spec.owner.into();
        job.request.constraints = spec.constraints;
        let implied = [
            spec.local.then_some(LOCAL_ATTRIBUTE),
            spec.needs_shared_folders.then_some(SHARED_FOLDERS_ATTRIBUTE),
            spec.image.is_some().then_some(MESOS_ATTRIBUTE),
        ];
        for (attribute, value) in implied.into_iter().flatten() {
            job.request.constraints.insert(attribute.into(), value.into());
        }
        job.request.image = spec.image.map(Into::into);
        job
    }

    /// The part that the API shows.
    pub(super) fn into_definition(self) -> Definition {
        let work = match self.work {
            Work::Opaque { executor, spec } => {
                Definition { kind: Some(executor.to_string()), spec: Some(redact_spec(&spec)), ..Definition::default() }
            }
            Work::Command(command) => Definition {
                placeholder: Placeholders::of(&command).for_item().map(String::from),
                command: command.arguments,
                shell: command.shell,
                setup: command.setup.map(|setup| setup.command),
                params: command.columns,
                script: command.script.filter(|_| command.calls.is_none()),
                function: command.calls.map(|calls| calls.function),
                spec: command.input.filter(|_| command.kind.is_some()).map(|spec| redact_spec(&spec)),
                kind: command.kind.map(|kind| kind.name),
                out: command.outputs.iter().map(|output| without_login(output)).collect(),
                timeout: command.timeout.map(|timeout| timeout.as_secs_f64()),
                max_mem: command.max_mebibytes,
                cwd: command.cwd,
                env: command.env.into_keys().collect(),
                ..Definition::default()
            },
        };
        Definition {
            inputs: self.inputs,
            race: self.race,
            max_running: self.limits.max_running,
            delay: self.limits.delay.map(|delay| delay.as_secs_f64()),
            halt: self.limits.halt.map(|halt| halt.to_string()),
            cpus: self.resources.cpus,
            mem: self.resources.mebibytes,
            gpus: self.resources.gpus as u32,
            retries: self.retries,
            here: self.here,
            is_step: self.workflow.is_some(),
            origin: self.origin,
            local: self.local,
            image: self.image,
            constraints: self.constraints,
            ..work
        }
    }
}
