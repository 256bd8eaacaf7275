//! Notices a command that was written for other options than it has, or for GNU parallel.

use anagrammer_client::{JobRequest, Text};
use anagrammer_spec::placeholders::{ITEM_PLACEHOLDER, Placeholders, is_built_in, is_shell};
use anagrammer_spec::units::is_digits;
use anagrammer_unix::say;
use anyhow::bail;

/// What starts a list of arguments for GNU parallel.
const SOURCE_MARKS: [&str; 4] = [":::", "::::", ":::+", "::::+"];
/// Ours for the same.
const SOURCE_OPTIONS: [&str; 5] = ["--array", "--each-line", "--each", "--param", "--table"];
/// The programs that take those themselves.
const PARALLELS: [&str; 3] = ["parallel", "env_parallel", "parset"];

/// Refuses a command line that would run, but not as it was meant to.
pub fn check_command_line(job: &JobRequest) -> anyhow::Result<()> {
    let words = words(job);
    if let Some(mark) = own_words(&words).iter().find(|word| SOURCE_MARKS.contains(word)) {
        bail!(
            "{mark} is GNU parallel's, and would be passed to the program as text. \
             Use `anagrammer parallel COMMAND {mark} ...`, or give the values with --each-line or --param"
        );
    }
    if let [shell, "--", ..] = words[..]
        && job.shell.is_some()
        && is_shell(shell)
    {
        bail!("to name the shell, write --shell={shell}");
    }
    Ok(())
}

/// Gives a hint about the first placeholder that nothing fills in. It may be meant as text, so the jobs still run.
pub fn hint_at_placeholders(jobs: &[JobRequest]) {
    if let Some(hint) = jobs.iter().filter(|job| job.kind.is_none()).find_map(first_hint) {
        say!("hint: {hint}");
    }
}

/// `each` only names files, so one who comes from make would expect more of `--resume` than it does.
pub fn hint_at_undeclared_items(jobs: &[JobRequest]) {
    let declares_none = |job: &&JobRequest| job.resume && !job.each.is_empty() && job.inputs.is_empty();
    if let Some(job) = jobs.iter().find(declares_none) {
        let name = job.name.as_ref().map_or("a job".into(), |name| format!("step {name:?}"));
        say!("hint: {name} has each but no in, so --resume does not notice when its files change. Add \"{{}}\" to in.");
    }
}

fn first_hint(job: &JobRequest) -> Option<String> {
    let words = words(job);
    let placeholders = Placeholders::of_request(job);
    if own_words(&words).len() < words.len() {
        return None;
    }
    let has_source = placeholders.for_item().is_some() || !placeholders.params().is_empty();
    let late_source =
        words.iter().find(|word| SOURCE_OPTIONS.iter().any(|option| word.split('=').next() == Some(option)));
    if let Some(option) = late_source.filter(|_| !has_source && words.iter().any(|word| word.contains('{'))) {
        return Some(format!("{option} is passed to {}, as options go before the command.", words[0]));
    }
    if let Some(text) = job.placeholder.as_ref().filter(|_| placeholders.for_item().is_none()) {
        return Some(format!("{text} stays as it is, as the job has neither --each-line nor --array."));
    }
    let placeholders = if job.inputs.is_empty() { placeholders } else { placeholders.with_inputs(&[]) };
    let templates = job.command.iter().map(|Text(word)| word).chain(&job.inputs).chain(&job.outputs);
    let mut braces = templates.flat_map(|template| template.match_indices('{').map(|(at, _)| template.split_at(at)));
    braces.find_map(|(before, rest)| {
        let written = &rest[..=rest.find('}')?];
        let is_text = placeholders.are_in(written) || before.ends_with(['$', '%', '@', '\\', '^']);
        if is_text { None } else { hint(written, before, &placeholders) }
    })
}

/// For a text in braces that is no placeholder of the job's, and what comes `before` it in its argument.
fn hint(written: &str, before: &str, placeholders: &Placeholders) -> Option<String> {
    let name = &written[1..written.len() - 1];
    let params = placeholders.params();
    // As opposed to `a{2}` in a pattern, or `\cite{key}`.
    let starts_word = before.is_empty() || before.ends_with([' ', '=', '/']);
    let is_name =
        name.starts_with(char::is_alphabetic) && name.chars().all(|letter| letter.is_alphanumeric() || letter == '_');
    let is_misspelt = params.iter().any(|param| param.to_lowercase() == name.to_lowercase());
    let reason = match name {
        // With -I, that is what was asked for.
        _ if written == ITEM_PLACEHOLDER && placeholders.for_item().is_some() => return None,
        _ if is_built_in(written) => "the job has neither --each-line nor --array".into(),
        _ if starts_word && (["#", "%"].contains(&name) || is_digits(name)) => {
            "only `anagrammer parallel` fills it in".into()
        }
        "in" => "the job has no --in".into(),
        "out" | "output" | "input" if params.is_empty() && starts_word => "only {in} stands for files".into(),
        // These are awk's.
        "print" | "next" | "exit" if !is_misspelt => return None,
        _ if !params.is_empty() && (is_name || is_misspelt) => {
            format!("the parameters are {{{}}}", params.join("}, {"))
        }
        _ if is_name && starts_word => "no --param or --table has that name".into(),
        _ => return None,
    };
    Some(format!("{written} stays as it is, as {reason}."))
}

/// The command's words, as its program or its shell would split them, quotes aside.
fn words(job: &JobRequest) -> Vec<&str> {
    let arguments = job.command.iter().map(|Text(word)| word.as_str());
    if job.shell.is_some() { arguments.flat_map(str::split_whitespace).collect() } else { arguments.collect() }
}

/// The words before any that starts GNU parallel, or ours. Those after it are that program's business.
fn own_words<'a>(words: &'a [&'a str]) -> &'a [&'a str] {
    let is_parallel = |word: &&str| word.rsplit('/').next().is_some_and(|name| PARALLELS.contains(&name));
    &words[..words.iter().position(is_parallel).unwrap_or(words.len())]
}
