//! Writes a stored job as a request again, so that a user can change it and submit that.

use std::time::Duration;

use anagrammer_proto::api::{JobRequest, Literal, Table, Text};
use anagrammer_proto::command::{CommandSpec, PlainValues};
use anagrammer_proto::job::{JobId, Json, VALUE_SEPARATOR};
use anagrammer_spec::items::{Grid, Product};
use anagrammer_spec::units::IndexRange;

use super::redact::{without_login, without_passwords};
use super::{Error, Reader};
use crate::core::Items;

/// The most items, and the most files, that a request is given back with.
const MOST_LISTED: usize = 100_000;

impl Reader {
    /// It has the names of the job's variables without their values, no logins, and nothing that ties it to other jobs.
    pub fn request(&self, id: JobId) -> Result<JobRequest, Error> {
        let refuse = |why: &str| Error::Conflict(format!("job {id} cannot be submitted again from here: {why}"));
        let spec = self.job_spec(id)?;
        let command = spec.command().filter(|command| command.calls.is_none() && !command.pipe).cloned();
        let Some(command) = command.filter(|_| self.parent(id).is_ok_and(|parent| parent.is_none())) else {
            return Err(refuse("another program gave it its work"));
        };
        let mut request = JobRequest {
            name: Some(spec.name),
            owner: Some(spec.owner),
            queue: Some(spec.queue),
            priority: Some(spec.priority),
            cpus: Some(spec.resources.cpus),
            mem: Some(number(spec.resources.mebibytes)),
            max_mem: command.max_mebibytes.map(number),
            gpus: spec.resources.gpus as u32,
            retries: spec.retries,
            backoff: Some(seconds(spec.backoff)),
            timeout: command.timeout.map(seconds),
            race: spec.race,
            max_running: spec.limits.max_running,
            delay: spec.limits.delay.map(seconds),
            halt: spec.limits.halt.map(|halt| halt.to_string().into()),
            constraints: spec.constraints.into_iter().map(|(key, value)| (key, Text(value))).collect(),
            image: spec.image,
            local: spec.local || (spec.needs_shared_folders && command.kind.is_some()),
            env: command.env.keys().map(|name| (name.clone(), Text::default())).collect(),
            outputs: command.outputs.iter().map(|output| without_login(output)).collect(),
            ..JobRequest::default()
        };
        if !set_items(&mut request, self.items(id)?, &command) {
            return Err(refuse("it has too long a list"));
        }
        if let Some(kind) = command.kind {
            let spec = command.input.map(|spec| Json::of(&without_passwords(&spec)));
            return Ok(JobRequest { kind: Some(kind.name), spec, ..request });
        }
        let files = self.all_inputs(id)?;
        if files.len() > MOST_LISTED {
            return Err(refuse("it has too many files"));
        }
        // In a folder of its own, a job finds its files without naming them.
        let named =
            spec.inputs.into_iter().filter(|input| command.cwd.is_none() || command.listed_inputs.contains(input));
        let (include, inputs) = named.partition(|input| command.includes.contains(input));
        Ok(JobRequest {
            command: command.arguments.into_iter().map(Text).collect(),
            script: command.script,
            shell: command.shell,
            placeholder: command.placeholder,
            member_env: command.member_env.into_iter().map(|(name, value)| (name, Text(value))).collect(),
            keep_background: command.keep_background,
            input: command.input,
            setup: command.setup.map(|setup| setup.command),
            files: if command.cwd.is_some() { Vec::new() } else { files },
            cwd: command.cwd,
            include,
            inputs,
            ..request
        })
    }
}

fn number(number: f64) -> Text {
    Text(number.to_string())
}

fn seconds(duration: Duration) -> Text {
    number(duration.as_secs_f64())
}

/// Describes the items as a user would have, if that can be told. Gives false if they are too many to list.
fn set_items(request: &mut JobRequest, items: Items, command: &CommandSpec) -> bool {
    let Product { base, grid } = items.clone().into_factors();
    let named_by_grid: usize = grid.axes().iter().map(|axis| Grid::width_of(axis)).sum();
    let are_lines = command.plain_values == PlainValues::One && named_by_grid == command.columns.len();
    let listed = |items: &Items| {
        (items.count() as usize <= MOST_LISTED).then(|| items.iter().map(|item| Text(item.into())).collect())
    };
    match &base {
        Items::None => {}
        &Items::Range { first, step, count, width } => {
            request.array = Some(array_text(&[IndexRange { first, step, count, width }]));
        }
        Items::Array(array) => {
            request.array = Some(array_text(array.ranges()));
            request.batch = Some(array.batch()).filter(|batch| *batch > 1);
        }
        _ if are_lines => request.items = listed(&base),
        _ => {
            request.columns = Some(command.columns.clone());
            request.items = listed(&items);
            return request.items.is_some();
        }
    }

    let literals = |row: &str| Vec::from_iter(row.split(VALUE_SEPARATOR).map(|value| Literal(value.into())));
    let mut names = command.columns.iter().cloned();
    let mut params = Vec::new();
    for axis in grid.axes() {
        match &names.by_ref().take(Grid::width_of(axis)).collect::<Vec<_>>()[..] {
            [name] => params.push((name.clone(), axis.iter().cloned().map(Literal).collect())),
            several => {
                let header = several.iter().cloned().map(Literal).collect();
                let rows = std::iter::once(header).chain(axis.iter().map(|row| literals(row)));
                request.table = Some(Table::Rows(rows.collect()));
            }
        }
    }
    request.params = params.into_iter().collect();
    base.list().is_none() || request.items.is_some()
}

fn array_text(ranges: &[IndexRange]) -> Text {
    let text = |range: &IndexRange| {
        let ends = format!("{}-{}", range.item(0), range.item(range.count.saturating_sub(1)));
        if range.step == 1 { ends } else { format!("{ends}:{}", range.step) }
    };
    Text(Vec::from_iter(ranges.iter().map(text)).join(","))
}
