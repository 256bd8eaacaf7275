//! Turns the options into one job, and the stream of its members.

use std::io::{BufRead, BufReader, Read};
use std::time::Duration;

use anagrammer_client::{Entry, Feed, JobRequest, Text};
use anagrammer_proto::command::SLOT_PLACEHOLDER;
use anagrammer_transfer::blocks::{BlockSize, Blocks, MAX_BLOCK_BYTES};
use anagrammer_unix::{os_text, stdio};
use anyhow::{Context, bail, ensure};

use super::amounts::{Escapes, unescape};
use super::batches::Batches;
use super::halt::Tally;
use super::joblog::{self, Joblog};
use super::line::{COMMAND, Call, Composer, Preview, SEQUENCE, SEQUENCE_VARIABLE, SLOT_VARIABLE};
use super::options::{Input, Options};
use super::records::Table;
use super::shell::{Shell, exported_functions};
use super::sources::{command_of, sources_of};
use super::template::Template;
use super::word::{Syntax, Word, refuse_perl};

const DEFAULT_BLOCK_BYTES: usize = 1 << 20;
/// How many slots `-j0` counts as where a number is needed. It is about what GNU parallel gets with the usual limits.
const MANY_SLOTS: u32 = 250;

/// The arguments or the stdin of one command after another.
type Calls = Box<dyn Iterator<Item = anyhow::Result<Call>> + Send>;

/// What a command line asks for. No more of the input has been read than its first lines.
pub struct Plan<'a> {
    options: &'a Options,
    composer: Composer,
    calls: Calls,
    /// What `-j` comes to, if it was given.
    max_running: Option<u32>,
    slots: u32,
}

/// A plan as a job, with what follows its results.
pub struct Translation {
    /// The job, without its items.
    pub job: JobRequest,
    /// Its items.
    pub feed: Feed,
    /// Whether its members have tags.
    pub has_tags: bool,
    /// Gives the exit status.
    pub tally: Tally,
    /// The file of `--joblog`.
    pub joblog: Option<Joblog>,
}

impl Plan<'_> {
    /// Checks the options, and opens the sources.
    pub fn new(options: &Options) -> anyhow::Result<Plan<'_>> {
        let Options { input, control, .. } = options;
        let (command, lists) = options.words.split_at(command_of(&options.words).len());
        check(options, command, lists)?;
        let skipped = joblog::skipped(control)?;
        let shell = Shell::choose()?;
        let cpus = std::thread::available_parallelism()?.get() as u32;
        let max_running = control.jobs.map(|jobs| jobs.count(cpus));
        let slots = max_running.map_or(cpus, |count| if count == 0 { MANY_SLOTS } else { count });

        let table = (!input.pipe).then(|| Table::open(sources_of(&input.arg_file, lists)?, input)).transpose()?;
        let syntax = Syntax {
            placeholder: options.placeholder.as_deref().unwrap_or("{}"),
            names: table.as_ref().map_or(&[], |table| &table.names),
            repeats_context: input.many_in_context || input.max_replace_args.is_some(),
        };
        let command = Template::new(command, &syntax, options, shell);
        let composer = Composer { command: command.clone(), tag: tag(options, &syntax)?, is_piped: input.pipe };

        let calls: Calls = match table {
            Some(table) => {
                let batches = Batches::new(table.records, command, input, slots as usize).zip(1..);
                Box::new(batches.map(|(arguments, sequence)| Ok(Call { sequence, arguments: arguments?, stdin: None })))
            }
            None => blocks_of_stdin(input)?,
        };
        let calls =
            Box::new(calls.filter(move |call| !call.as_ref().is_ok_and(|call| skipped.contains(&call.sequence))));
        Ok(Plan { options, composer, calls, max_running, slots })
    }

    /// The command lines, for `--dry-run`. The slots take turns.
    pub fn previews(self) -> impl Iterator<Item = anyhow::Result<Preview>> {
        let Plan { composer, calls, slots, .. } = self;
        calls.zip((1..=slots).cycle()).map(move |(call, slot)| Ok(composer.preview(&call?, &slot.to_string())))
    }

    /// Makes the job, and opens the job log. For other machines, the job brings along what the shell needs.
    pub fn translate(self, is_for_this_machine: bool) -> anyhow::Result<Translation> {
        let Plan { options, composer, mut calls, max_running, .. } = self;
        let control = &options.control;
        let halt = control.halt.unwrap_or_default();
        let mut total = 0;
        if halt.needs_total() {
            let all = calls.collect::<anyhow::Result<Vec<_>>>()?;
            total = all.len() as u64;
            calls = Box::new(all.into_iter().map(Ok));
        }
        let tally = Tally::new(halt, total);

        let shell = &composer.command.shell;
        let seconds = |time: Option<Duration>| time.filter(|time| !time.is_zero()).map(|time| time.as_secs_f64());
        let member_env = [(SEQUENCE_VARIABLE, format!("{{{SEQUENCE}}}")), (SLOT_VARIABLE, SLOT_PLACEHOLDER.into())];
        let functions = exported_functions().filter(|_| !is_for_this_machine);
        let job = JobRequest {
            name: Some("parallel".into()),
            shell: Some(if is_for_this_machine { shell.path.clone() } else { shell.portable_name().into() }),
            command: vec![Text(format!("{{{COMMAND}}}"))],
            items: Some(Vec::new()),
            columns: Some(composer.columns()),
            member_env: member_env.into_iter().map(|(name, value)| (name.into(), Text(value))).collect(),
            env: functions.map(|(name, body)| (name, Text(body))).collect(),
            keep_background: true,
            pipe: options.input.pipe,
            max_running,
            halt: tally.halt_of_job().map(Text),
            delay: seconds(control.delay).map(|seconds| Text(seconds.to_string())),
            timeout: seconds(control.timeout).map(|seconds| Text(seconds.to_string())),
            // GNU parallel counts the first try too, and takes 0 as for ever.
            retries: control.retries.map_or(0, |tries| tries.wrapping_sub(1)),
            backoff: control.retries.map(|_| Text("0".into())),
            ..JobRequest::default()
        };
        let has_tags = composer.tag.is_some();
        let entry = move |call: Call| Ok(Entry { item: composer.item(&call)?, stdin: call.stdin });
        let feed = Box::new(calls.map(move |call| entry(call?)));
        Ok(Translation { job, feed, has_tags, tally, joblog: Joblog::open(control)? })
    }
}

