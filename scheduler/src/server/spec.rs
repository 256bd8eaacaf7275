//! Checks a job's request, and makes its validated spec. Each error names its field.
//!
//! A new option is declared in [`JobRequest`], and in [`JobSpec`] or, if the executor acts on it, in [`CommandSpec`].
//! With its line below, it is then stored, restored, retried and inherited by steps.

mod calls;
mod kind_inputs;
mod rehearsal;
mod step;

use std::time::Duration;

use anagrammer_proto::api::{JobRequest, Origin, Submitter};
use anagrammer_proto::command::{CommandSpec, KindSpec, PlainValues, Setup};
use anagrammer_proto::job::Json;
use anagrammer_proto::time::Time;
use anagrammer_spec::command::{self, check_items, check_text, has_plain_values};
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::param_names;
use anagrammer_spec::kind::{self, KindInfo, SHIPPED_FOLDER};
use anagrammer_spec::location::is_uri;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_spec::units::is_digits;

pub use self::rehearsal::{Rehearsal, rehearse};
pub use self::step::validate_step;
use super::fields::{check_size, check_variables, duration, label, locations, plain_script, resources, texts};
use super::{App, fields, placement};
use crate::core::{DEFAULT_QUEUE, Items};
use crate::store::{JobSpec, NamedResources, Work, without_login};

const DEFAULT_PRIORITY: i32 = 2;
const DEFAULT_BACKOFF: Duration = Duration::from_secs(1);
/// Of a name that is taken from the program's.
const DEFAULT_NAME_LETTERS: usize = 40;

/// What a job's spec takes from its server.
#[derive(Clone, Copy)]
struct Settings<'a> {
    /// Whose a job is for which nobody names an owner.
    owner: &'a str,
    has_master: bool,
    is_persistent: bool,
    output_limit: Option<u64>,
    idle_limit: Duration,
}

/// A request, with all else that its meaning depends on.
struct Validator<'a> {
    server: Settings<'a>,
    submitter: Option<&'a Submitter>,
    request: &'a JobRequest,
    items: &'a Items,
    kind: Option<&'static KindInfo>,
    is_here: bool,
}

/// `items` are the request's.
pub fn validate(
    app: &App,
    submitter: Option<&Submitter>,
    request: &JobRequest,
    items: &Items,
) -> Result<JobSpec, String> {
    let is_here = placement::decide(&request.placement_query(submitter), &app.setup)?.here;
    let kind = request.kind.as_ref().map(|name| kind::find(app.kinds, name)).transpose()?;
    let server = Settings {
        owner: &app.owner,
        has_master: app.master.is_some(),
        is_persistent: app.is_persistent,
        output_limit: app.output_limit,
        idle_limit: app.idle_limit,
    };
    Validator { server, submitter, request, items, kind, is_here }.job_spec()
}

