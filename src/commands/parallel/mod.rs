//! `anagrammer parallel`: GNU parallel's command line, run as one job in the foreground.

mod observer;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;

use anagrammer_client::{JobRequest, Text};
use anagrammer_compat::parallel::{
    Line, OTHER_ERROR, Options, Output, Plan, Preview, Translation, translate_arguments,
};
use anagrammer_unix::{os_text, stdio};

use self::observer::Accountant;
use crate::failure::{Failure, is_closed_pipe};
use crate::foreground::{self, Dialect, Grain, Order, Run, Style, Tag, Tagger};
use crate::target::Target;

/// The command's name, and the name of a link to this program that stands for it.
pub const NAME: &str = "parallel";
/// What a shell shows for death by SIGPIPE, which is how GNU parallel ends after `| head`.
const CLOSED_PIPE: u8 = 141;

const AFTER_HELP: &str = "\
Replacement strings:
  {}                       The argument
  {.} {/} {//} {/.}        Without its extension; its base name; its folder; its base name without extension
  {1} {2.} {NAME} {NAME/}  The same, for one source or column
  {#} {%}                  The command's number, and its slot's

The exit status is the number of commands that failed, up to 101, or 255 for any other error.
GNU parallel's other options are refused. The log's options go first, as in `anagrammer -v parallel`.

Try: anagrammer parallel echo {1}-{2} ::: a b ::: 1 2";

/// Run a GNU parallel command line, on this machine or a cluster
#[derive(clap::Args)]
#[command(version, after_help = AFTER_HELP, mut_arg("work_dir", |option| option.hide(true)))]
#[command(mut_arg("ssh", |option| option.short('S').long("sshlogin")))]
pub struct Arguments {
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    needs: Needs,
    #[command(flatten)]
    target: Target,
}

/// What a command may need on a cluster. GNU parallel has none of these names.
#[derive(clap::Args)]
#[group(id = "needs")]
#[command(next_help_heading = "On a cluster")]
struct Needs {
    /// Run in this folder with this environment; every host must share the folder
    #[arg(long)]
    here: bool,
    /// Bring every command this file or folder
    #[arg(long, value_name = "PATH")]
    include: Vec<String>,
    /// Bring each command this file, folder or URI; takes {}, {.}, {/}, {//} and {/.}
    #[arg(long = "in", value_name = "PATH")]
    inputs: Vec<String>,
    /// Bring back only these of the new files; takes the same, and wildcards
    #[arg(long = "out", value_name = "PATH")]
    outputs: Vec<String>,
    /// Cpus for each command [default: 1]
    #[arg(long, value_name = "N")]
    cpus: Option<f64>,
    /// Memory for each command [default: 128M]
    #[arg(long, value_name = "SIZE")]
    mem: Option<String>,
}

/// Whether the program was started under the name `parallel`.
pub fn is_link(program: &OsString) -> bool {
    Path::new(program).file_name().is_some_and(|name| name == NAME)
}

/// Rewrites the words that follow `parallel` for our parser, which has other rules than GNU parallel's.
pub fn translate(words: &[OsString], program: &clap::Command) -> Result<Vec<OsString>, Failure> {
    let words = Vec::from_iter(words.iter().map(|word| word.to_string_lossy().into_owned()));
    let command = program.find_subcommand(NAME).unwrap_or(program);
    let translated = translate_arguments(&words, command).map_err(|error| as_other_error(Failure::Input(error)))?;
    Ok(translated.into_iter().map(OsString::from).collect())
}

/// Prints what the parser has found wrong.
pub fn refuse(mistake: &clap::Error) -> Failure {
    _ = mistake.print();
    Failure::Status(OTHER_ERROR)
}

/// Here the statuses 1 and 2 count failed commands, so errors have another.
fn as_other_error(failure: Failure) -> Failure {
    match &failure {
        Failure::Interrupted | Failure::Status(_) => failure,
        Failure::Run(error) if is_closed_pipe(error) => Failure::Status(CLOSED_PIPE),
        _ => {
            failure.report();
            Failure::Status(OTHER_ERROR)
        }
    }
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    run_commands(arguments).map_err(as_other_error)
}

fn run_commands(Arguments { options, needs, mut target }: Arguments) -> Result<(), Failure> {
    let plan = Plan::new(&options)?;
    if options.control.dry_run {
        return print_commands(plan);
    }
    let Translation { job, feed, has_tags, tally, joblog } = plan.translate(target.is_this_machine())?;
    let Needs { here, include, inputs, outputs, cpus, mem } = needs;
    // For GNU parallel, -j counts on each host.
    let max_running = job.max_running.filter(|slots| *slots == 0 || !target.set_slots_of_hosts(*slots));
    let job = JobRequest { max_running, here, include, inputs, outputs, cpus, mem: mem.map(Text), ..job };
    let shows_progress = options.output.bar || options.output.eta;
    let observer = Accountant::new(tally, joblog, shows_progress, target.is_this_machine());
    let style = style(&options.output, has_tags);
    foreground::run(
        Run { jobs: vec![job], workflow: None, feed: Some(feed), is_resumable: false, style },
        &target,
        observer,
    )
}

fn style(output: &Output, has_tags: bool) -> Style {
    let order = if output.keep_order && !output.ungroup { Order::List } else { Order::Finish };
    let grain = match output {
        Output { ungroup: true, .. } => Grain::Byte,
        Output { line_buffer: true, .. } => Grain::Line,
        _ => Grain::Member,
    };
    let tag = Tag { text: |member| Line(member).tag(), dialect: Dialect::GnuParallel };
    Style { order, grain, tag: has_tags.then_some(tag) }
}

fn print_commands(plan: Plan) -> Result<(), Failure> {
    let mut out = stdio::stdout();
    for preview in plan.previews() {
        let Preview { command, tag } = preview?;
        let line = os_text::decode(&(command + "\n")).into_owned().into_encoded_bytes();
        match tag {
            Some(tag) => Tagger::new(&tag, Dialect::GnuParallel).write(&line, &mut out)?,
            None => out.write_all(&line)?,
        }
    }
    Ok(out.flush()?)
}
