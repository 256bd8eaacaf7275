//! What one step needs: members of other steps, and source files.

mod search;

use std::collections::{BTreeMap, BTreeSet};

use anagrammer_proto::api::{FedBy, JobRequest, Text};

use self::search::Search;
use crate::links::LinkList;
use crate::{Planner, after_each};

#[derive(Default)]
pub struct Needs {
    step: usize,
    pub by_step: BTreeMap<usize, Need>,
    /// The files and folders on disk that its `in` names or matches.
    sources: BTreeSet<String>,
    /// The keys of those that a member may also write.
    pub rewritten: BTreeSet<String>,
    /// Whether an input is missing that a job in `after` may make without saying so.
    has_undeclared_input: bool,
}

/// What a step needs of one other.
pub struct Need {
    links: LinkList,
    /// It is not known which members, so it is all of them.
    is_whole: bool,
    /// The files are there already, and the other step only may write them, or write into their folder.
    pub is_guess: bool,
    /// The key of one of the files.
    pub file: Option<String>,
}

impl Needs {
    pub fn of(planner: &Planner, index: usize, job: &JobRequest) -> Result<Needs, String> {
        let step = &planner.steps[index];
        let mut needs = Search::run(planner, index, job)?;
        for &feeder in &step.feeders {
            needs.on(feeder, step.each.first().map(String::as_str), false);
        }
        for &earlier in &step.after_each {
            needs.on(earlier, None, false).links.extend(after_each::links(step, &planner.steps[earlier])?);
        }
        Ok(needs)
    }

    fn on(&mut self, step: usize, file: Option<&str>, is_guess: bool) -> &mut Need {
        let new = || Need { links: LinkList::default(), is_whole: false, is_guess, file: file.map(String::from) };
        let need = self.by_step.entry(step).or_insert_with(new);
        if need.is_guess && !is_guess {
            need.is_guess = false;
            need.file = file.map(String::from);
        }
        need
    }

    pub fn write_into(self, job: &mut JobRequest, planner: &Planner) {
        let step = &planner.steps[self.step];
        let after = BTreeSet::from_iter(job.after.iter().map(|Text(reference)| reference.clone()));
        for (index, need) in self.by_step {
            let reference = &planner.steps[index].reference;
            job.file_makers.extend(need.file.is_some().then(|| reference.clone()));
            let is_in_after = after.contains(reference);
            let is_whole = need.is_whole || (is_in_after && self.has_undeclared_input);
            let is_feeder = step.feeders.contains(&index);
            if is_whole && !is_in_after && !job.after_any.iter().any(|Text(other)| other == reference) {
                job.after.push(reference.into());
            }
            if is_feeder && !is_whole {
                job.after.retain(|Text(other)| other != reference);
            }
            if is_feeder || !is_whole {
                let links = job.links.entry(reference.clone()).or_default();
                links.extend(need.links.into_links().into_iter().filter(|_| !is_whole));
            }
        }
        if !step.feeders.is_empty() {
            let jobs = step.feeders.iter().map(|feeder| planner.steps[*feeder].reference.clone()).collect();
            job.fed_by = Some(FedBy { patterns: step.each.clone(), jobs });
            job.open_ended = true;
        }
        job.each.clear();
        job.after_each.clear();
        job.sources = Some(Vec::from_iter(self.sources));
    }
}