impl Validator<'_> {
    fn job_spec(&self) -> Result<JobSpec, String> {
        let request = self.request;
        request.refuse_timing()?;
        if !request.each.is_empty() || !request.after_each.is_empty() {
            return Err("each and after_each: a request with a submitter must have been planned by its client".into());
        }
        let resources = resources(request)?.into();
        let command = self.command_spec(resources)?;
        check_size(&Json::of(&command))?;
        check_items(&command, self.items.samples())?;
        if request.image.is_some() && !self.server.has_master {
            return Err("image: only Mesos can run a job in an image, and there is no master".into());
        }
        Ok(JobSpec {
            name: self.name(&command)?,
            owner: self.owner()?,
            queue: label("queue", request.queue.as_deref().unwrap_or(DEFAULT_QUEUE))?,
            priority: request.priority.unwrap_or(DEFAULT_PRIORITY),
            resources,
            retries: request.retries,
            backoff: duration("backoff", &request.backoff)?.unwrap_or(DEFAULT_BACKOFF),
            race: request.race,
            is_gated: request.resume && command.is_reusable(),
            limits: fields::limits(request, self.server.is_persistent)?,
            constraints: texts(&request.constraints),
            image: request.image.as_ref().map(|image| label("image", image)).transpose()?,
            local: request.local,
            here: self.is_here,
            // Whoever writes `here` vouches for every host.
            needs_shared_folders: self.is_here && !request.here && !request.local,
            inputs: self.declared_inputs().map(|input| without_login(input)).collect(),
            workflow: request.workflow.clone(),
            fed_patterns: self.fed_patterns()?,
            origin: self.submitter.map(|submitter| Origin {
                account: submitter.account.clone(),
                folder: submitter.folder.clone(),
                umask: submitter.umask,
                ..request.origin.clone().unwrap_or_default()
            }),
            work: Work::Command(command.into()),
        })
    }

    fn command_spec(&self, resources: NamedResources) -> Result<CommandSpec, String> {
        let request = self.request;
        let arguments = self.arguments()?;
        let env = texts(&request.env);
        check_variables(&env)?;
        let member_env = texts(&request.member_env);
        check_variables(&member_env)?;
        if let Some(cwd) = request.cwd.as_ref().filter(|cwd| !cwd.starts_with('/')) {
            return Err(format!("cwd: \"{cwd}\" is not an absolute path"));
        }
        let timeout = super::fields::timeout(&request.timeout)?;
        if request.race && request.outputs.iter().any(|output| is_uri(output)) {
            return Err("out: every member that succeeds would deliver to a URI, so a race takes only paths".into());
        }
        if request.pipe && request.input.is_some() {
            return Err("pipe: a member cannot read both its block and the input on stdin".into());
        }
        // A run's dry run with `resume` gives its own server the whole list, and no blocks.
        if request.pipe && self.server.is_persistent && !(request.open_ended && self.items.count() == 0) {
            return Err(
                "pipe: the job must be open_ended and have no items yet, as each member's stdin comes first".into()
            );
        }
        let mut inputs = self.inputs()?;
        let setup = self.setup()?;
        let reads_files = !inputs.is_empty() || setup.is_some() || (self.kind.is_some() && request.resume);
        let submitted = (reads_files || request.workflow.is_some()).then(Time::now);
        let has_own_files = request.local || self.is_here;
        if self.kind.is_some() && (request.has_earlier_jobs() || has_shipped_files(request)) {
            inputs.push(SHIPPED_FOLDER.into());
        }
        // A command's own server has nobody to keep files for that are where they are wanted already.
        let leaves_outputs = self.is_in_place() && !self.server.is_persistent && self.kind.is_none();
        let kind_inputs = self.kind.and_then(|kind| kind_inputs::list(kind, request, has_own_files));
        let is_reusable = kind_inputs.is_some();
        let is_command_in_place = self.is_in_place() && self.kind.is_none();
        let inputs_in_place =
            if is_command_in_place { Some(self.declared_inputs().cloned().collect()) } else { kind_inputs };
        let input = request.spec.as_ref().or(request.input.as_ref());
        Ok(CommandSpec {
            arguments,
            script: request.script.as_deref().map(plain_script).transpose()?,
            has_items: !matches!(self.items, Items::None) && request.calls.is_none(),
            columns: param_names(request),
            plain_values: self.plain_values(),
            placeholder: self.placeholder()?,
            shell: self.shell()?,
            env,
            member_env,
            keep_background: request.keep_background,
            cwd: request.cwd.clone(),
            timeout,
            max_mebibytes: fields::max_mebibytes(&request.max_mem, None)?,
            input: input.and_then(on_one_line),
            pipe: request.pipe,
            submitted,
            inputs,
            listed_inputs: if command::lists_inputs(request) { request.inputs.clone() } else { Vec::new() },
            includes: self.includes()?,
            setup,
            outputs: if leaves_outputs { request.outputs.clone() } else { locations("out", &request.outputs)? },
            inputs_in_place: inputs_in_place.unwrap_or_default(),
            leaves_outputs,
            record: request.origin.as_ref().and_then(|origin| origin.record.clone()).filter(|_| self.is_in_place()),
            is_step: request.workflow.is_some(),
            umask: self.submitter.and_then(|submitter| submitter.umask).map(|umask| umask & 0o777),
            output_limit: self.server.output_limit.filter(|_| !request.whole_output),
            local: has_own_files,
            race: request.race,
            kind: self
                .kind
                .map(|kind| KindSpec { is_reusable, ..kind_spec(self.server.is_persistent, kind, resources) }),
            calls: calls::validate(request, self.items, self.server.idle_limit)?,
        })
    }

    /// Whether it runs in a folder of its submitter's, and not in a fresh one.
    fn is_in_place(&self) -> bool {
        self.is_here && self.request.cwd.is_some()
    }

    fn declared_inputs(&self) -> impl Iterator<Item = &String> {
        self.request.include.iter().chain(&self.request.inputs)
    }

    fn name(&self, command: &CommandSpec) -> Result<String, String> {
        let Some(name) = &self.request.name else {
            let program = command.arguments.first().filter(|_| command.script.is_none());
            let program = program.and_then(|text| {
                if command.shell.is_some() { text.split_whitespace().next() } else { Some(text.as_str()) }
            });
            let file = program.and_then(|program| program.rsplit('/').next()).unwrap_or("script");
            return Ok(file.chars().filter(|letter| !letter.is_control()).take(DEFAULT_NAME_LETTERS).collect());
        };
        let name = label("name", name)?;
        let is_like_reference = name.eq_ignore_ascii_case("last") || is_digits(&name);
        // A job through the API may have such a name. `name=` before it reaches the job.
        if is_like_reference && self.server.is_persistent && self.submitter.is_some() && self.kind.is_none() {
            return Err(format!("name: \"{name}\" would be taken for an id or for the newest job; choose another"));
        }
        Ok(name)
    }

    fn owner(&self) -> Result<String, String> {
        let named = self.request.owner.as_deref().or_else(|| self.submitter?.owner.as_deref());
        label("owner", named.unwrap_or(self.server.owner))
    }

    fn arguments(&self) -> Result<Vec<String>, String> {
        let request = self.request;
        let arguments = command::template(request);
        if self.kind.is_some() {
            return Ok(arguments);
        }
        if request.spec.is_some() {
            return Err("a spec needs a kind".into());
        }
        // A shell that is given no command runs each line.
        let written =
            if request.shell.is_some() { arguments.first() } else { request.command.first().map(|word| &word.0) };
        if request.script.is_none() && written.is_none_or(|program| program.trim().is_empty()) {
            return Err("the command is empty".into());
        }
        arguments.iter().try_for_each(|argument| check_text("an argument", argument))?;
        Ok(arguments)
    }

    fn plain_values(&self) -> PlainValues {
        let request = self.request;
        match self.items {
            _ if request.batch.is_some() || request.columns.is_some() => PlainValues::Any,
            Items::None => PlainValues::One,
            _ if has_plain_values(request) => PlainValues::One,
            _ => PlainValues::None,
        }
    }

    fn placeholder(&self) -> Result<Option<String>, String> {
        self.request.placeholder.as_ref().map(|text| label("placeholder", text)).transpose()
    }

    fn shell(&self) -> Result<Option<String>, String> {
        let request = self.request;
        let Some(shell) = &request.shell else { return Ok(None) };
        if request.script.is_some() {
            return Err("shell: a script names its own, in a first line such as #!/bin/bash".into());
        }
        check_text("the shell's text", &Vec::from_iter(request.command.iter().map(|word| word.0.as_str())).join(" "))?;
        label("shell", shell).map(Some)
    }

    fn setup(&self) -> Result<Option<Setup>, String> {
        let request = self.request;
        let Some(command) = &request.setup else { return Ok(None) };
        if command.trim().is_empty() {
            return Err("setup: the command is empty".into());
        }
        check_text("setup: the command", command)?;
        let variables = request.env.keys().cloned().collect();
        Ok(Some(Setup { command: command.clone(), variables, image: request.image.clone() }))
    }

    /// Those that are the same for every member, under the names by which the executor knows them.
    fn includes(&self) -> Result<Vec<String>, String> {
        let placeholders = Placeholders::of_request(self.request);
        let shared = Vec::from_iter(self.request.include.iter().filter(|name| !placeholders.are_in(name)).cloned());
        if self.is_in_place() { Ok(shared) } else { locations("include", &shared) }
    }

    fn fed_patterns(&self) -> Result<Vec<String>, String> {
        let Some(fed_by) = &self.request.fed_by else { return Ok(Vec::new()) };
        let are_linked = !fed_by.jobs.is_empty() && fed_by.jobs.iter().all(|job| self.request.links.contains_key(job));
        if !(are_linked && self.request.open_ended && matches!(self.items, Items::List(_))) {
            return Err(
                "fed_by: the job must be open_ended, have a list of items, and have its feeders in links".into()
            );
        }
        Ok(fed_by.patterns.clone())
    }

    /// What the executor is to put in the member's folder.
    fn inputs(&self) -> Result<Vec<String>, String> {
        let request = self.request;
        if self.is_in_place() {
            if self.declared_inputs().any(|input| is_uri(input)) {
                return Err("a URI in include or in fills a fresh folder, so it does not go with cwd".into());
            }
            // The files are there already, but for those that earlier jobs return. Only the server can list them all.
            let must_ask = request.has_earlier_jobs() || request.inputs.iter().any(|input| is_pattern(input));
            return Ok(self.declared_inputs().filter(|_| must_ask).cloned().collect());
        }
        let inputs = [locations("include", &request.include)?, locations("in", &request.inputs)?].concat();
        let placeholders = Placeholders::of_request(request);
        let names_file = |input: &String| !is_uri(input) && !placeholders.are_in(input);
        if !inputs.is_empty() && request.cwd.is_some() {
            return Err("include and in fill a fresh folder, so they do not go with cwd".into());
        }
        if request.files.is_empty() && !request.has_earlier_jobs() && inputs.iter().any(names_file) {
            return Err("include and in choose from files, which is empty; upload them first".into());
        }
        if inputs.is_empty() && self.is_here && self.submitter.is_none() && self.kind.is_none() {
            return Err("here: through the API, the job's folder must be named in cwd".into());
        }
        Ok(inputs)
    }
}

/// Whether the files that it names by absolute path are among its files.
pub fn has_shipped_files(request: &JobRequest) -> bool {
    request.files.iter().any(|file| file.path.starts_with(SHIPPED_FOLDER))
}

/// A spec travels in a line of JSON.
pub fn on_one_line(json: &Json) -> Option<Json> {
    Json::from_bytes(json.text().as_bytes()).ok()
}

fn kind_spec(is_persistent: bool, kind: &KindInfo, resources: NamedResources) -> KindSpec {
    KindSpec {
        name: kind.name.into(),
        cpus: resources.cpus,
        mebibytes: resources.mebibytes,
        replaces: kind.replaces.iter().map(|pattern| pattern.to_string()).collect(),
        previews: kind.previews.filter(|_| is_persistent).map(String::from),
        is_service: kind.service.is_some(),
        is_workload: kind.is_workload,
        is_reusable: false,
    }
}
