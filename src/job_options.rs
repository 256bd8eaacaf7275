//! The options that describe a job, for `run` and `submit`.

use anagrammer_client::{DEFAULT_SHELL, Feed, JobRequest, JobSources, Literal, Text};
use anagrammer_proto::halt::Halt;
use anagrammer_spec::units::parse_mebibytes;
use anagrammer_transfer::blocks::{BlockSize, MAX_BLOCK_BYTES};
use anagrammer_transfer::lines::Separator;
use anagrammer_unix::os_text;
use anyhow::ensure;

use crate::job_hints;

#[derive(Default, PartialEq, clap::Args)]
#[command(next_help_heading = "The job")]
pub struct JobOptions {
    /// Run once for each index, as in 1-100, 0-100:10 or 1,3,5-9; {} in an argument is the index
    #[arg(long, value_name = "RANGES", conflicts_with = "each_line")]
    array: Vec<String>,
    /// Run once for each line of FILE (- for stdin); {}, {.}, {/}, {//} and {/.} are as in GNU parallel
    #[arg(long, value_name = "FILE")]
    each_line: Vec<String>,
    /// Run once for each file that matches, as in 'raw/*.txt', or that an --after job makes
    #[arg(long, value_name = "PATTERN", conflicts_with_all = ["array", "each_line", "pipe"])]
    each: Vec<String>,
    /// The items of --each-line end in NUL, as from `find -print0`
    #[arg(short = '0', long = "null", requires = "each_line")]
    null: bool,
    /// Cut stdin into blocks of whole lines, and give each to one member on its stdin
    #[arg(long, conflicts_with_all = ["array", "each_line", "input", "param", "table"])]
    pipe: bool,
    /// The size of those blocks, in bytes or with a unit [default: 1M]
    #[arg(long, value_name = "SIZE", value_parser = block_bytes, requires = "pipe", conflicts_with = "batch")]
    block: Option<usize>,
    /// Run once for each value, which is {NAME} and $ANAGRAMMER_PARAM_NAME; repeat it for every combination
    #[arg(long, value_name = "NAME=A,B,C", value_parser = param)]
    param: Vec<(String, Vec<Literal>)>,
    /// Run once for each row of a CSV or TSV file (- for stdin), whose header names the parameters
    #[arg(long, value_name = "FILE")]
    table: Vec<String>,
    /// Give each member up to N lines or indexes; an argument with {} is repeated for each. With --pipe, the lines of a block
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    batch: Option<u32>,
    /// Let TEXT stand for the item, in place of {}
    #[arg(short = 'I', long, value_name = "TEXT")]
    placeholder: Option<String>,
    /// Join the command by spaces, and give it to sh or to this shell; placeholders are quoted
    #[arg(long, value_name = "SHELL", num_args = 0..=1, require_equals = true, default_missing_value = DEFAULT_SHELL)]
    shell: Option<String>,
    /// Run this shell script; what follows -- is then its arguments
    #[arg(long, value_name = "FILE")]
    script: Vec<String>,
    /// Stop at the first member that exits 0 having printed something; its output is the result
    #[arg(long)]
    race: bool,
    /// Run at most N members at once; on this machine, `run` takes it even above the number of cpus
    #[arg(short = 'j', long, alias = "jobs", value_name = "N")]
    max_running: Option<u32>,
    /// Start no more members once N have failed; with now,fail=N, also stop those that run
    #[arg(long, value_name = "N", value_parser = str::parse::<Halt>, conflicts_with = "race")]
    halt: Option<Halt>,
    /// Wait this long between the starts of two members
    #[arg(long, value_name = "DURATION")]
    delay: Option<String>,
    /// Start only once this job has succeeded
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<String>,
    /// Start each member once this job's member with the same item has succeeded
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after_each: Vec<String>,
    /// Start once this job is over, whatever its outcome
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after_any: Vec<String>,
    /// Run in this folder, which every host must share
    #[arg(long, value_name = "DIR")]
    cwd: Option<String>,
    /// Bring each member this file, folder or URI; takes placeholders and wildcards, and {in} lists them all
    #[arg(long = "in", value_name = "PATH")]
    inputs: Vec<String>,
    /// Bring back only these of the new files, or deliver to this URI; takes placeholders and wildcards
    #[arg(long = "out", value_name = "PATH")]
    outputs: Vec<String>,
    /// JSON for the job to read on stdin, or @FILE
    #[arg(long, value_name = "JSON")]
    input: Vec<String>,
    #[command(flatten)]
    needs: Needs,
    /// The program and its arguments; no shell is added without --shell
    #[arg(value_name = "PROGRAM", trailing_var_arg = true)]
    command: Vec<String>,
}

