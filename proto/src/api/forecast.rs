//! What a dry run learns from a server about jobs that resume.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// What would become of one job's members.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Forecast {
    /// The job's name.
    pub name: String,
    /// The members that would or might run, in order.
    pub prospects: Vec<Prospect>,
    /// How many would be reused.
    pub reused: u32,
    /// The items that follow the job's own, from the outputs of the members that would be reused.
    pub fed_items: Vec<String>,
    /// Whether members that run may give it further items.
    pub may_grow: bool,
}

/// Consecutive members that would run for one reason.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Prospect {
    /// Their indexes.
    pub members: Range<u32>,
    /// Why, for people to read.
    pub reason: String,
    /// False if they are reused after all when what they need comes out the same.
    pub is_certain: bool,
}
