//! Says which members of some jobs would run, and why, for a dry run.
//!
//! The jobs are added to a copy of the database, where the same judge decides on them. Each result that would be reused
//! is stored in that copy, so that the next step finds its inputs as it would in a real run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::symlink;
use std::sync::Arc;

use anagrammer_proto::api::{Forecast, Prospect};
use anagrammer_proto::job::{JobId, Member, Outcome};
use anagrammer_spec::pattern::Pattern;
use anagrammer_transfer::Scratch;
use rangemap::{RangeMap, RangeSet};

use super::judge::{Judge, Reason, Reusable};
use crate::core::{AgentInfo, Attempt, Record, RetryCounts, Verdict};
use crate::server::App;
use crate::store::{Durability, Error, JobSpec, NewJob, Paths, Reader, StateFolder, Store};

/// The most members that are judged before their results are stored.
const BATCH: u32 = 4096;

struct Forecaster {
    app: Arc<App>,
    store: Store,
    reader: Reader,
    /// The new jobs, in the order of their requests.
    jobs: Vec<JobId>,
    /// The members that would not be reused for certain, of each job that has been judged.
    running: BTreeMap<JobId, RangeSet<u32>>,
    /// The jobs that would get members that are not known yet.
    growing: BTreeSet<JobId>,
}

/// Gives a forecast for each job. This blocks.
pub fn forecast(app: Arc<App>, mut batch: Vec<NewJob>) -> anyhow::Result<Vec<Forecast>> {
    let scratch = Scratch::new(&app.folder.jobs())?;
    let folder = StateFolder::new(scratch.path().into());
    Reader::open(&app.folder)?.copy_to(&folder.database())?;
    symlink(std::path::absolute(app.folder.blobs())?, folder.blobs())?;
    let mut store = Store::open_with(folder.clone(), Durability::Lazy)?;
    batch.iter_mut().for_each(|new| new.key = None);
    let jobs = Vec::from_iter(store.commit(&[], vec![batch])?.remove(0)?.iter().map(|accepted| accepted.id));
    let reader = Reader::open(&folder)?;
    let mut forecaster = Forecaster { app, store, reader, jobs, running: BTreeMap::new(), growing: BTreeSet::new() };
    let mut forecasts = BTreeMap::new();
    for job in forecaster.in_order()? {
        forecasts.insert(job, forecaster.judge(job)?);
    }
    Ok(forecasts.into_values().collect())
}

impl Forecaster {
    /// The new jobs, each after those that it needs.
    fn in_order(&self) -> Result<Vec<JobId>, Error> {
        let mut graph = petgraph::graph::DiGraph::<JobId, ()>::new();
        let nodes = BTreeMap::from_iter(self.jobs.iter().map(|job| (*job, graph.add_node(*job))));
        for (job, node) in &nodes {
            for earlier in self.reader.job(*job)?.after.iter().filter_map(|earlier| nodes.get(earlier)) {
                graph.add_edge(*earlier, *node, ());
            }
        }
        Ok(petgraph::algo::toposort(&graph, None).unwrap_or_default().into_iter().map(|node| graph[node]).collect())
    }