/// Refuses what we do not have, and what would otherwise have no effect.
fn check(options: &Options, command: &[String], lists: &[String]) -> anyhow::Result<()> {
    let Options { input, control, output, .. } = options;
    refuse_perl(&command.join(" "))?;
    refuse_perl(output.tagstring.as_deref().unwrap_or_default())?;
    ensure!(options.placeholder.as_deref() != Some(""), "-I needs a text that is not empty");
    if let Some(header) = input.header.as_ref().filter(|header| *header != ":") {
        bail!("--header {header} is not supported, only `--header :`");
    }
    if !input.pipe {
        ensure!(input.block.is_none(), "--block needs --pipe");
        return Ok(());
    }
    ensure!(!command.is_empty(), "--pipe needs a command");
    ensure!(input.block != Some(0), "--block must be at least 1");
    let clashes = [
        ("::: or ::::", !lists.is_empty()),
        ("--arg-file", !input.arg_file.is_empty()),
        ("--link", input.link),
        ("--null", input.null),
        ("--delimiter", input.delimiter.is_some()),
        ("--colsep", input.colsep.is_some()),
        ("-m or -X", input.many || input.many_in_context),
        ("a percentage in --halt", control.halt.unwrap_or_default().needs_total()),
    ];
    match clashes.into_iter().find(|(_, is_given)| *is_given) {
        Some((name, _)) => bail!("--pipe reads lines from stdin as they come, and is not supported with {name}"),
        None => Ok(()),
    }
}

fn tag(Options { output, .. }: &Options, syntax: &Syntax) -> anyhow::Result<Option<Word>> {
    let text = match output.tagstring.as_deref().filter(|text| !text.is_empty()) {
        _ if output.ungroup => return Ok(None),
        Some(text) => os_text::encode_bytes(&unescape(text, Escapes::Few)),
        None if output.tag => syntax.placeholder.into(),
        None => return Ok(None),
    };
    ensure!(!text.contains('\0'), "a NUL in --tagstring is not supported");
    let tag = Word::parse(&text, syntax);
    ensure!(!(tag.has_slot() && output.line_buffer), "{{%}} in --tagstring is not supported with --line-buffer");
    Ok(Some(tag))
}

fn blocks_of_stdin(input: &Input) -> anyhow::Result<Calls> {
    let size = match input.per_command() {
        Some(lines @ 1..) => BlockSize::Lines(lines),
        _ => BlockSize::Bytes(input.block.unwrap_or(DEFAULT_BLOCK_BYTES)),
    };
    let mut stdin = BufReader::new(stdio::stdin());
    let mut header = Vec::new();
    if input.header.is_some() {
        let mut start = stdin.by_ref().take(MAX_BLOCK_BYTES as u64);
        start.read_until(b'\n', &mut header).context("cannot read stdin")?;
        ensure!(start.limit() > 0, "the header on stdin is over {MAX_BLOCK_BYTES} bytes");
    }
    Ok(Box::new(Blocks::new(stdin, size).zip(1..).map(move |(block, sequence)| {
        let block = block.context("cannot read stdin")?;
        let stdin = if header.is_empty() { block } else { [&header[..], &block].concat() };
        Ok(Call { sequence, arguments: Vec::new(), stdin: Some(stdin) })
    })))
}
