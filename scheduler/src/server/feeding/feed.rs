//! The feeding of one job.

use std::collections::hash_map::Entry;
use std::collections::{HashMap, HashSet};

use anagrammer_proto::api::State;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_spec::pattern::Pattern;

use crate::core::{Conflict, Core};
use crate::server::member_inputs::{Maker, made_twice};
use crate::server::{ApiError, App};
use crate::store::{Error, Output, Reader};

/// How far one job has been fed.
pub struct Feed {
    pub job: JobId,
    /// Its `each`, as it was written.
    each: Vec<String>,
    patterns: Vec<Pattern>,
    feeders: Vec<Feeder>,
    /// The items that it had when this began.
    earlier_items: HashSet<String>,
    /// Who has made each match that has been seen since.
    makers: HashMap<String, Member>,
}

struct Feeder {
    maker: Maker,
    /// How far its results have been read.
    cursor: u64,
}

/// What one reading of the feeders gives a job.
struct Portion {
    items: Vec<String>,
    next: Next,
}

#[derive(Clone, PartialEq)]
enum Next {
    /// There is more to read at once.
    ReadOn,
    /// A feeder is still open.
    Wait,
    /// All have succeeded.
    Seal,
    /// All are over, and this one has not succeeded.
    CutShort(JobId),
    /// The job fails, for this reason.
    GiveUp(String),
}

impl Feed {
    pub fn open(reader: &Reader, job: JobId) -> Result<Feed, Error> {
        let each = reader.job_spec(job)?.fed_patterns;
        let feeder = |job| Ok(Feeder { maker: Maker::read(reader, job)?, cursor: 0 });
        Ok(Feed {
            job,
            patterns: each.iter().map(|pattern| Pattern::new(pattern)).collect(),
            each,
            feeders: reader.feeders(job)?.into_iter().map(feeder).collect::<Result<_, Error>>()?,
            earlier_items: reader.items(job)?.iter().map(String::from).collect(),
            makers: HashMap::new(),
        })
    }

    pub fn feeders(&self) -> impl Iterator<Item = JobId> {
        self.feeders.iter().map(|feeder| feeder.maker.job)
    }

    /// Gives the job all that there is now. `None` if it takes no more, unless it is retried.
    pub async fn advance(mut self, app: &App) -> Result<Option<Feed>, ApiError> {
        loop {
            let (feed, portion) = app.read(move |reader| self.read(reader).map(|portion| (self, portion))).await?;
            self = feed;
            let job = self.job;
            let next = portion.next.clone();
            let is_news = !portion.items.is_empty() || !matches!(next, Next::ReadOn | Next::Wait);
            let is_taken = !is_news || app.service.change(move |core| portion.serve(core, job)).await?;
            match next {
                Next::ReadOn if is_taken => {}
                Next::Wait if is_taken => return Ok(Some(self)),
                _ => return Ok(None),
            }
        }
    }

    fn read(&mut self, reader: &Reader) -> Result<Portion, Error> {
        let mut items = Vec::new();
        let mut states = Vec::new();
        let mut has_more = false;
        for position in 0..self.feeders.len() {
            let Feeder { maker, cursor } = &self.feeders[position];
            let state = reader.state(maker.job)?;
            states.push((maker.job, state));
            // Until all its members have succeeded, what one of them reports may be half written.
            if maker.shares_outputs && state != State::Succeeded {
                continue;
            }
            let page = reader.outputs_after(maker.job, *cursor)?;
            self.feeders[position].cursor = page.cursor;
            has_more |= page.has_more;
            for output in page.outputs {
                if let Some((item, first)) = self.note(&output, &mut items) {
                    let reason = format!("each: {}", made_twice(reader, &item, [first, output.maker])?);
                    return Ok(Portion { items: Vec::new(), next: Next::GiveUp(reason) });
                }
            }
        }
        let next = if has_more {
            Next::ReadOn
        } else if !states.iter().all(|(_, state)| state.is_over()) {
            Next::Wait
        } else if let Some((feeder, _)) = states.iter().find(|(_, state)| *state != State::Succeeded) {
            Next::CutShort(*feeder)
        } else if self.makers.is_empty() && self.earlier_items.is_empty() {
            Next::GiveUp(format!("each: the earlier steps made no file that matches {}", self.each.join(" or ")))
        } else {
            Next::Seal
        };
        Ok(Portion { items, next })
    }

    /// Adds the output's match to `items` if it is new. If another member has made it too, gives it and that member.
    fn note(&mut self, output: &Output, items: &mut Vec<String>) -> Option<(String, Member)> {
        let path = output.entry.marked_path();
        let item = self.patterns.iter().find_map(|pattern| pattern.matched(&path))?;
        let shares_outputs = |member: Member| {
            self.feeders.iter().any(|feeder| feeder.maker.job == member.job && feeder.maker.shares_outputs)
        };
        match self.makers.entry(item.into()) {
            Entry::Vacant(new) => {
                items.extend((!self.earlier_items.contains(item)).then(|| item.into()));
                new.insert(output.maker);
                None
            }
            Entry::Occupied(known) => {
                let first = *known.get();
                let is_clash = first != output.maker && !shares_outputs(first) && !shares_outputs(output.maker);
                is_clash.then(|| (item.into(), first))
            }
        }
    }
}

impl Portion {
    /// Says whether the job took the items.
    fn serve(self, core: &mut Core, job: JobId) -> bool {
        match core.append(job, self.items.iter().collect()) {
            Ok(()) => {}
            Err(full @ Conflict::Full(_)) => core.give_up(job, format!("each: {full}")),
            Err(_) => return false,
        }
        match self.next {
            Next::ReadOn | Next::Wait => {}
            Next::Seal => core.seal(job),
            Next::CutShort(feeder) => core.cut_short(job, feeder),
            Next::GiveUp(reason) => core.give_up(job, reason),
        }
        true
    }
}
