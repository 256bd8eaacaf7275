//! The part of an attempt's result that a table shows. Reading no more than this saves much of a table's time.

use anagrammer_proto::command::{CommandResult, Output};
use anagrammer_proto::time::Time;
use serde::Deserialize;

use super::members::result_of;
use super::rows::AttemptRow;

/// The fields of the same names in [`CommandResult`].
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct BriefResult {
    /// When the attempt began. This also names its value's file.
    pub started: Time,
    ended: Time,
    /// Set if the process exited.
    pub exit_code: Option<i32>,
    #[serde(rename = "cpu_us")]
    cpu_micros: Option<u64>,
    peak_kib: Option<u64>,
    /// The JSON value that it returned.
    pub value: Output,
}

impl BriefResult {
    /// How long the attempt took, if its host has reported that.
    pub(super) fn seconds(&self) -> Option<f64> {
        self.figures().seconds()
    }

    /// A result with its times and its usage, and nothing else.
    pub fn figures(&self) -> CommandResult {
        let BriefResult { started, ended, cpu_micros, peak_kib, .. } = *self;
        CommandResult { started, ended, cpu_micros, peak_kib, ..CommandResult::default() }
    }
}

/// Reads a row's list of attempts.
pub(super) fn parse(list: &str, is_opaque: bool) -> serde_json::Result<Vec<AttemptRow<BriefResult>>> {
    if !is_opaque && let Ok(attempts) = serde_json::from_str(list) {
        return Ok(attempts);
    }
    // Some result is not a command's, or is only the text of an error.
    let shorten = |attempt: AttemptRow| {
        let CommandResult { started, ended, exit_code, cpu_micros, peak_kib, value, .. } =
            result_of(&attempt, is_opaque);
        attempt.with_result(BriefResult { started, ended, exit_code, cpu_micros, peak_kib, value })
    };
    Ok(serde_json::from_str::<Vec<_>>(list)?.into_iter().map(shorten).collect())
}

/// The same, but it gives none if it is plain at a glance that none has a value.
pub(super) fn parse_for_values(list: &str, is_opaque: bool) -> serde_json::Result<Vec<AttemptRow<BriefResult>>> {
    if is_opaque || list.contains("\"value\"") { parse(list, is_opaque) } else { Ok(Vec::new()) }
}
