//! Holds each command back until the records made before it are stored.
//!
//! One store is under way at a time. What piles up meanwhile goes into the next, as a group commit. So if
//! three commands are queued when a store begins and two more follow, its end releases the first three.

use std::collections::VecDeque;

use super::{Action, Command, Record};

#[derive(Default)]
pub struct Outbox {
    records: Vec<Record>,
    commands: VecDeque<Command>,
    /// How many of the first commands may go out.
    released: usize,
    /// Set during a store, to the number of commands that wait for it.
    storing: Option<usize>,
}

impl Outbox {
    pub fn record(&mut self, record: Record) {
        self.records.push(record);
    }

    pub fn command(&mut self, command: Command) {
        self.commands.push_back(command);
    }

    pub fn stored(&mut self) {
        self.released += self.storing.take().unwrap_or(0);
    }

    pub fn is_stored(&self) -> bool {
        self.records.is_empty() && self.storing.is_none()
    }

    pub fn poll(&mut self) -> Option<Action> {
        if self.released == 0 && self.storing.is_none() {
            if !self.records.is_empty() {
                self.storing = Some(self.commands.len());
                // The next round will have about as many.
                let next = Vec::with_capacity(self.records.len().next_power_of_two());
                return Some(Action::Store(std::mem::replace(&mut self.records, next)));
            }
            self.released = self.commands.len();
        }
        self.released = self.released.checked_sub(1)?;
        self.commands.pop_front().map(Action::Command)
    }
}
