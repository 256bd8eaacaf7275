//! `--dry-run`: prints each member's command, and runs nothing.

pub mod forecast;

use std::collections::BTreeSet;
use std::io::{BufWriter, Write};

use anagrammer_client::{FedBy, Feed, JobRequest, check_files, lay_out};
use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::row::Row;
use anagrammer_scheduler::server::{Rehearsal, rehearse};
use anagrammer_spec::command::{check_items, interpreter, item_variables, member_arguments};
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::{Items, Layout};
use anagrammer_spec::pattern::{Pattern, has_wildcard, plain};
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::{os_text, say, stdio};
use anagrammer_workflow::graph::in_order;
use anyhow::anyhow;

use crate::failure::Failure;
use crate::target::Target;

/// Stands for the item of a member that a step has yet to be fed.
const FED_ITEM: &str = "FILE";

/// Where the jobs would go.
#[derive(Clone, Copy, PartialEq)]
pub enum Destination {
    ThisMachine,
    Mesos,
    Slurm,
    Ssh,
    /// A server, which is not asked.
    Server,
}

impl Destination {
    fn of(target: &Target) -> Destination {
        match target {
            _ if target.submit => Destination::Server,
            _ if target.cluster().pilots.has_slurm() => Destination::Slurm,
            _ if target.cluster().mesos.masters().is_some() => Destination::Mesos,
            _ if target.cluster().has_any() => Destination::Ssh,
            _ => Destination::ThisMachine,
        }
    }
}

/// The files that are known to be there, or to be made, among which `{in}` finds its matches.
type Paths = BTreeSet<String>;

/// What the patterns in one member's `{in}` stand for.
struct Matches {
    paths: Vec<String>,
    /// A pattern that is among them itself.
    unresolved: Option<String>,
}

struct CheckedJobs {
    jobs: Vec<Checked>,
    /// Their positions, each after those that it needs.
    order: Vec<usize>,
    paths: Paths,
}

/// A job that has passed all the checks that need no server.
struct Checked {
    spec: CommandSpec,
    items: Items,
    /// The file that its script was read from.
    script_file: Option<String>,
    fed_by: Option<FedBy>,
}

/// The same as [`print`], for the job of a `run`.
pub fn print_run(jobs: Vec<JobRequest>, feed: Option<Feed>, target: &Target) -> Result<(), Failure> {
    jobs.iter().try_for_each(|job| target.check_fits(job, 1))?;
    print(jobs, feed, Destination::of(target))
}

/// Checks all the jobs, and then prints one line for each member. A `feed` has the lines of the only job.
pub fn print(mut jobs: Vec<JobRequest>, feed: Option<Feed>, destination: Destination) -> Result<(), Failure> {
    if let Some(feed) = feed {
        return print_as_fed(jobs.remove(0), feed, destination);
    }
    let CheckedJobs { jobs, order, paths } = check_all(jobs, destination)?;
    let mut out = BufWriter::new(stdio::stdout());
    for job in order.into_iter().map(|position| &jobs[position]) {
        for index in 0..job.items.count() {
            job.write_line(&job.items.get(index).unwrap_or_default(), &paths, &mut out)?;
        }
        if let Some(FedBy { patterns, .. }) = &job.fed_by {
            let command = job.command_line(FED_ITEM, &paths).map_err(anyhow::Error::msg)?;
            let line = format!("# for each {FED_ITEM} like {} that is made: {command}", patterns.join(" or "));
            writeln!(out, "{}", os_text::on_one_line(&line))?;
        }
    }
    Ok(out.flush()?)
}

fn check_all(jobs: Vec<JobRequest>, destination: Destination) -> Result<CheckedJobs, Failure> {
    let is_list = jobs.len() > 1;
    let order = in_order(&jobs);
    let mut paths = Paths::from_iter(jobs.iter().flat_map(|job| job.sources.iter().flatten().cloned()));
    let checked = (1..).zip(jobs).map(|(number, job)| {
        check(job, destination).map_err(|error| if is_list { error.context(format!("job {number}")) } else { error })
    });
    let jobs = checked.collect::<Result<Vec<_>, _>>().map_err(Failure::Input)?;
    if jobs.iter().any(|job| job.spec.listed_inputs.iter().any(|input| is_pattern(input))) {
        paths.extend(jobs.iter().flat_map(|job| job.items.iter().flat_map(|item| job.outputs(&item))));
        paths.extend(jobs.iter().filter(|job| !job.spec.has_items).flat_map(|job| job.outputs("")));
    }
    Ok(CheckedJobs { jobs, order, paths })
}

/// Prints each member's line as soon as its item has come.
fn print_as_fed(mut job: JobRequest, feed: Feed, destination: Destination) -> Result<(), Failure> {
    let invalid = |problem| Failure::Input(anyhow::Error::msg(problem));
    let layout = Layout::take_from(&mut job).map_err(invalid)?;
    job.open_ended = true;
    let job = check(job, destination).map_err(Failure::Input)?;
    for entry in lay_out(feed, layout) {
        let item = entry.map_err(Failure::Input)?.item;
        check_items(&job.spec, [&item]).map_err(invalid)?;
        job.write_line(&item, &Paths::new(), &mut stdio::stdout())?;
    }
    Ok(())
}

