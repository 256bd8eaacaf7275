//! Environment variables that commands and job kinds get alike.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::Command;

use anagrammer_proto::row::Row;
use anagrammer_spec::items::param_variable;
use anagrammer_unix::os_text::decode;

/// For a job that brings no PATH, so that its environment is the same on every host.
pub const STOCK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
const ITEM_VARIABLE: &str = "ANAGRAMMER_ITEM";
/// Names the file to which a member may write its value.
pub const RESULT_VARIABLE: &str = "ANAGRAMMER_RESULT";

/// Gives a member its plain values, one a line, and each of its parameters.
pub fn set_item_variables(command: &mut Command, row: &Row) {
    match row.plain() {
        [] => command.env_remove(ITEM_VARIABLE),
        plain => command.env(ITEM_VARIABLE, decode(&plain.join("\n"))),
    };
    for (name, value) in row.params() {
        command.env(decode(&param_variable(name)), decode(value));
    }
}

/// A spec's variables, as the system takes them.
pub fn variables(env: &BTreeMap<String, String>) -> impl Iterator<Item = (Cow<'_, OsStr>, Cow<'_, OsStr>)> {
    env.iter().map(|(name, value)| (decode(name), decode(value)))
}
