//! Runs the members of jobs of calls. Each goes to an interpreter that is warm, if its pool has one on this host.
//!
//! | Part | Does |
//! |---|---|
//! | `interpreter` | Starts the process, and exchanges frames with it |
//! | `idle` | Keeps interpreters between calls |
//! | `needs` | Finds the results of the calls that a call needs |
//! | `values` | Brings large values to the interpreter, and takes them to the server |

mod attempt;
mod idle;
mod interpreter;
mod needs;
mod values;

use std::sync::Arc;

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::job::Outcome;

use self::attempt::CallAttempt;
use self::idle::{Idle, Recipe};
use self::needs::RecentResults;
use super::context::MemberContext;
use super::work_folder::WorkFolder;

/// What an executor keeps from one call to the next.
#[derive(Default)]
pub struct Calls {
    idle: Idle,
    recent: RecentResults,
}

impl Calls {
    /// `spec` is the member's own, which must have calls.
    pub fn run(&self, member: MemberContext, spec: &Arc<CommandSpec>, work_folder: &WorkFolder) -> Outcome {
        CallAttempt::new(member, self, Recipe::new(member.work, spec), work_folder).run()
    }

    /// Ends the idle interpreters that may still have memory on these gpus.
    pub fn free_gpus(&self, gpus: &[String]) {
        self.idle.end_those_with(gpus);
    }

    /// Ends all idle interpreters.
    pub fn clean_up(&self) {
        self.idle.end_all();
    }
}
