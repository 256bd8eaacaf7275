//! Gives a step with `each` a member for every file that matches.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use anagrammer_proto::api::{JobRequest, Text};
use anagrammer_proto::row::Row;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::Items;
use anagrammer_spec::pattern::Pattern;

use crate::Planner;
use crate::disk::{folders_above, shown};
use crate::order::Edge;
use crate::outputs::PatternSet;
use crate::step::Step;

/// Part of the error for an `each` that has no files.
pub const NO_MATCH: &str = "each matches nothing";

/// What a step's patterns match, as far as the other steps' outputs are known.
#[derive(Default, PartialEq)]
struct Matches {
    names: BTreeSet<String>,
    /// The steps that may make more.
    feeders: BTreeSet<usize>,
    /// Each step but for which it would have fewer members, with a file that shows why.
    makers: BTreeMap<usize, String>,
}

impl Planner<'_> {
    /// One step's items decide its outputs, which may be another's items. So this goes round until nothing changes.
    pub fn expand_each(&mut self, jobs: &mut [JobRequest]) -> Result<(), String> {
        let with_each = Vec::from_iter((0..jobs.len()).filter(|index| !self.steps[*index].each.is_empty()));
        let on_disk = Vec::from_iter(with_each.iter().map(|index| self.matches_on_disk(*index)));
        let mut known = Vec::from_iter(with_each.iter().map(|_| Matches::default()));
        loop {
            let mut has_changed = false;
            for ((&index, on_disk), known) in with_each.iter().zip(&on_disk).zip(&mut known) {
                let matches = self.matches(index, on_disk);
                if matches != *known {
                    let problem = self.set_items(index, &matches, &mut jobs[index]);
                    problem.map_err(|problem| format!("{}: {problem}", self.steps[index].name))?;
                    *known = matches;
                    has_changed = true;
                }
            }
            if !has_changed {
                return Ok(());
            }
            // Steps that match one another's outputs would grow for ever.
            let edges = with_each.iter().zip(&known).flat_map(|(&step, matches)| {
                matches.makers.iter().map(move |(&needs, file)| Edge { step, needs, file: Some(file) })
            });
            crate::order::refuse_cycle(&self.steps, edges.collect())?;
        }
    }

    /// Refuses an `each` that has matched nothing.
    pub fn check_each(&self) -> Result<(), String> {
        let is_empty = |step: &&Step| !step.each.is_empty() && !step.is_open && step.items.count() == 0;
        let Some(step) = self.steps.iter().find(is_empty) else { return Ok(()) };
        let patterns = Vec::from_iter(step.each.iter().map(|pattern| shown(pattern))).join(", ");
        Err(format!("{}: {NO_MATCH}: no source file and no other step's out is like {patterns}", step.name))
    }

    fn matches_on_disk(&self, index: usize) -> BTreeSet<String> {
        let step = &self.steps[index];
        let found = step.each.iter().flat_map(|pattern| step.disk.find(pattern));
        found.filter(|name| !self.without(step, name, &|key| self.former.contains(key)).is_empty()).collect()
    }

    fn matches(&self, index: usize, on_disk: &BTreeSet<String>) -> Matches {
        let step = &self.steps[index];
        let mut matches = Matches { names: on_disk.clone(), ..Matches::default() };
        for text in &step.each {
            let wanted = step.disk.key_pattern(text);
            let mut feeders = Vec::from_iter(self.outputs.may_match(&wanted.pattern));
            for found in self.outputs.matching(&wanted.pattern) {
                for maker in found.makers.iter().filter(|maker| self.can_need(index, maker.step)) {
                    let Some(name) = found.matched.map(|key| wanted.name_of(key)) else {
                        feeders.push(maker.step);
                        continue;
                    };
                    if !on_disk.contains(&name) {
                        matches.makers.entry(maker.step).or_insert_with(|| found.key.into());
                        matches.names.insert(name);
                    }
                }
            }
            for feeder in feeders.into_iter().filter(|feeder| self.can_need(index, *feeder)) {
                matches.feeders.insert(feeder);
                matches.makers.entry(feeder).or_insert_with(|| text.clone());
            }
        }
        matches
    }

    fn set_items(&mut self, index: usize, matches: &Matches, job: &mut JobRequest) -> Result<(), String> {
        let step = &mut self.steps[index];
        if step.is_open || step.items.count() > 0 {
            self.outputs.remove(index);
        }
        step.feeders = Vec::from_iter(matches.feeders.iter().copied());
        step.is_open = !step.feeders.is_empty();
        if step.is_open && (job.batch.is_some() || !step.params.is_empty()) {
            return Err(
                "each matches files that are not known beforehand, so it takes no batch, params or table".into()
            );
        }
        job.items = Some(matches.names.iter().map(Text::from).collect());
        step.items = Items::of(job)?;
        if may_match_itself(step) {
            let own = OwnOutputs::of(step);
            job.items.iter_mut().for_each(|items| items.retain(|Text(name)| !own.has(&step.disk.key(name))));
            step.items = Items::of(job)?;
        }
        self.outputs.add(index, step);
        Ok(())
    }
}

/// False if the step's outputs plainly start otherwise than the files that it is for.
fn may_match_itself(step: &Step) -> bool {
    let prefixes = Vec::from_iter(step.each.iter().map(|text| step.disk.key_pattern(text).pattern.prefix()));
    step.outputs.iter().any(|template| {
        let fixed = &template[..step.placeholders().first_in(template).unwrap_or(template.len())];
        let start = step.disk.key_pattern(&format!("{fixed}*")).pattern.prefix();
        let start = start.trim_end_matches('/');
        prefixes.iter().any(|prefix| prefix.starts_with(start) || start.starts_with(prefix))
    })
}

/// What a step's members write, apart from the files that they are for. An earlier run may have left these.
#[derive(Default)]
struct OwnOutputs {
    named: HashSet<String>,
    /// The folders that are there for their sake.
    folders: HashSet<String>,
    patterns: PatternSet,
}

impl OwnOutputs {
    fn of(step: &Step) -> OwnOutputs {
        let mut own = OwnOutputs::default();
        let placeholders = step.placeholders();
        let mut seen_patterns = HashSet::new();
        for (_, item) in step.listed_items() {
            let files = Vec::from_iter(Row::new(&item, &step.params).plain().iter().map(|name| step.disk.key(name)));
            let is_in = |key: &str, folder: &str| key == folder || folders_above(key).any(|above| above == folder);
            for template in &step.outputs {
                if is_pattern(template) {
                    let texts = placeholders.expand_pattern(template, &item).into_iter();
                    let patterns = texts.filter(|text| seen_patterns.insert(text.clone()));
                    let patterns = patterns.map(|text| Pattern::for_outputs(&step.disk.key(&text)));
                    let others = patterns.filter(|pattern| files.iter().all(|file| pattern.matched(file).is_none()));
                    others.for_each(|pattern| own.patterns.insert(pattern));
                    continue;
                }
                for key in placeholders.expand(template, &item).iter().map(|name| step.disk.key(name)) {
                    if !files.iter().any(|file| is_in(file, &key) || is_in(&key, file)) {
                        own.folders.extend(folders_above(&key).map(String::from));
                        own.named.insert(key);
                    }
                }
            }
        }
        own
    }

    fn has(&self, key: &str) -> bool {
        let is_in_named = folders_above(key).any(|folder| self.named.contains(folder));
        is_in_named || self.named.contains(key) || self.folders.contains(key) || self.patterns.covers(key)
    }
}
