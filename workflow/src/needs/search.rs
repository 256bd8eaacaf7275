//! Finds where each input of a step's members comes from.

use std::collections::BTreeMap;
use std::ops::Range;

use anagrammer_proto::api::{JobRequest, Link};
use anagrammer_proto::row::Row;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::pattern::{escape, plain};

use super::Needs;
use crate::Planner;
use crate::disk::{has_ending, shown};
use crate::outputs::Maker;
use crate::step::Step;

pub struct Search<'a> {
    planner: &'a Planner<'a>,
    step: &'a Step<'a>,
    needs: Needs,
    /// The members whose inputs are being looked for.
    members: Range<u32>,
    /// What these have been found to need, by step.
    needed: BTreeMap<usize, Vec<Range<u32>>>,
    /// The keys of the files that every member of a fed step makes, each with that step.
    common_outputs: Vec<(String, usize)>,
}

/// How a step comes to name a file.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Input,
    Include,
    /// `each` has matched it, or a kind's spec names it.
    Item,
}

impl<'a> Search<'a> {
    pub fn run(planner: &'a Planner<'a>, index: usize, job: &JobRequest) -> Result<Needs, String> {
        let step = &planner.steps[index];
        let placeholders = step.placeholders();
        let needs = Needs { step: index, ..Needs::default() };
        let earlier = (0..planner.steps.len())
            .filter(|other| !planner.steps[*other].feeders.is_empty() && planner.can_need(index, *other));
        let common_outputs =
            earlier.flat_map(|other| planner.steps[other].common_outputs().map(move |key| (key, other))).collect();
        let mut search =
            Search { planner, step, needs, members: step.members(), needed: BTreeMap::new(), common_outputs };
        let (own, shared): (Vec<_>, Vec<_>) = job.inputs.iter().partition(|input| placeholders.are_in(input));
        job.include.iter().try_for_each(|name| search.named(name, Role::Include))?;
        step.kind_inputs.iter().try_for_each(|name| search.named(name, Role::Item))?;
        shared.iter().try_for_each(|template| search.input(template, ""))?;
        search.link();
        if own.is_empty() && step.each.is_empty() {
            return Ok(search.needs);
        }

        let reads_item = own.iter().any(|template| Some(template.as_str()) == placeholders.for_item());
        let mut listed = 0;
        for (index, item) in step.listed_items() {
            listed = index + 1;
            search.members = index..listed;
            if !step.each.is_empty() && !reads_item {
                Row::new(&item, &step.params).plain().iter().try_for_each(|name| search.named(name, Role::Item))?;
            }
            own.iter().try_for_each(|template| search.input(template, &item))?;
            search.link();
        }

        search.members = listed..step.members().end;
        // A member that is fed waits for the file that it is for, which may be a folder.
        let is_fed = |template: &str| {
            let rest = placeholders.for_item().and_then(|item| template.trim_start_matches("./").strip_prefix(item));
            !step.feeders.is_empty() && rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        };
        for template in own.iter().filter(|template| !is_fed(template)) {
            let template = if is_pattern(template) { template.to_string() } else { escape(template) };
            for pattern in step.unlisted_items().iter().flat_map(|item| placeholders.expand(&template, item)) {
                search.matching(&pattern)?;
            }
        }
        search.link();
        Ok(search.needs)
    }

    fn link(&mut self) {
        for (step, needed) in std::mem::take(&mut self.needed) {
            self.needs.on(step, None, true).links.add(self.members.clone(), needed);
        }
    }

    fn input(&mut self, template: &str, item: &str) -> Result<(), String> {
        let placeholders = self.step.placeholders();
        if !is_pattern(template) {
            return placeholders.expand(template, item).iter().try_for_each(|name| self.named(name, Role::Input));
        }
        for pattern in placeholders.expand_pattern(template, item) {
            if !self.matching(&pattern)? {
                self.missing(format!("no source file and no other step's out is like {}", shown(&pattern)))?;
            }
        }
        Ok(())
    }

