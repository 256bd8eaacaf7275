//! Reads `anagrammer WORD ...` as `anagrammer crawl WORD ...`, unless WORD was meant as a command.

use std::ffi::OsString;

use anagrammer_dictionary::WordList;
use anagrammer_unix::say;
use clap::error::ErrorKind;
use strsim::damerau_levenshtein;

/// Our commands, each with what other job tools call it. The empty name is for what no one command does.
const SYNONYMS: [(&str, &str); 21] = [
    ("cancel", "kill stop abort terminate scancel qdel bkill"),
    ("rm", "remove del delete"),
    ("update", "modify qalter bmod"),
    ("release", "unhold"),
    ("jobs", "status stat stats state list ls ps history top squeue sacct qstat bjobs"),
    ("show", "info inspect describe get view details explain"),
    ("logs", "log tail output cat follow attach"),
    ("serve", "server start daemon up master scheduler"),
    ("submit", "add create enqueue apply batch sbatch qsub bsub"),
    ("run", "exec execute launch spawn srun"),
    ("retry", "restart rerun requeue resubmit"),
    ("queue", "pause unpause resume suspend"),
    ("agents", "nodes hosts sinfo"),
    ("drain", "undrain cordon uncordon"),
    ("schedules", "schedule cron crontab"),
    ("fetch", "download pull"),
    ("results", "table export csv"),
    ("wait", "watch await"),
    ("--version", "version"),
    ("--help", "usage commands"),
    ("", "shutdown down clean cleanup clear prune purge reset init config install login tasks dashboard"),
];
/// A name of this length may have two typing mistakes in it, and a shorter one only one.
const LONG_NAME: usize = 6;
/// Nearly any scramble of letters is one mistake away from a name that is shorter than this.
const SHORTEST_MISSPELT_NAME: usize = 4;

/// What a command line says when it is read as a crawl.
struct Reading {
    word: String,
    has_limit: bool,
    /// A master or one of the crawl's own options leaves no doubt.
    is_surely_crawl: bool,
}

/// Inserts `crawl` where it is left out. Ends the program with a usage error if the word was meant as a command.
pub fn expand(mut arguments: Vec<OsString>, program: &clap::Command) -> Vec<OsString> {
    let text = |at: usize| arguments.get(at).and_then(|argument| argument.to_str());
    let is_command = text(1).is_some_and(|first| {
        ["help", "-h", "--help", "-V", "--version"].contains(&first) || program.find_subcommand(first).is_some()
    });
    if arguments.len() < 2 || (is_command && !text(2).is_some_and(names_master)) {
        return arguments;
    }
    let parses = |arguments: &[OsString]| program.clone().try_get_matches_from(arguments).is_ok();
    let also_command = is_command && parses(&arguments);
    // `local` is also the id of the server's own machine.
    if also_command && text(1) == Some("drain") && text(2) == Some("local") {
        return arguments;
    }
    arguments.insert(1, "crawl".into());
    // A job or a queue may be named `local` or `build:42`.
    if also_command && !parses(&arguments) {
        arguments.remove(1);
        return arguments;
    }
    if also_command {
        let [name, master] = [2, 3].map(|at| arguments[at].display());
        say!("hint: crawling the word \"{name}\". For the command, run `anagrammer {name} -- {master}`.");
    }
    if let Some(reading) = read_as_crawl(&arguments[1..], program).filter(|reading| !reading.is_surely_crawl) {
        check_for_command(&reading, program);
    }
    arguments
}

