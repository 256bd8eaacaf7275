//! Lets the command line hold any bytes. Texts carry them as [`os_text`] writes them, and paths get them back.

use std::any::TypeId;
use std::ffi::OsString;
use std::io::{self, Write};
use std::path::PathBuf;

use anagrammer_unix::{os_text, stdio};
use clap::builder::{NonEmptyStringValueParser, TypedValueParser};
use clap::{Arg, Command};

/// This process's arguments, each of them valid UTF-8.
pub fn as_text() -> Vec<OsString> {
    std::env::args_os().map(|argument| os_text::encode(argument).into()).collect()
}

/// Makes every `PathBuf` argument of the command, and of those below it, undo [`as_text`].
pub fn decoding_paths(command: Command) -> Command {
    command.mut_args(decoding_path).mut_subcommands(decoding_paths)
}

fn decoding_path(argument: Arg) -> Arg {
    if argument.get_value_parser().type_id() != TypeId::of::<PathBuf>() {
        return argument;
    }
    argument.value_parser(NonEmptyStringValueParser::new().map(|text| os_text::path(&text)))
}

/// Prints the help or the version. Left to itself, clap would exit 0 even if that failed.
pub fn print_help(help: &clap::Error) -> io::Result<()> {
    let mut out = stdio::stdout();
    if out.is_terminal() { help.print() } else { out.write_all(help.to_string().as_bytes()) }
}
