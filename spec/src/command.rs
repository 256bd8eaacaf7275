//! Fills a member's item into its job's command, and checks that it can be.

use anagrammer_proto::api::{JobRequest, Text};
use anagrammer_proto::command::{CommandSpec, PlainValues};
use anagrammer_proto::row::{self, Row};

use crate::inputs::{is_pattern, listed_inputs};
use crate::items::param_variable;
use crate::placeholders::Placeholders;
use crate::units::{MAX_TEXT_BYTES, counted, is_digits};

/// Whether the job's members have lines or indexes.
pub fn has_plain_values(job: &JobRequest) -> bool {
    job.array.is_some() || job.items.is_some() || job.open_ended || !job.each.is_empty()
}

/// Whether the job's command has a place for its inputs.
pub fn lists_inputs(job: &JobRequest) -> bool {
    let placeholders = Placeholders::of_request(job).with_inputs(&[]);
    !job.inputs.is_empty() && job.command.iter().any(|Text(word)| placeholders.has_inputs_in(word))
}

/// Whether a member's line is added to the command, which has no place for it.
pub fn appends_line(job: &JobRequest) -> bool {
    let placeholders = Placeholders::of_request(job);
    let has_lines = (job.items.is_some() || job.open_ended) && !job.pipe && job.kind.is_none() && job.calls.is_none();
    let is_value_the_command =
        job.shell.is_some() && matches!(&job.command[..], [Text(only)] if placeholders.is_all_of(only));
    let is_in_inputs = lists_inputs(job) && job.inputs.iter().any(|input| placeholders.has_plain_in(input));
    let has_place = is_in_inputs || job.command.iter().any(|Text(word)| placeholders.has_plain_in(word));
    has_lines && !is_value_the_command && !has_place
}

/// The job's command, with a placeholder at its end where [`appends_line`] says so.
pub fn template(job: &JobRequest) -> Vec<String> {
    let appended = Placeholders::of_request(job).for_item().filter(|_| appends_line(job));
    job.command.iter().map(|Text(word)| word.as_str()).chain(appended).map(String::from).collect()
}

/// The program and its arguments for one member. For a job with a shell, that is the shell, `-c` and its text.
///
/// `given` has the paths of the member's files, among which the patterns of its `in` choose.
pub fn member_arguments(spec: &CommandSpec, item: &str, given: &[String]) -> Result<Vec<String>, String> {
    fill_in(spec, item, &listed_inputs(spec, item, given))
}

fn fill_in(spec: &CommandSpec, item: &str, inputs: &[String]) -> Result<Vec<String>, String> {
    let placeholders = Placeholders::of(spec);
    let placeholders = if spec.listed_inputs.is_empty() { placeholders } else { placeholders.with_inputs(inputs) };
    match &spec.shell {
        Some(shell) => placeholders.expand_shell_command(shell, &spec.arguments.join(" "), item),
        None => placeholders.expand_command(&spec.arguments, item),
    }
}

/// The program of a `#!` line and its one argument, as Linux splits them. The file itself is not run, because the
/// temporary folder may be mounted `noexec`.
pub fn interpreter(script: &str) -> impl Iterator<Item = &str> {
    let line = script.lines().next().and_then(|line| line.strip_prefix("#!")).map(str::trim);
    line.filter(|line| !line.is_empty()).unwrap_or("/bin/sh").splitn(2, [' ', '\t']).map(str::trim)
}

/// The names and values of the variables in which a member finds its item: its plain values, one a line, if it has any,
/// and each of its parameters.
pub fn item_variables(row: &Row) -> Vec<(String, String)> {
    let plain = (!row.plain().is_empty()).then(|| ("ANAGRAMMER_ITEM".into(), row.plain().join("\n")));
    plain.into_iter().chain(row.params().map(|(name, value)| (param_variable(name), value.into()))).collect()
}

/// Fails unless each of these can be an item of the job: it has the right number of values, a process can be given them,
/// and no shell would read one as code.
pub fn check_items<S: AsRef<str>>(spec: &CommandSpec, items: impl IntoIterator<Item = S>) -> Result<(), String> {
    // Digits are safe anywhere, and all else is alike. So one made-up item stands for all.
    let stand_in = |is_text: bool| if is_text { "any text" } else { "1" };
    let mut items = items.into_iter().peekable();
    if items.peek().is_none() && spec.has_items {
        return Ok(());
    }
    let mut most_plain = 0;
    let mut has_plain_text = false;
    let mut has_text = vec![false; spec.columns.len()];
    for item in items {
        let row = Row::new(item.as_ref(), &spec.columns);
        check_row(spec, &row)?;
        most_plain = most_plain.max(row.plain().len());
        has_plain_text |= !row.plain().iter().all(|value| is_digits(value));
        has_text.iter_mut().zip(row.named()).for_each(|(has_text, value)| *has_text |= !is_digits(value));
    }
    if spec.script.is_some() {
        return Ok(());
    }
    let plain = std::iter::repeat_n(has_plain_text, most_plain.min(2));
    let item = row::join(plain.chain(has_text).map(stand_in));
    // A pattern that all members share is there to match several files.
    let placeholders = Placeholders::of(spec);
    let is_list = |template: &String| is_pattern(template) && !placeholders.are_in(template);
    let count = |template| if is_list(template) { 2 } else { placeholders.expand(template, &item).len() };
    fill_in(spec, &item, &vec![stand_in(true).into(); spec.listed_inputs.iter().map(count).sum()]).map(drop)
}

fn check_row(spec: &CommandSpec, row: &Row) -> Result<(), String> {
    let plain = row.plain();
    let is_whole = row.named().len() == spec.columns.len();
    let has_right_count = match spec.plain_values {
        PlainValues::None => plain.is_empty(),
        PlainValues::One => plain.len() == 1,
        PlainValues::Any => true,
    };
    if !has_right_count && spec.columns.is_empty() {
        return Err("an item contains a NUL byte".into());
    }
    if !(is_whole && has_right_count) {
        let values = counted(plain.len() + row.named().len(), "value");
        return Err(format!("an item has {values}, which does not fit the parameters {}", spec.columns.join(", ")));
    }
    // They go into one variable.
    check_length("an item", plain.iter().map(|value| value.len() + 1).sum::<usize>().saturating_sub(1))?;
    row.named().iter().try_for_each(|value| check_length("a parameter's value", value.len()))
}

/// Fails unless a process can be given this text.
pub fn check_text(what: &str, text: &str) -> Result<(), String> {
    if text.contains('\0') {
        return Err(format!("{what} contains a NUL byte"));
    }
    check_length(what, text.len())
}

fn check_length(what: &str, bytes: usize) -> Result<(), String> {
    if bytes > MAX_TEXT_BYTES { Err(format!("{what} is too long: the limit is 128 KiB")) } else { Ok(()) }
}