/// Ends the program if the word was meant as a command, and gives a hint if it may have been.
fn check_for_command(reading: &Reading, program: &clap::Command) {
    let word = &reading.word;
    if let Some(command) = intended_command(reading, program) {
        let advice = match command {
            "" => format!("\"{word}\" is not a command. `anagrammer --help` lists the commands."),
            _ if command == word => format!("the command comes before its options: `anagrammer {command} ...`."),
            _ => format!("\"{word}\" is not a command. Did you mean `anagrammer {command}`?"),
        };
        let message = format!("{advice}\nTo crawl the word, run `anagrammer crawl {word}`.\n");
        clap::Error::raw(ErrorKind::InvalidSubcommand, message).exit();
    }
    if let Some(command) = commands(program).find(|name| damerau_levenshtein(name, word) <= 1) {
        say!("hint: crawling the word \"{word}\". Did you mean the command `anagrammer {command}`?");
    }
}

/// Whether what follows a crawl's word is its MASTER, and not its LIMIT.
pub fn is_master(text: &str) -> bool {
    text.contains(':') || text.eq_ignore_ascii_case("local")
}

/// `anagrammer crawl local 5` would be ambiguous; it is read as the word "crawl" on this machine.
fn names_master(text: &str) -> bool {
    // `parallel 'curl {}:8080'` names none.
    let is_host = |host: &str| host.chars().all(|letter| letter.is_alphanumeric() || ".-_[]:@".contains(letter));
    let is_address = |part: &str| {
        part.rsplit_once(':').is_some_and(|(host, port)| is_host(host.trim()) && port.parse::<u16>().is_ok())
    };
    text == "local" || text.starts_with("zk://") || (!text.starts_with('-') && text.split(',').all(is_address))
}

/// Reads as far as it can, since another command's options may follow the word.
fn read_as_crawl(arguments: &[OsString], program: &clap::Command) -> Option<Reading> {
    let crawl = program.find_subcommand("crawl")?.clone().args(program.get_arguments());
    let crawl = crawl.ignore_errors(true).disable_help_flag(true);
    let matches = crawl.try_get_matches_from(arguments).ok()?;
    let is_given = |name| matches.value_source(name) == Some(clap::parser::ValueSource::CommandLine);
    let second = matches.get_one::<String>("second");
    let has_master = second.is_some_and(|text| is_master(text));
    Some(Reading {
        word: matches.get_one::<String>("word")?.clone(),
        has_limit: second.is_some(),
        is_surely_crawl: has_master || ["master", "find", "words", "wordnet"].into_iter().any(is_given),
    })
}

fn commands(program: &clap::Command) -> impl Iterator<Item = &str> {
    let listed = program.get_subcommands().filter(|command| !command.is_hide_set());
    listed.flat_map(|command| std::iter::once(command.get_name()).chain(command.get_all_aliases())).chain(["help"])
}

/// `None` for a word that is to be crawled.
fn intended_command<'a>(Reading { word, has_limit, .. }: &Reading, program: &'a clap::Command) -> Option<&'a str> {
    let synonyms =
        SYNONYMS.iter().flat_map(|(command, synonyms)| synonyms.split(' ').map(move |synonym| (synonym, *command)));
    let mut names = Vec::from_iter(commands(program).map(|command| (command, command)));
    // `job 7` asks about a job, though `job` alone may ask for anagrams.
    let is_meant = |name: &str| name == word || (*has_limit && name.strip_suffix('s') == Some(word));
    let named = names.iter().copied().find(|(name, _)| is_meant(name));
    if let Some((_, command)) = named.or_else(|| synonyms.clone().find(|(synonym, _)| synonym == word)) {
        return Some(command);
    }
    names.extend(synonyms.filter(|(synonym, _)| synonym.len() >= SHORTEST_MISSPELT_NAME));
    let is_shortening = |name: &str| word.len() >= SHORTEST_MISSPELT_NAME && name.starts_with(word.as_str());
    let mistakes = |name: &str| if is_shortening(name) { 1 } else { damerau_levenshtein(name, word) };
    let near = names.into_iter().filter(|(name, _)| mistakes(name) <= if name.len() >= LONG_NAME { 2 } else { 1 });
    let (_, command) = near.min_by_key(|(name, _)| mistakes(name))?;
    WordList::built_in().words().all(|known| known != word).then_some(command)
}
