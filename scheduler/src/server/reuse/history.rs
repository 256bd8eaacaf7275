//! The results of the earlier jobs of one work, by item.
//!
//! An earlier job is read only once the later ones have had nothing for some member. Most often the last one has it all.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::row::Row;
use anagrammer_proto::time::Time;

use super::shared_outputs::{SharedOutputs, SharedState};
use crate::store::{EarlierWork, Error, JobSpec, Reader, StoredResult};

/// No more results than these are kept in memory.
const MAX_CACHED_BYTES: usize = 24 << 20;
/// What a result takes beside its text.
const BYTES_PER_RESULT: usize = 128;
/// A run's state keeps this many earlier results of an item, for when the user goes back to an input.
const VERSIONS_KEPT: usize = 3;

/// Stands for an item. A sweep's parameters count by name, in any order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ItemKey([u8; 12]);

impl ItemKey {
    /// `names` are the job's parameters.
    pub fn new(item: &str, names: &[String]) -> ItemKey {
        let row = Row::new(item, names);
        let mut params = Vec::from_iter(row.params());
        params.sort_unstable();
        let mut hasher = blake3::Hasher::new();
        hasher.update(&row.plain().len().to_le_bytes());
        for text in row.plain().iter().copied().chain(params.into_iter().flat_map(<[&str; 2]>::from)) {
            hasher.update(text.as_bytes()).update(b"\0");
        }
        let mut key = [0; 12];
        hasher.finalize_xof().fill(&mut key);
        ItemKey(key)
    }
}

/// What must be known of an earlier job to judge its results.
pub struct EarlierJob {
    pub spec: JobSpec,
    pub submitted: Time,
    /// False if its results may not say what they were given.
    pub is_hashed: bool,
    pub shared: SharedState,
}

/// An earlier result of an item.
pub struct Candidate {
    pub job: Arc<EarlierJob>,
    pub member: Member,
    pub result: StoredResult,
    /// Where it is in the [`History`].
    pub place: Place,
}

/// A position among the results of one item. The default is the first.
#[derive(Clone, Copy, Default)]
pub struct Place {
    job: usize,
    /// `None` before the item has been looked up in that job.
    entry: Option<usize>,
}

/// The index of one earlier job.
struct Index {
    id: JobId,
    job: Arc<EarlierJob>,
    /// Sorted.
    entries: Vec<Entry>,
    /// How many results of a repeated item, from its first on, need not be looked at again.
    passed: HashMap<ItemKey, usize>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Entry {
    item: ItemKey,
    member: u32,
    has_succeeded: bool,
    /// The resumed job has a member with this item.
    is_asked_for: bool,
    is_taken: bool,
}

pub struct History {
    spec: JobSpec,
    /// Later results are left out. Among them are those of the job's own siblings.
    until: Time,
    unread: VecDeque<Unread>,
    read: Vec<Index>,
    cached: HashMap<Member, StoredResult>,
    cached_bytes: usize,
}

struct Unread {
    work: EarlierWork,
    shared: SharedState,
}

impl History {
    /// Call this before any of the job's members runs, as they change the places that they share.
    pub fn open(reader: &Reader, job: JobId, spec: JobSpec, is_own_server: bool) -> Result<History, Error> {
        let mut unread = VecDeque::new();
        let has_shared_outputs = SharedOutputs::are_in(&spec);
        for work in reader.earlier_works(job, is_own_server)? {
            let record = if has_shared_outputs { reader.shared_outputs(work.job)? } else { None };
            unread.push_back(Unread { work, shared: SharedState::of(record.as_deref()) });
        }
        let until = reader.submitted(job)?;
        Ok(History { spec, until, unread, read: Vec::new(), cached: HashMap::new(), cached_bytes: 0 })
    }

