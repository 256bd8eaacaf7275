//! One command line as a member of our job: how it is written into an item, and read back from a result.
//!
//! The item's plain values are the arguments, and its parameters are what was made of them. Only `{%}` is still open,
//! as the slot is known only where the member runs.

use anagrammer_proto::api::MemberView;
use anagrammer_proto::row;
use anagrammer_spec::units::MAX_TEXT_BYTES;
use anyhow::ensure;

use super::template::Template;
use super::word::{Values, Word};

/// The parameters. Every job has the first two.
pub(super) const SEQUENCE: &str = "seq";
pub(super) const COMMAND: &str = "command";
const TAG: &str = "tag";
const STDIN_BYTES: &str = "stdin_bytes";
/// With `{%}`: the command for the job log, and the text that stands for the slot there and in the tag.
const LOGGED: &str = "logged";
const SLOT_MARK: &str = "slot_mark";

pub(super) const SEQUENCE_VARIABLE: &str = "PARALLEL_SEQ";
pub(super) const SLOT_VARIABLE: &str = "PARALLEL_JOBSLOT";
/// Keeps the slot's place while the rest is filled in. No argument can hold it.
const OPEN_SLOT: &str = "\0";

/// Makes command lines and their tags.
pub(super) struct Composer {
    pub command: Template,
    pub tag: Option<Word>,
    pub is_piped: bool,
}

/// What is known of a command line before it is made.
pub(super) struct Call {
    pub sequence: u64,
    pub arguments: Vec<String>,
    pub stdin: Option<Vec<u8>>,
}

/// A command line for `--dry-run`.
pub struct Preview {
    /// The text for the shell.
    pub command: String,
    /// Its tag, if there are tags.
    pub tag: Option<String>,
}

impl Composer {
    fn has_slot(&self) -> bool {
        self.command.has_slot() || self.tag.as_ref().is_some_and(Word::has_slot)
    }

    /// The names of an item's parameters, in the order in which [`Composer::item`] gives them.
    pub fn columns(&self) -> Vec<String> {
        let mut columns = vec![SEQUENCE, COMMAND];
        columns.extend(self.tag.is_some().then_some(TAG));
        columns.extend(self.is_piped.then_some(STDIN_BYTES));
        if self.has_slot() {
            columns.extend([LOGGED, SLOT_MARK]);
        }
        columns.into_iter().map(String::from).collect()
    }

    pub fn preview(&self, call: &Call, slot: &str) -> Preview {
        // With `--pipe`, `{}` is an empty argument.
        let arguments = if self.is_piped { vec![""] } else { call.arguments.iter().map(String::as_str).collect() };
        let values = Values { arguments: &arguments, sequence: call.sequence, slot };
        Preview { command: self.command.fill_in(values), tag: self.tag.as_ref().map(|tag| tag.fill_in(values)) }
    }

    pub fn item(&self, call: &Call) -> anyhow::Result<String> {
        let Preview { command, tag } = self.preview(call, OPEN_SLOT);
        let mut mark = String::from("{%}");
        while self.has_slot() && std::iter::once(&command).chain(&tag).any(|text| text.contains(&mark)) {
            mark.insert(1, '%');
        }
        let mut params = vec![call.sequence.to_string(), self.with_slot_from_shell(&command)];
        params.extend(tag.map(|tag| tag.replace(OPEN_SLOT, &mark)));
        params.extend(call.stdin.as_ref().map(|stdin| stdin.len().to_string()));
        if self.has_slot() {
            params.extend([command.replace(OPEN_SLOT, &mark), mark]);
        }
        let is_too_long = params.iter().any(|text| text.len() > MAX_TEXT_BYTES);
        ensure!(!is_too_long, "command {} is too long: the limit is {MAX_TEXT_BYTES} bytes", call.sequence);
        Ok(row::join(call.arguments.iter().chain(&params)))
    }

    /// Has the shell put the slot into the command before it reads that, so that `{%}` works between any quotes.
    fn with_slot_from_shell(&self, command: &str) -> String {
        if !command.contains(OPEN_SLOT) {
            return command.into();
        }
        let pieces = Vec::from_iter(command.split(OPEN_SLOT).map(|piece| self.command.shell.quote(piece)));
        format!("eval {}", pieces.join(&format!("\"${SLOT_VARIABLE}\"")))
    }
}

/// A member, seen as the command line that it was made from.
#[derive(Clone, Copy)]
pub struct Line<'a>(pub &'a MemberView);

impl<'a> Line<'a> {
    /// What `{#}` stood for.
    pub fn sequence(self) -> &'a str {
        self.param(SEQUENCE).unwrap_or_default()
    }

    /// The text that the shell has run.
    pub fn command(self) -> String {
        self.with_slot(self.param(LOGGED).or(self.param(COMMAND)))
    }

    /// What goes before each line of its output.
    pub fn tag(self) -> String {
        self.with_slot(self.param(TAG))
    }

    pub(super) fn stdin_bytes(self) -> &'a str {
        self.param(STDIN_BYTES).unwrap_or("0")
    }

    fn param(self, name: &str) -> Option<&'a str> {
        self.0.params.get(name).map(String::as_str)
    }

    fn with_slot(self, text: Option<&str>) -> String {
        let text = text.unwrap_or_default();
        match (self.param(SLOT_MARK), self.0.attempts.last().and_then(|attempt| attempt.slot)) {
            (Some(mark), Some(slot)) => text.replace(mark, &slot.to_string()),
            _ => text.into(),
        }
    }
}