    fn judge(&mut self, job: JobId) -> Result<Forecast, Error> {
        let spec = self.reader.job_spec(job)?;
        let fed_items = self.feed(job, &spec)?;
        let total = self.reader.job(job)?.counts.total;
        let mut judge = Judge::open(self.app.clone(), &self.reader, job)?;
        judge.is_forecast = true;
        let no_result = self.why_no_result(&spec)?;
        let depends_on_others = !judge.spec.declared_inputs().is_empty() || judge.awaited.watches_any();
        let mut prospects = RangeMap::new();
        for first in (0..total).step_by(BATCH as usize) {
            let mut verdicts = Vec::new();
            let members = first..total.min(first + BATCH);
            judge.judge(&self.reader, &[members], |index, verdict| verdicts.push((index, verdict)))?;
            let mut records = Vec::new();
            for (index, verdict) in verdicts {
                let member = Member::new(job, index);
                let awaited = if depends_on_others { self.awaited(member)? } else { None };
                let outlook = match (verdict, awaited) {
                    _ if !spec.is_gated => Outlook::certain("its job does not resume".into()),
                    (Err(Reason::NoResult), _) => Outlook::certain(no_result.clone()),
                    (
                        Err(Reason::InputChanged(_) | Reason::InputsUnknown(_) | Reason::AwaitedChanged(_)) | Ok(_),
                        Some(maker),
                    ) => {
                        let name = self.reader.job_spec(maker)?.name;
                        Outlook { reason: format!("it needs a member of {name} that runs"), is_certain: false }
                    }
                    (Err(reason), _) => Outlook::certain(reason.to_string()),
                    (Ok(found), None) => {
                        records.push(reuse_record(member, found));
                        continue;
                    }
                };
                prospects.insert(index..index + 1, outlook);
            }
            self.store.record(&records)?;
        }
        let running = RangeSet::from_iter(prospects.iter().map(|(members, _)| members.clone()));
        let is_won = spec.race && running.gaps(&(0..total)).next().is_some();
        let prospects = prospects.into_iter().filter(|_| !is_won);
        let prospects = Vec::from_iter(prospects.map(|(members, Outlook { reason, is_certain })| Prospect {
            members,
            reason,
            is_certain,
        }));
        let reused = running.gaps(&(0..total)).map(|members| members.end - members.start).sum();
        self.running.insert(job, running);
        Ok(Forecast { name: spec.name, prospects, reused, fed_items, may_grow: self.growing.contains(&job) })
    }

    /// Gives a fed step the items that the reused members of its feeders have made.
    fn feed(&mut self, job: JobId, spec: &JobSpec) -> Result<Vec<String>, Error> {
        let feeders = self.reader.feeders(job)?;
        if feeders.is_empty() {
            return Ok(Vec::new());
        }
        let known = self.reader.items(job)?;
        let mut items = BTreeSet::new();
        for feeder in feeders {
            for pattern in spec.fed_patterns.iter().map(|pattern| Pattern::new(pattern)) {
                for output in self.reader.outputs_at(feeder, &Paths::starting_with(&pattern.prefix()))? {
                    items.extend(pattern.matched(&output.entry.marked_path()).map(String::from));
                }
            }
            if self.growing.contains(&feeder) || self.running.get(&feeder).is_some_and(|running| !running.is_empty()) {
                self.growing.insert(job);
            }
        }
        known.iter().for_each(|item| _ = items.remove(&*item));
        if !items.is_empty() {
            self.store.record(&[Record::Appended { job, first: known.count(), items: items.iter().collect() }])?;
        }
        Ok(items.into_iter().collect())
    }

    /// A job that has yet to make what the member needs, if there is one.
    fn awaited(&self, member: Member) -> Result<Option<JobId>, Error> {
        for needed in self.reader.needs(member)? {
            let is_awaited = match self.running.get(&needed.job) {
                Some(running) => running.overlaps(&needed.members) || self.growing.contains(&needed.job),
                None => self.reader.state(needed.job).is_ok_and(|state| !state.is_over()),
            };
            if is_awaited {
                return Ok(Some(needed.job));
            }
        }
        Ok(None)
    }

    /// Names what has changed since the last job of the same name, if anything has.
    fn why_no_result(&self, spec: &JobSpec) -> Result<String, Error> {
        for namesake in self.reader.namesakes(&spec.name, self.jobs[0])? {
            let earlier = self.reader.job_spec(namesake)?;
            if spec.has_origin_of(&earlier) {
                let difference = spec.difference_from(&earlier);
                return Ok(difference.map_or(Reason::NoResult.to_string(), |what| format!("{what} changed")));
            }
        }
        Ok(Reason::NoResult.to_string())
    }
}

/// A [`Prospect`] without its members.
#[derive(Clone, PartialEq, Eq)]
struct Outlook {
    reason: String,
    is_certain: bool,
}

impl Outlook {
    fn certain(reason: String) -> Outlook {
        Outlook { reason, is_certain: true }
    }
}

fn reuse_record(member: Member, found: Reusable) -> Record {
    Record::Attempted(Attempt {
        member,
        agent_info: Arc::new(AgentInfo { host: found.host.into(), ..AgentInfo::default() }),
        verdict: Verdict::Ran(Outcome::Succeeded(found.report)),
        last: true,
        is_reused: true,
        retry_counts: RetryCounts::default(),
        retry_at: None,
    })
}
