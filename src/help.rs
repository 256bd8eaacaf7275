//! The program's own `--help`, which lists the commands under headings. clap would put all in one list.

use std::fmt::Write;

use clap::Command;

/// Each heading, and the first command under it. The commands come in the order of their definitions.
const HEADINGS: [(&str, &str); 6] = [
    ("Run jobs", "run"),
    ("Follow and manage a server's jobs", "jobs"),
    ("Set up servers and hosts", "serve"),
    ("Run the built-in kinds of job", "mapreduce"),
    ("Find anagrams", "crawl"),
    ("Get help", "completions"),
];

/// Gives `program` a help text with [`HEADINGS`].
pub fn with_headings(program: Command) -> Command {
    let header = program.get_styles().get_header();
    let literal = program.get_styles().get_literal();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    let commands = program.get_subcommands().filter(|command| !command.is_hide_set());
    for command in commands {
        let name = command.get_name();
        if let Some((heading, _)) = HEADINGS.iter().find(|(_, first)| *first == name) {
            _ = writeln!(template, "\n{header}{heading}:{header:#}");
        }
        _ = writeln!(template, "  {literal}{name:12}{literal:#} {}", command.get_about().cloned().unwrap_or_default());
    }
    _ = writeln!(template, "  {literal}{:12}{literal:#} Print this help, or a command's", "help");
    _ = write!(template, "\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    program.help_template(template)
}