    fn named(&mut self, name: &str, role: Role) -> Result<(), String> {
        let Planner { outputs, former, steps, .. } = self.planner;
        let key = self.step.disk.key(name);
        self.refuse_common_output(|common| common == key)?;
        let declared = self.declared(&key, outputs.makers(&key), false)?;
        let is_from_sibling = declared.iter().any(|maker| !steps[maker.step].is_stored);
        // What a sibling makes need not be looked for. A folder may have sources in it too.
        let on_disk =
            if is_uri(name) || (is_from_sibling && has_ending(&key)) { None } else { self.step.disk.is_folder(name) };
        let is_left_over = || self.planner.without(self.step, name, &|key| former.contains(key)).is_empty();
        let is_stale = on_disk.is_some() && outputs.makers(&key).is_empty() && is_left_over();
        let is_there = on_disk.is_some() && !is_stale;
        let is_source = is_there && !former.contains(&key);

        let mut is_made = !declared.is_empty();
        if !is_made {
            outputs.makers_above(&key).for_each(|maker| is_made |= self.need(maker, &key, is_source));
            outputs.may_make(&key).for_each(|step| is_made |= self.need_whole(step, &key, is_source));
        }
        let may_be_folder = on_disk.unwrap_or(!is_from_sibling || !has_ending(&key));
        if may_be_folder && !key.is_empty() {
            for (key, makers) in outputs.below(&key) {
                is_made |= !self.declared(key, makers, is_source)?.is_empty();
            }
            outputs.may_make_in(&key).for_each(|step| is_made |= self.need_whole(step, &key, is_source));
        }

        if is_there && (!is_from_sibling || on_disk == Some(true)) {
            if is_source && !is_from_sibling && outputs.may_write(&key) {
                self.needs.rewritten.insert(key.clone());
            }
            match role {
                Role::Input if on_disk == Some(true) => self.add_sources(&plain(name)),
                Role::Input => _ = self.needs.sources.insert(name.into()),
                Role::Include | Role::Item => {}
            }
        }
        if is_there || is_made || is_uri(name) {
            return Ok(());
        }
        let own =
            outputs.makers(&key).iter().find(|maker| maker.step == self.needs.step && maker.members != self.members);
        self.missing(match own {
            Some(maker) => {
                let other = self.step.member_name(maker.members.start);
                format!("only {other} makes {}, and a step that needs itself is a cycle", shown(&key))
            }
            None if is_stale => format!("{} is left from an earlier run, and no step makes it any more", shown(&key)),
            None => format!("there is no file {}, and no other step makes it", shown(name)),
        })
    }

    /// Says whether anything matches, or may.
    fn matching(&mut self, text: &str) -> Result<bool, String> {
        let Planner { outputs, steps, former, .. } = self.planner;
        let wanted = self.step.disk.key_pattern(text);
        self.refuse_common_output(|common| wanted.pattern.matched(common) == Some(common))?;
        let on_disk = if is_uri(text) { Vec::new() } else { self.step.disk.find(text) };
        let mut has_sources = false;
        for name in on_disk {
            let key = self.step.disk.key(&name);
            if outputs.makers(&key).iter().any(|maker| !steps[maker.step].is_stored) && !self.is_later_output(&key) {
                continue;
            }
            let before = self.needs.sources.len();
            has_sources |= self.needs.sources.contains(&name);
            self.add_sources(&name);
            has_sources |= self.needs.sources.len() > before;
            if outputs.may_write(&key) && !former.contains(&key) {
                self.needs.rewritten.insert(key);
            }
        }
        let mut is_made = false;
        for found in outputs.matching(&wanted.pattern) {
            let Some(matched) = found.matched else {
                found.makers.iter().for_each(|maker| is_made |= self.need(maker, found.key, has_sources));
                continue;
            };
            let makers = self.declared(found.key, found.makers, has_sources && matched != found.key)?;
            is_made |= !makers.is_empty();
            // The server knows an output only by the name that its maker has for it.
            let name = wanted.name_of(matched);
            if makers.iter().any(|maker| name != matched || steps[maker.step].disk.is_elsewhere) && !is_uri(text) {
                self.needs.sources.insert(name);
            }
        }
        outputs.may_match(&wanted.pattern).for_each(|step| is_made |= self.need_whole(step, text, has_sources));
        Ok(has_sources || is_made)
    }

    /// A fed step's members are not known yet, so it is taken to have several.
    fn refuse_common_output(&self, is_needed: impl Fn(&str) -> bool) -> Result<(), String> {
        let Some((key, maker)) = self.common_outputs.iter().find(|(key, _)| is_needed(key)) else { return Ok(()) };
        Err(format!(
            "{} needs {}, which every member of {} makes. Put the item in its name, as {{/}}",
            self.step.name,
            shown(key),
            self.planner.steps[*maker].name
        ))
    }

    /// Whether only steps that come after this one write it.
    fn is_later_output(&self, key: &str) -> bool {
        self.planner.outputs.makers(key).iter().all(|maker| self.planner.is_after(maker.step, self.needs.step))
    }