    /// The item's next result from `place` on, which it moves past that one. Newer jobs come first.
    pub fn next(&mut self, reader: &Reader, item: ItemKey, place: &mut Place) -> Result<Option<Candidate>, Error> {
        while place.job < self.read.len() || self.read_next(reader)? {
            let index = &mut self.read[place.job];
            let position = place.entry.unwrap_or_else(|| index.look_up(item));
            let is_repeated = index.entries.get(position + 1).is_some_and(|next| next.item == item);
            let Some(entry) = index.entries.get_mut(position).filter(|entry| entry.item == item) else {
                *place = Place { job: place.job + 1, entry: None };
                continue;
            };
            entry.is_asked_for = true;
            let member = Member::new(index.id, entry.member);
            if is_repeated || index.passed.contains_key(&item) {
                *index.passed.entry(item).or_default() += 1;
            }
            let job = index.job.clone();
            let found = Place { job: place.job, entry: Some(position) };
            place.entry = Some(position + 1);
            if let Some(result) = self.result(reader, member)? {
                return Ok(Some(Candidate { job, member, result, place: found }));
            }
        }
        Ok(None)
    }

    /// Notes that the resumed job has this result, or a copy of it.
    pub fn mark_taken(&mut self, place: Place) {
        if let Some(entry) = place.entry {
            self.read[place.job].entries[entry].is_taken = true;
        }
    }

    /// The earlier jobs that have nothing left which a later run could want.
    pub fn superseded(&self) -> Vec<JobId> {
        // A member that finds its result in a newer job never looks at the older ones.
        let is_asked_for = |entry: &Entry| self.read.iter().any(|index| index.was_asked_for(entry.item));
        let is_superseded = |age: usize, index: &Index| {
            let is_spent = |entry: &Entry| {
                entry.is_taken || ((!entry.has_succeeded || age >= VERSIONS_KEPT) && is_asked_for(entry))
            };
            index.entries.iter().all(is_spent)
        };
        self.read.iter().enumerate().filter(|(age, index)| is_superseded(*age, index)).map(|(_, old)| old.id).collect()
    }

    /// Reads one more job of the same work, and says whether there was one.
    fn read_next(&mut self, reader: &Reader) -> Result<bool, Error> {
        while let Some(Unread { work, shared }) = self.unread.pop_front() {
            let spec = match reader.job_spec(work.job) {
                // It has been pruned meanwhile.
                Err(Error::Unknown(_)) => continue,
                spec => spec?,
            };
            if !work.is_hashed && !self.spec.is_work_of_unhashed(&spec) {
                continue;
            }
            let items = reader.items(work.job)?;
            let names = spec.command().map_or(&[][..], |command| &command.columns);
            let mut entries = Vec::new();
            reader.each_result(work.job, work.since, self.until, |member, result| {
                let item = ItemKey::new(&items.get(member).unwrap_or_default(), names);
                let has_succeeded = result.has_succeeded;
                entries.push(Entry { item, member, has_succeeded, is_asked_for: false, is_taken: false });
                if self.cached_bytes < MAX_CACHED_BYTES {
                    self.cache(Member::new(work.job, member), result);
                }
            })?;
            entries.sort_unstable();
            let job = EarlierJob { spec, submitted: reader.submitted(work.job)?, is_hashed: work.is_hashed, shared };
            self.read.push(Index { id: work.job, job: job.into(), entries, passed: HashMap::new() });
            return Ok(true);
        }
        Ok(false)
    }

    fn result(&mut self, reader: &Reader, member: Member) -> Result<Option<StoredResult>, Error> {
        if !self.cached.contains_key(&member) {
            if self.cached_bytes >= MAX_CACHED_BYTES {
                self.cached.clear();
                self.cached_bytes = 0;
            }
            for (index, result) in reader.results_near(member.job, member.index)? {
                self.cache(Member::new(member.job, index), result);
            }
        }
        Ok(self.cached.get(&member).cloned())
    }

    fn cache(&mut self, member: Member, result: StoredResult) {
        self.cached_bytes += result.report.text().len() + BYTES_PER_RESULT;
        self.cached.insert(member, result);
    }
}

impl Index {
    fn first_of(&self, item: ItemKey) -> usize {
        self.entries.partition_point(|entry| entry.item < item)
    }

    fn was_asked_for(&self, item: ItemKey) -> bool {
        self.entries.get(self.first_of(item)).is_some_and(|entry| entry.item == item && entry.is_asked_for)
    }

    /// The position of the item's first result that is worth a look.
    ///
    /// All members with one item are given the same, so each result is looked at about once, however often it repeats.
    fn look_up(&mut self, item: ItemKey) -> usize {
        self.first_of(item) + self.passed.get(&item).copied().unwrap_or(0)
    }
}
