//! Reads a whole configuration, with its list of pipelines, and checks it before anything is submitted.

use std::collections::BTreeSet;
use std::path::Path;

use anagrammer_proto::api::MAX_COPIES;
use anagrammer_unix::{os_text, umask};
use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use crate::config::{self, into_list, into_map, remove_section, take, unknown, with_includes};
use crate::pipeline::{Pipeline, SECTIONS};
use crate::spec::Spec;
use crate::transports::{Endpoint, MEMORY_TIE};

/// Baleen's own sections, which have no counterpart here.
const WITHOUT_EFFECT: [&str; 3] = ["web", "logging", "metrics"];
/// The keys of an entry in the list of pipelines.
const KEYS: [&str; 4] = ["name", "file", "config", "multiplicity"];

/// The jobs that a configuration asks for.
pub struct Plan {
    /// One for each pipeline, in the order written.
    pub jobs: Vec<PlannedJob>,
    /// What the user should be told.
    pub notices: Vec<String>,
    /// The pipeline of each job.
    built: Vec<Pipeline>,
}

/// One pipeline of a [`Plan`].
pub struct PlannedJob {
    /// The job's spec.
    pub spec: Spec,
    /// Its multiplicity.
    pub copies: u32,
    /// Why its copies must run on the server's machine, if it uses a memory queue.
    pub tie: Option<String>,
}

impl Plan {
    /// Reads a list of pipelines, or one pipeline's own file. It finds every mistake that needs no broker to be seen.
    pub fn read(file: &Path, until_idle: bool) -> anyhow::Result<Plan> {
        let mut plan = Plan { jobs: Vec::new(), notices: Vec::new(), built: Vec::new() };
        plan.read_list(file)?;
        let group = (format!("{:016x}", rand::random::<u64>()), plan.jobs.iter().map(|job| job.copies).sum());
        for PlannedJob { spec, tie, .. } in &mut plan.jobs {
            spec.group = Some(group.clone());
            spec.until_idle = until_idle;
            spec.umask = umask::current();
            spec.resolve("/".as_ref())?;
            let pipeline = Pipeline::build_here(spec)?;
            let label = spec.label();
            *tie = pipeline.endpoints().any(Endpoint::is_in_memory).then(|| format!("{label}: {MEMORY_TIE}"));
            let instead = "annotators run in the order written, on plain text";
            plan.notices.extend(pipeline.ignored.iter().map(|key| format!("{label}: {key} has no effect; {instead}.")));
            plan.built.push(pipeline);
        }
        plan.check_memory_queues()?;
        Ok(plan)
    }

    /// Connects to each broker once.
    pub fn check_brokers(&self) -> anyhow::Result<()> {
        let mut pipelines = self.built.iter().zip(&self.jobs);
        pipelines.try_for_each(|(pipeline, job)| pipeline.check_brokers().with_context(|| job.spec.label()))
    }

    fn check_memory_queues(&self) -> anyhow::Result<()> {
        let receivers = self.built.iter().filter_map(|pipeline| pipeline.reader.endpoint());
        let read = BTreeSet::from_iter(receivers.filter(|from| from.is_in_memory()).map(|from| &from.topic));
        for (pipeline, job) in self.built.iter().zip(&self.jobs) {
            if let Some(to) = pipeline.senders.iter().find(|to| to.is_in_memory() && !read.contains(&to.topic)) {
                bail!("{}: topic: no pipeline here receives from the memory queue {}", job.spec.label(), to.topic);
            }
        }
        Ok(())
    }

    fn read_list(&mut self, file: &Path) -> anyhow::Result<()> {
        let name = file.display().to_string();
        let beside = std::path::absolute(file)?.parent().unwrap_or(file).to_owned();
        let top = with_includes(config::read(file)?, &beside, &beside).context(name.clone())?;
        let mut top = into_map(top, &name)?;
        let has = |wanted: &str| top.keys().any(|key| key.eq_ignore_ascii_case(wanted));
        ensure!(!has("jobs"), "{name}: jobs: Baleen's scheduled jobs are not supported, only its pipelines");
        let entries = if !has("pipelines") && SECTIONS.into_iter().any(has) {
            let stem = os_text::encode(file.file_stem().unwrap_or_default());
            vec![json!({"name": stem, "config": std::mem::take(&mut top)})]
        } else {
            into_list(take(&mut top, "pipelines"))
        };
        for key in WITHOUT_EFFECT.iter().filter(|section| remove_section(&mut top, section)) {
            self.notices.push(format!("{name}: {key} is Baleen's own, and has no effect here."));
        }
        if let Some(key) = top.keys().next() {
            bail!("{name}: {}", unknown("key", key, WITHOUT_EFFECT.iter().chain(&["pipelines", "collectionreader"])));
        }
        for (number, entry) in (1..).zip(entries) {
            let job =
                read_entry(entry, number, &name, &beside).with_context(|| format!("{name}: pipeline {number}"))?;
            let is_new = self.jobs.iter().all(|other| other.spec.name != job.spec.name);
            ensure!(is_new, "{name}: two pipelines are named {}", job.spec.name);
            self.jobs.push(job);
        }
        ensure!(!self.jobs.is_empty(), "{name} lists no pipelines");
        Ok(())
    }
}

/// Reads entry `number` of the list in the file `list`, which is in the folder `beside`.
fn read_entry(entry: Value, number: u32, list: &str, beside: &Path) -> anyhow::Result<PlannedJob> {
    let mut entry = into_map(entry, "it")?;
    let [name, file, inline, multiplicity] = KEYS.map(|key| take(&mut entry, key));
    if let Some(key) = entry.keys().next() {
        bail!(unknown("key", key, KEYS));
    }
    let copies = multiplicity.map_or(Some(1), |copies| copies.as_str()?.trim().parse().ok());
    let Some(copies @ 1..=MAX_COPIES) = copies else { bail!("multiplicity must be from 1 to {MAX_COPIES}") };
    let file = file.as_ref().and_then(Value::as_str);
    // Baleen's paths start from the current folder. Where they lead nowhere, the list's own folder is meant.
    let is_in_current = file.map(Path::new).is_some_and(|file| file.is_relative() && file.exists());
    let folder = if is_in_current { std::env::current_dir()? } else { beside.into() };
    let config = match (file, inline) {
        (Some(file), None) => {
            let path = folder.join(file);
            with_includes(config::read(&path)?, &folder, path.parent().unwrap_or(&folder)).context(file.to_string())?
        }
        (None, Some(inline)) => inline,
        _ => bail!("it needs either a file or a config"),
    };
    let name = name.as_ref().and_then(Value::as_str).map_or(format!("pipeline{number}"), String::from);
    let source = Some(file.unwrap_or(list).into());
    let spec = Spec { name, config, folder: Some(os_text::encode(folder)), source, ..Spec::default() };
    Ok(PlannedJob { spec, copies, tie: None })
}