    /// Adds what is on disk at `name`, but for what earlier runs have left or other steps will make.
    fn add_sources(&mut self, name: &str) {
        let planner = self.planner;
        let index = self.needs.step;
        let is_sibling = |maker: &Maker| !planner.steps[maker.step].is_stored && planner.can_need(index, maker.step);
        let is_made_file = |key: &str| has_ending(key) && planner.outputs.makers(key).iter().any(is_sibling);
        let is_unwanted = |key: &str| planner.former.contains(key) || is_made_file(key);
        self.needs.sources.extend(planner.without(self.step, name, &is_unwanted));
    }

    /// Notes the need for those makers of an output that this step can wait for, and gives them.
    fn declared(&mut self, key: &str, makers: &'a [Maker], is_guess: bool) -> Result<Vec<&'a Maker>, String> {
        let planner = self.planner;
        let mut makers = Vec::from_iter(makers.iter().filter(|maker| planner.can_need(self.needs.step, maker.step)));
        makers.dedup_by(|one, other| one.step == other.step && one.members == other.members);
        let is_shared = makers.len() > 1 || makers.iter().any(|maker| maker.members.len() > 1);
        if is_shared && !self.is_shared_folder(key, &makers) {
            // Of steps that write it one after another, the last counts.
            let steps = makers.iter().map(|maker| maker.step);
            let last = steps.reduce(|last, step| if planner.is_after(step, last) { step } else { last }).unwrap_or(0);
            makers.retain(|maker| !planner.is_after(last, maker.step));
            let members = makers.iter().flat_map(|maker| {
                let step = &planner.steps[maker.step];
                maker.members.clone().take(if step.ends_as_one { 1 } else { 2 }).map(|index| step.member_name(index))
            });
            if let [one, other] = &Vec::from_iter(members.take(2))[..] {
                let hint = if has_ending(key) { "" } else { ". If it is a folder, end its name in out with a slash" };
                return Err(format!(
                    "{} needs {}, which both {one} and {other} make{hint}",
                    self.step.name,
                    shown(key)
                ));
            }
        }
        makers.iter().for_each(|maker| _ = self.need(maker, key, is_guess));
        Ok(makers)
    }

    /// Whether an output that several members have is a folder, to which each adds its own files.
    fn is_shared_folder(&self, key: &str, makers: &[&Maker]) -> bool {
        let is_waited_for = makers.iter().all(|maker| self.step.after.contains(&maker.step));
        makers.iter().any(|maker| maker.is_folder)
            || self.step.disk.is_folder(key) == Some(true)
            || (is_waited_for && !has_ending(key))
    }

    /// Says whether this step can wait for the maker.
    fn need(&mut self, maker: &Maker, key: &str, is_guess: bool) -> bool {
        if self.planner.steps[maker.step].ends_as_one {
            return self.need_whole(maker.step, key, is_guess);
        }
        let can_need = self.planner.can_need(self.needs.step, maker.step);
        if can_need {
            self.needs.on(maker.step, Some(key), is_guess);
            self.needed.entry(maker.step).or_default().push(maker.members.clone());
        }
        can_need
    }

    fn need_whole(&mut self, step: usize, key: &str, is_guess: bool) -> bool {
        if !self.planner.can_need(self.needs.step, step) {
            return false;
        }
        let earlier = &self.planner.steps[step];
        // The members that are yet to be fed must not wait with those that are known.
        let is_for_known_members = self.step.feeders.contains(&step) && self.members.end != Link::OPEN_END;
        let can_link = is_for_known_members && !earlier.is_open && !earlier.ends_as_one;
        self.needs.on(step, Some(key), is_guess).is_whole |= !can_link;
        if can_link {
            self.needed.entry(step).or_default().push(earlier.members());
        }
        true
    }

    /// Refuses an input that is nowhere, unless a job that this one comes after may make it without saying so.
    fn missing(&mut self, problem: String) -> Result<(), String> {
        if self.needs.has_undeclared_input {
            return Ok(());
        }
        let steps = &self.planner.steps;
        let declares_all = steps.iter().any(|step| !step.each.is_empty())
            && steps.iter().all(|step| !step.is_stored && !step.outputs.is_empty());
        self.needs.has_undeclared_input = !self.step.after.is_empty() && !declares_all;
        if self.needs.has_undeclared_input { Ok(()) } else { Err(format!("{}: {problem}", self.step.name)) }
    }
}
