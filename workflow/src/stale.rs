//! Tells the user's source files from what earlier runs have left.

use std::collections::BTreeSet;

use anagrammer_proto::api::JobRequest;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::pattern::{Pattern, plain};
use anagrammer_transfer::written::Written;

use crate::outputs::{Maker, PatternSet};
use crate::step::Step;
use crate::{Plan, Planner};

impl Planner<'_> {
    /// A file that no step writes any more, and that is not as it was left, is the user's. Says if there are such.
    pub fn adopt_edited_files(&mut self, written: &Written) -> bool {
        let before = self.former.len();
        self.former.retain(|key| self.outputs.may_write(key) || written.is_unchanged(key));
        self.former.len() < before
    }

    /// The file or folder at `name`, without the outputs in it that are `unwanted`, as few names as that takes.
    pub fn without(&self, step: &Step, name: &str, unwanted: &dyn Fn(&str) -> bool) -> Vec<String> {
        let key = step.disk.key(name);
        let inside = format!("{key}/");
        let has_former = self.former.range(inside.clone()..).next().is_some_and(|next| next.starts_with(&inside));
        if has_former || self.outputs.below(&key).any(|(key, _)| unwanted(key)) {
            return step.disk.children(name).iter().flat_map(|child| self.without(step, child, unwanted)).collect();
        }
        if unwanted(&key) { Vec::new() } else { vec![name.into()] }
    }

    /// Which of the former files are stale, and which may be.
    pub fn sort_former_files(&self) -> Plan {
        let unnamed = Vec::from_iter(self.former.iter().filter(|key| self.outputs.makers(key).is_empty()));
        let mut plan = Plan::default();
        if unnamed.is_empty() {
            return plan;
        }
        let patterns = self.members_patterns();
        for key in unnamed {
            let is_from_unlisted = self.outputs.may_make(key).any(|step| !self.steps[step].is_listed());
            let is_in_folder = self.outputs.makers_above(key).next().is_some();
            if is_from_unlisted || is_in_folder || patterns.covers(key) {
                plan.in_doubt.push(key.clone());
            } else if self.outputs.below(key).next().is_none() {
                plan.stale.push(key.clone());
            }
        }
        plan
    }

    /// The former files that have been changed, and that a member of the planned `jobs` replaces without reading them.
    /// Of those that are `in_doubt`, any may be replaced.
    pub fn edited_outputs(&self, jobs: &[JobRequest], in_doubt: &[String], written: &Written) -> Vec<String> {
        let replaces =
            |maker: &Maker| maker.members.len() == 1 && !maker.is_folder && !self.steps[maker.step].is_stored;
        let is_replaced =
            |key: &str| !self.outputs.makers(key).is_empty() && self.outputs.makers(key).iter().all(replaces);
        let replaced = self.former.iter().filter(|key| is_replaced(key)).chain(in_doubt);
        let mut edited = BTreeSet::from_iter(replaced.filter(|key| written.is_edited(key)));
        for source in jobs.iter().flat_map(|job| job.sources.iter().flatten()) {
            edited.remove(&plain(source));
        }
        edited.into_iter().cloned().collect()
    }

    /// The sources of the planned `jobs` that a step would have written, had its `each` matched other files.
    pub fn lookalikes(&self, jobs: &[JobRequest]) -> Vec<String> {
        let mut likenesses = Vec::new();
        for (maker, step) in
            self.steps.iter().enumerate().filter(|(_, step)| step.is_listed() && step.params.is_empty())
        {
            let placeholders = step.placeholders();
            for template in step.outputs.iter().filter(|template| placeholders.are_in(template)) {
                let texts = step.each.iter().flat_map(|pattern| placeholders.expand(template, pattern));
                likenesses.extend(texts.map(|text| (maker, Pattern::for_outputs(&step.disk.key(&text)))));
            }
        }
        let patterns = self.members_patterns();
        let mut found = BTreeSet::new();
        for (reader, job) in jobs.iter().enumerate().filter(|_| !likenesses.is_empty()) {
            for key in job.sources.iter().flatten().map(|name| self.steps[reader].disk.key(name)) {
                let is_alike =
                    |(maker, likeness): &(usize, Pattern)| *maker != reader && likeness.matched(&key).is_some();
                let is_made =
                    || self.outputs.makers(&key).iter().chain(self.outputs.makers_above(&key)).next().is_some();
                if likenesses.iter().any(is_alike) && !is_made() && !patterns.covers(&key) {
                    found.insert(key);
                }
            }
        }
        Vec::from_iter(found)
    }

    /// The patterns in `out`, filled in for each member.
    fn members_patterns(&self) -> PatternSet {
        let mut patterns = PatternSet::default();
        for step in &self.steps {
            let placeholders = step.placeholders();
            for template in step.outputs.iter().filter(|template| is_pattern(template)) {
                let distinct = if placeholders.are_in(template) { usize::MAX } else { 1 };
                let items = step.listed_items().take(distinct);
                for text in items.flat_map(|(_, item)| placeholders.expand_pattern(template, &item)) {
                    patterns.insert(Pattern::for_outputs(&step.disk.key(&text)));
                }
            }
        }
        patterns
    }
}