fn check(mut job: JobRequest, destination: Destination) -> anyhow::Result<Checked> {
    if job.foreign.is_some() {
        return Err(anyhow!("only a server can read a job in this format, so it has no dry run"));
    }
    let is_here = job.here || (!job.fresh && !matches!(destination, Destination::Mesos | Destination::Ssh));
    if let Some(problem) = check_files(&mut job, crate::kinds::infos(), is_here)? {
        say!("note: on this machine, {problem}.");
    }
    let rehearsal = Rehearsal {
        kinds: crate::kinds::infos(),
        is_here,
        has_master: matches!(destination, Destination::Mesos | Destination::Server),
        is_persistent: destination == Destination::Server,
    };
    let (spec, items) = rehearse(&job, rehearsal).map_err(anyhow::Error::msg)?;
    Ok(Checked { spec, items, script_file: job.origin.and_then(|origin| origin.script), fed_by: job.fed_by })
}

impl Checked {
    fn write_line(&self, item: &str, paths: &Paths, out: &mut impl Write) -> anyhow::Result<()> {
        let mut line = self.command_line(item, paths).map_err(anyhow::Error::msg)?;
        if let Some(pattern) = self.matches(item, paths).unresolved {
            line += &format!("  # the files like {} are not known yet", os_text::on_one_line(&pattern));
        }
        line.push('\n');
        Ok(out.write_all(os_text::decode(&line).as_encoded_bytes())?)
    }

    /// What a shell must be given to do what the member with this item does.
    fn command_line(&self, item: &str, paths: &Paths) -> Result<String, String> {
        if let Some(kind) = &self.spec.kind {
            return Ok(format!("# a job of the kind {}", kind.name));
        }
        let mut words = Vec::new();
        if let Some(script) = &self.spec.script {
            words.extend(interpreter(script).map(String::from));
            words.push(self.script_file.clone().unwrap_or("SCRIPT".into()));
        }
        words.extend(member_arguments(&self.spec, item, &self.matches(item, paths).paths)?);
        let settings = self.settings(item);
        let env = (!settings.is_empty()).then(|| "env".to_string());
        let words = env.into_iter().chain(settings).chain(words).enumerate();
        Ok(Vec::from_iter(words.map(|(at, word)| quoted(word, at == 0))).join(" "))
    }

    /// Those that are named outright.
    fn outputs(&self, item: &str) -> Vec<String> {
        let named = self.spec.outputs.iter().filter(|output| !has_wildcard(output));
        named.flat_map(|output| Placeholders::of(&self.spec).expand(output, item)).map(|path| plain(&path)).collect()
    }

    /// The paths that the patterns in `{in}` may match. One whose matches are not known yet stands for itself.
    fn matches(&self, item: &str, paths: &Paths) -> Matches {
        let placeholders = Placeholders::of(&self.spec);
        let mut matches = Vec::new();
        let mut unresolved = None;
        for template in self.spec.listed_inputs.iter().filter(|template| is_pattern(template)) {
            let own = self.outputs(item);
            for text in placeholders.expand_pattern(template, item) {
                let pattern = Pattern::new(&text);
                let prefix = pattern.prefix();
                let near = paths.range(prefix.clone()..).take_while(|path| path.starts_with(&prefix));
                let before = matches.len();
                matches.extend(near.filter(|path| pattern.matched(path).is_some() && !own.contains(path)).cloned());
                if matches.len() == before {
                    matches.push(plain(&text));
                    unresolved = Some(text);
                }
            }
        }
        Matches { paths: matches, unresolved }
    }

    /// `NAME=VALUE` for each of the item's variables that the member seems to read.
    fn settings(&self, item: &str) -> Vec<String> {
        let CommandSpec { arguments, columns, script, has_items, .. } = &self.spec;
        if !has_items {
            return Vec::new();
        }
        let placeholders = Placeholders::of(&self.spec);
        let may_read_any = script.is_some() || !arguments.iter().any(|word| placeholders.are_in(word));
        let variables = item_variables(&Row::new(item, columns)).into_iter();
        let read = variables.filter(|(name, _)| may_read_any || arguments.iter().any(|word| word.contains(name)));
        read.map(|(name, value)| format!("{name}={value}")).collect()
    }
}

/// The word as it is if no shell would change it. In a program's place, `=` would make it an assignment.
fn quoted(word: String, is_program: bool) -> String {
    let is_plain =
        |letter: char| letter.is_alphanumeric() || "_-+.,:/@%".contains(letter) || (letter == '=' && !is_program);
    let is_safe = !word.is_empty() && !word.starts_with('=') && word.chars().all(is_plain);
    if is_safe {
        word
    } else if word.contains('\'') && !word.contains(['"', '$', '`', '\\', '!']) {
        format!("\"{word}\"")
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