/// What any job may ask for, a command or not.
#[derive(Clone, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "The job")]
pub struct Needs {
    /// Run in this folder with this environment, on any host; every host must share the folder
    #[arg(long, conflicts_with = "fresh")]
    here: bool,
    /// Run in a new folder that has only the declared files, with --env alone
    #[arg(long)]
    fresh: bool,
    /// Cpus for each member [default: 1, or 0.1 for a pipeline]
    #[arg(long, value_name = "N")]
    cpus: Option<f64>,
    /// Memory to set aside for each member; it grows if it must [default: 128M for a command; job-kinds lists the others']
    #[arg(long, value_name = "SIZE")]
    mem: Option<String>,
    /// Kill a member that uses more memory than this; it then fails
    #[arg(long, value_name = "SIZE")]
    max_mem: Option<String>,
    /// Gpus for each member
    #[arg(long, value_name = "N")]
    gpus: Option<u32>,
    /// Lower runs first [default: 2]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// The named queue, which `anagrammer queue` can cap and pause
    #[arg(long, value_name = "NAME")]
    queue: Option<String>,
    /// How often a failed member runs again [default: 0]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// The wait before the first retry, doubled for each further one [default: 1s]
    #[arg(long, value_name = "DURATION")]
    backoff: Option<String>,
    /// Stop an attempt after this long: TERM, then KILL 5 s later
    #[arg(long, value_name = "DURATION")]
    timeout: Option<String>,
    /// A name for listings [default: the program's]
    #[arg(long, value_name = "TEXT")]
    name: Option<String>,
    /// Set a variable; with no =V, pass on your own
    #[arg(long, value_name = "K=V", value_parser = variable)]
    env: Vec<(String, String)>,
    /// Run only where hostname, or this attribute, has this value
    #[arg(long, value_name = "K=V", value_parser = key_and_value)]
    constraint: Vec<(String, String)>,
    /// Run in this Docker image, on Mesos
    #[arg(long, value_name = "NAME")]
    image: Option<String>,
    /// Ship this file or folder for all members
    #[arg(long, value_name = "PATH")]
    include: Vec<String>,
    /// Run this shell command once on each host first, as to build an environment from the includes
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(key, value)| (key.into(), value.into())).ok_or("it must be KEY=VALUE")
}

/// Reads `NAME=A,B,C`. A value has `\,` for a comma of its own.
fn param(text: &str) -> Result<(String, Vec<Literal>), &'static str> {
    let (name, list) = text.split_once('=').ok_or("it must be NAME=A,B,C")?;
    if list.is_empty() {
        return Err("it has no values");
    }
    // No argument has a NUL.
    let list = list.replace("\\,", "\0");
    Ok((name.into(), list.split(',').map(|value| Literal(value.replace('\0', ","))).collect()))
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    key_and_value(text).or_else(|_| {
        let value = std::env::var_os(os_text::decode(text)).ok_or("it must be KEY=VALUE, or a variable that is set")?;
        Ok((text.into(), os_text::encode(value)))
    })
}

