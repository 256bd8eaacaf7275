//! A job's failed members, in groups that seem to have one cause: they ended alike, and so did their stderr.

use anagrammer_proto::api::{self, MemberView};
use anagrammer_proto::command::Channel;
use anagrammer_proto::job::Member;
use axum::Json;
use axum::extract::{Path, State};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::{Context, Reply, screens};
use crate::server::terminal;
use crate::store::{Logs, MemberQuery, StateFolder, StoredMember};

const MOST_READ: u32 = 10_000;
const GROUPS_SHOWN: usize = 20;
const MEMBERS_SHOWN: usize = 5;
const END_OF_STDERR: screens::Limits = screens::Limits { bytes: 2000, lines: 8, counts_returns: false };

/// The causes of a job's failures.
#[derive(Serialize, JsonSchema)]
pub struct Failures {
    /// The twenty largest groups, largest first.
    groups: Vec<Group>,
    /// How many groups there are.
    group_count: usize,
    /// How many members have been looked at: the first ten thousand that have failed.
    members: usize,
}

#[derive(Serialize, JsonSchema)]
struct Group {
    /// How the first of them ended.
    ending: String,
    /// The end of its stderr.
    stderr: String,
    count: u32,
    /// The first few, each as its index and its name.
    members: Vec<(u32, Option<String>)>,
}

pub async fn show(State(app): Context, Path(reference): Path<String>) -> Reply<Failures> {
    let job = app.find(reference).await?;
    let query = MemberQuery { state: Some(api::State::Failed), ..MemberQuery::default() };
    let failed = app.read(move |reader| reader.members(&reader.job(job)?, &query, MOST_READ)).await?;
    let group = move || {
        let members = failed.len();
        let mut groups = IndexMap::new();
        for stored in failed {
            let stderr = end_of_stderr(&app.folder, Member::new(job, stored.index), &stored);
            let member = MemberView::from(stored);
            let Some(attempt) = member.attempts.last() else { continue };
            let last_line = stderr.trim_end().rsplit(['\n', '\r']).next().unwrap_or_default();
            let cause =
                (attempt.exit_code, [&attempt.ending, last_line].map(|text| without_particulars(text, &member)));
            let new = || Group { ending: attempt.ending.clone(), stderr, count: 0, members: Vec::new() };
            let group = groups.entry(cause).or_insert_with(new);
            group.count += 1;
            group.members.extend((group.members.len() < MEMBERS_SHOWN).then(|| (member.index, member.label())));
        }
        let group_count = groups.len();
        let mut groups = Vec::from_iter(groups.into_values());
        groups.sort_by_key(|group| std::cmp::Reverse(group.count));
        groups.truncate(GROUPS_SHOWN);
        groups.iter_mut().for_each(|group| group.stderr = terminal::plain(&group.stderr));
        Json(Failures { groups, group_count, members })
    };
    Ok(tokio::task::spawn_blocking(group).await?)
}

fn end_of_stderr(folder: &StateFolder, member: Member, stored: &StoredMember) -> String {
    let extents = Logs { folder, member }.extents(stored.attempts.len(), stored.attempts.last(), Channel::Stderr);
    let page = extents
        .and_then(|extents| screens::page(&extents, extents.last().map_or(0, |extent| extent.end), END_OF_STDERR));
    page.map_or_else(|error| format!("its stderr cannot be read: {error}"), |(_, text)| text)
}

/// The words that are the same for other members: those with no digit, outside folders' names, and none of its own values.
fn without_particulars(text: &str, member: &MemberView) -> String {
    let own = Vec::from_iter(member.item.iter().chain(member.params.values()).flat_map(|value| words(value)));
    let is_general = |word: &&str| !word.contains(|letter: char| letter.is_ascii_digit()) && !own.contains(word);
    let without_folders = text.split_whitespace().filter_map(|part| part.rsplit('/').next());
    Vec::from_iter(without_folders.flat_map(words).filter(is_general)).join(" ")
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty())
}
