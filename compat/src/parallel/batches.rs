//! Shares the records out among the commands, for `-n`, `-N`, `-m` and `-X`.

use std::collections::VecDeque;

use anagrammer_unix::os_text;

use super::Record;
use super::options::Input;
use super::records::Records;
use super::template::Template;
use super::word::Values;

/// The longest command to which arguments are added. It is GNU parallel's limit on Linux, so both cut at the same places.
const FULL_COMMAND_BYTES: usize = 63_663;

/// Gives the arguments of one command after another.
pub(super) struct Batches {
    records: Records,
    template: Template,
    /// Those that have been read, and not yet given to a command.
    waiting: VecDeque<Record>,
    waiting_bytes: usize,
    most_records: usize,
    /// With `-N0`, each command uses a record up and gets its arguments as empty ones.
    drops_arguments: bool,
    /// With `-m` and `-X`, the last batch is shared among this many commands, so that no slot is idle.
    spread: Option<usize>,
    given: u64,
    /// How many records the latest command got.
    latest_count: usize,
}

impl Batches {
    pub fn new(records: Records, template: Template, input: &Input, slots: usize) -> Batches {
        let takes_many = input.many || input.many_in_context;
        let asked = input.per_command();
        Batches {
            records: Box::new(records.fuse()),
            template,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            most_records: asked.unwrap_or(if takes_many { usize::MAX } else { 1 }).max(1),
            drops_arguments: asked == Some(0),
            spread: takes_many.then_some(slots),
            given: 0,
            latest_count: 0,
        }
    }

    fn next_batch(&mut self) -> anyhow::Result<Option<Vec<String>>> {
        while self.waiting.len() < self.most_records && self.waiting_bytes <= FULL_COMMAND_BYTES && self.read()? {}
        if self.waiting.is_empty() {
            return Ok(None);
        }
        let mut count = self.count_fitting();
        if let Some(slots) = self.spread
            && count == self.waiting.len()
            && !self.read()?
        {
            count = count.div_ceil(slots);
            self.most_records = count;
            self.spread = None;
        }
        let arguments = Vec::from_iter(self.waiting.drain(..count).flatten());
        self.waiting_bytes -= bytes_of(&arguments);
        self.given += 1;
        self.latest_count = count;
        Ok(Some(if self.drops_arguments { vec![String::new(); arguments.len()] } else { arguments }))
    }

    /// Reads one more record, if there is one.
    fn read(&mut self) -> anyhow::Result<bool> {
        let Some(record) = self.records.next().transpose()? else { return Ok(false) };
        self.waiting_bytes += bytes_of(&record);
        self.waiting.push_back(record);
        Ok(true)
    }

    /// How many of the waiting records the next command takes. It takes one however long that is.
    fn count_fitting(&self) -> usize {
        let fits = |count: &usize| {
            let arguments = Vec::from_iter(self.waiting.iter().take(*count).flatten().map(String::as_str));
            let command = self.template.fill_in(Values { arguments: &arguments, sequence: self.given + 1, slot: "1" });
            byte_length(&command) <= FULL_COMMAND_BYTES
        };
        let most = self.waiting.len().min(self.most_records);
        // Arguments tend to be alike, so this mostly saves the search.
        let latest = self.latest_count;
        if (1..most).contains(&latest) && fits(&latest) && !fits(&(latest + 1)) {
            return latest;
        }
        if most == 1 || fits(&most) { most } else { 1 + Vec::from_iter(2..most).partition_point(fits) }
    }
}

/// The least that the arguments add to a command.
fn bytes_of(arguments: &[String]) -> usize {
    arguments.iter().map(|argument| byte_length(argument) + 1).sum()
}

fn byte_length(text: &str) -> usize {
    os_text::decode(text).len()
}

impl Iterator for Batches {
    type Item = anyhow::Result<Vec<String>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().transpose()
    }
}
