//! Reads `anagrammer WORD ...` as `anagrammer crawl WORD ...`.

use std::ffi::OsString;

use anagrammer_unix::say;

/// Words that people type when they want a command. All are English, so all are still crawled.
const GUESSES: [&str; 6] = ["status", "list", "start", "stop", "version", "kill"];

pub fn expand(mut arguments: Vec<OsString>, program: &clap::Command) -> Vec<OsString> {
    let text = |at: usize| arguments.get(at).and_then(|argument| argument.to_str());
    let is_command = text(1).is_some_and(|first| {
        ["help", "-h", "--help", "-V", "--version"].contains(&first) || program.find_subcommand(first).is_some()
    });
    if arguments.len() > 1 && (!is_command || text(2).is_some_and(names_master)) {
        if arguments.len() == 2 {
            text(1).and_then(|word| hint(word, program)).inspect(|hint| say!("{hint}"));
        }
        arguments.insert(1, "crawl".into());
    }
    arguments
}

/// `anagrammer crawl local 5` would be ambiguous; it is read as the word "crawl" on this machine.
fn names_master(text: &str) -> bool {
    let is_address = |part: &str| {
        part.rsplit_once(':').is_some_and(|(host, port)| !host.contains('/') && port.parse::<u16>().is_ok())
    };
    text == "local" || text.starts_with("zk://") || (!text.starts_with('-') && text.split(',').all(is_address))
}

fn hint(word: &str, program: &clap::Command) -> Option<String> {
    let mut commands = program.get_subcommands().filter(|command| !command.is_hide_set()).map(clap::Command::get_name);
    match commands.find(|name| strsim::damerau_levenshtein(name, word) <= 1) {
        Some(name) => {
            Some(format!("hint: crawling the word \"{word}\". Did you mean the command `anagrammer {name}`?"))
        }
        None if GUESSES.contains(&word) => Some(format!(
            "hint: \"{word}\" is not a command, so it is crawled as a word. `anagrammer --help` lists the commands."
        )),
        None => None,
    }
}
