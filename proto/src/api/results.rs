//! The lines of a job's stream of results.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{JobView, MemberView, Params};
use crate::command::Output;
use crate::job::Json;
use crate::row;

/// Which of a job's results to stream, and in which order.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ResultsQuery {
    /// Send a `result` line for each result that was stored after the one with this cursor. The default, 0, gives all.
    pub after: Option<u64>,
    /// In place of those, send `member` lines in index order, from this index on.
    pub from: Option<u32>,
    /// Seconds between two `progress` lines, from 0.05 to 60. The default is 1.
    pub progress: Option<f64>,
    /// Send a `finished` line, which has the whole member, in place of each `result` line.
    #[serde(default)]
    pub members: bool,
    /// Also send a `running` line when a member that runs has written more: with `members` for any, and with `from` for
    /// the next one.
    #[serde(default)]
    pub output: bool,
}

/// One line of a job's stream of results.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ResultLine {
    /// The job as it is now: in the first line, and then at a steady interval. It may be over before all its
    /// results have been sent.
    Progress(Box<JobView>),
    /// A member's result. These come in the order in which they were stored.
    Result(MemberResult),
    /// With `from`: a member that has run, once it and all before it are over. Values over 4 KiB are left out.
    Member(MemberView),
    /// With `members`: a member that has its result. Values over 4 KiB are left out.
    Finished(FinishedMember),
    /// With `output`: a member that runs, and has written more.
    Running(RunningMember),
    /// The job, which is over. This is the last line, so a stream without it was broken off.
    End(Box<JobView>),
}

/// A member, in the order in which results were stored.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FinishedMember {
    /// Pass this as `after` to get only the members that finished later.
    pub cursor: u64,
    /// The member, whose last attempt is its result.
    pub member: MemberView,
}

/// How much the server has of the output of an attempt that runs.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RunningMember {
    /// The member. The attempt that runs is the one after those that it lists.
    pub member: MemberView,
    /// What it has written to stdout so far.
    pub stdout: Output,
    /// What it has written to stderr so far.
    pub stderr: Output,
}

/// The attempt that is a member's result. A member that never ran has none.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct MemberResult {
    /// Pass this as `after` to get only the results that were stored later.
    pub cursor: u64,
    /// The member's position in the job, from 0.
    pub index: u32,
    /// The member's array index or line. A batch's are joined by spaces, and with parameters alone it is `lr=0.1 depth=3`.
    pub item: Option<String>,
    /// Its indexes or lines, unless it has exactly one: several in a batch, or none beside its parameters.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub items: Option<Vec<String>>,
    /// Its parameters' values, by name.
    #[serde(default, skip_serializing_if = "Params::is_empty")]
    pub params: Params,
    /// The attempt's number, from 1.
    pub attempt: u32,
    /// Whether the member succeeded.
    pub succeeded: bool,
    /// Where the attempt ran.
    pub host: String,
    /// What the executor reported, as it is stored: an object, or the text of an error if there was no report.
    pub report: Json,
}

impl MemberResult {
    /// Names the member in a message or a tag, as in `a.txt lr=0.1`. `None` in a job without items.
    pub fn label(&self) -> Option<String> {
        let params = self.params.iter().map(|(name, value)| (name, value.as_str()));
        self.item.as_ref().map(|_| row::label(&row::plain_values(&self.item, &self.items), params))
    }
}

/// How to write a job's table of results.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TableQuery {
    /// `csv` by default.
    pub format: TableFormat,
    /// Put the job's name in a first column `step`, so that the rows can join those of a workflow's other steps.
    pub step: bool,
}

/// The formats of a table of results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TableFormat {
    /// A header and rows, with commas between the cells.
    #[default]
    Csv,
    /// The same with tabs.
    Tsv,
    /// One object on each line.
    Json,
}

impl std::fmt::Display for TableFormat {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.serialize(f)
    }
}
