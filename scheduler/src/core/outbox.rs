//! Holds each command back until the records made before it are stored.
//!
//! One store is under way at a time. What piles up meanwhile goes into the next, as a group commit.

use std::collections::VecDeque;

use super::{Action, Command, Record};

#[derive(Default)]
pub struct Outbox {
    records: Vec<Record>,
    commands: Vec<Command>,
    /// Set during a store, to the commands that wait for it.
    storing: Option<Vec<Command>>,
    ready: VecDeque<Command>,
}

impl Outbox {
    pub fn record(&mut self, record: Record) {
        self.records.push(record);
    }

    pub fn command(&mut self, command: Command) {
        self.commands.push(command);
    }

    pub fn stored(&mut self) {
        self.ready.extend(self.storing.take().unwrap_or_default());
    }

    pub fn is_stored(&self) -> bool {
        self.records.is_empty() && self.storing.is_none()
    }

    pub fn poll(&mut self) -> Option<Action> {
        if self.ready.is_empty() && self.storing.is_none() {
            if !self.records.is_empty() {
                self.storing = Some(std::mem::take(&mut self.commands));
                return Some(Action::Store(std::mem::take(&mut self.records)));
            }
            self.ready.extend(self.commands.drain(..));
        }
        self.ready.pop_front().map(Action::Command)
    }
}