fn block_bytes(text: &str) -> Result<usize, String> {
    let bytes = text.parse().or_else(|_| parse_mebibytes(text).map(|size| (size * 1024.0 * 1024.0) as usize))?;
    if (1..=MAX_BLOCK_BYTES).contains(&bytes) { Ok(bytes) } else { Err("it must be from 1 byte to 1G".into()) }
}

/// For an option whose second use would leave work undone without a word.
pub fn at_most_one(option: &str, mut values: Vec<String>) -> anyhow::Result<Option<String>> {
    ensure!(values.len() <= 1, "{option} is given {} times, and a job takes only one", values.len());
    Ok(values.pop())
}

impl JobOptions {
    /// The files that the job's list is read from.
    pub fn list_files(&self) -> impl Iterator<Item = std::path::PathBuf> {
        self.table.iter().chain(&self.each_line).map(|name| os_text::path(name))
    }

    /// The few options that go with a job file, and are for all its jobs.
    pub fn for_job_file(&self) -> anyhow::Result<JobRequest> {
        let Needs { here, fresh, .. } = self.needs;
        let max_running = self.max_running;
        let needs = Needs { here, fresh, ..Needs::default() };
        let allowed = JobOptions { max_running, needs, ..JobOptions::default() };
        ensure!(*self == allowed, "with --file, the file has the command and the job's options");
        Ok(JobRequest { here, fresh, max_running, ..JobRequest::default() })
    }

    /// The job, and with `--pipe` or a list that is still being written, the feed of its members.
    pub fn into_request(self) -> anyhow::Result<(JobRequest, Option<Feed>)> {
        let block_size = match self.batch {
            Some(lines) => BlockSize::Lines(lines as usize),
            None => BlockSize::Bytes(self.block.unwrap_or(1 << 20)),
        };
        let sources = JobSources {
            separator: if self.null { Separator::Nul } else { Separator::LineBreak },
            blocks: self.pipe.then_some(block_size),
            each_line: at_most_one("--each-line", self.each_line)?,
            table: at_most_one("--table", self.table)?,
            script: at_most_one("--script", self.script)?,
            input: at_most_one("--input", self.input)?,
        };
        let job = JobRequest {
            params: self.param.into_iter().collect(),
            batch: self.batch.filter(|_| !self.pipe),
            placeholder: self.placeholder,
            shell: self.shell,
            race: self.race,
            max_running: self.max_running,
            halt: self.halt.map(|halt| Text(halt.to_string())),
            delay: self.delay.map(Text),
            command: self.command.into_iter().map(Text).collect(),
            array: at_most_one("--array", self.array)?.map(Text),
            after: self.after.into_iter().map(Text).collect(),
            after_each: self.after_each.into_iter().map(Text).collect(),
            after_any: self.after_any.into_iter().map(Text).collect(),
            each: self.each.into_iter().map(Text).collect(),
            cwd: self.cwd,
            inputs: self.inputs,
            outputs: self.outputs,
            ..self.needs.into_request()
        };
        job_hints::check_command_line(&job)?;
        let (job, feed) = sources.read_into(job)?;
        job_hints::hint_at_placeholders(std::slice::from_ref(&job));
        Ok((job, feed))
    }
}

impl Needs {
    pub fn into_request(self) -> JobRequest {
        let texts = |pairs: Vec<(String, String)>| pairs.into_iter().map(|(key, value)| (key, Text(value))).collect();
        JobRequest {
            name: self.name,
            here: self.here,
            fresh: self.fresh,
            cpus: self.cpus,
            mem: self.mem.map(Text),
            max_mem: self.max_mem.map(Text),
            gpus: self.gpus.unwrap_or(0),
            priority: self.priority,
            queue: self.queue,
            retries: self.retries.unwrap_or(0),
            backoff: self.backoff.map(Text),
            timeout: self.timeout.map(Text),
            env: texts(self.env),
            image: self.image,
            constraints: texts(self.constraint),
            include: self.include,
            setup: self.setup,
            ..JobRequest::default()
        }
    }
}
