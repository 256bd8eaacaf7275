//! Decides for each of a job's members whether it reuses a result, and if not, why.

use std::collections::{BTreeMap, HashSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::SystemTime;

use anagrammer_proto::command::{CommandResult, CommandSpec};
use anagrammer_proto::job::{JobId, Json, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_transfer::fingerprints::{Fingerprint, Listing};
use anagrammer_unix::os_text;

use super::awaited::AwaitedCheck;
use super::history::{Candidate, History, ItemKey, Place};
use super::logs;
use super::objects::ObjectCheck;
use super::outputs::OutputCheck;
use super::urls::UrlCheck;
use crate::core::Items;
use crate::server::App;
use crate::server::member_inputs::MemberInputs;
use crate::store::{Error, Reader};

/// An earlier result that holds.
pub struct Reusable {
    /// The member that has it.
    pub from: Member,
    pub host: String,
    pub report: Json,
    pub has_logs: bool,
}

/// Why a member runs.
#[derive(Clone, PartialEq)]
pub enum Reason {
    NoResult,
    Failed,
    InputChanged(String),
    /// What it would be given cannot be told from here, for this cause.
    InputsUnknown(String),
    /// The job of this name, which it waits for, has other results now.
    AwaitedChanged(String),
    OutputMissing(String),
    OutputEdited(String),
    SharedOutputChanged,
    LogDamaged,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Reason::NoResult => write!(f, "it has no earlier result"),
            Reason::Failed => write!(f, "it failed last time"),
            Reason::InputChanged(name) => write!(f, "the input {} changed", os_text::readable(name)),
            Reason::InputsUnknown(cause) => write!(f, "{cause}"),
            Reason::AwaitedChanged(name) => write!(f, "it comes after {name}, which has run since"),
            Reason::OutputMissing(name) => write!(f, "the output {} is missing", os_text::readable(name)),
            Reason::OutputEdited(name) => write!(f, "the output {} was edited", os_text::readable(name)),
            Reason::SharedOutputChanged => write!(f, "a file changed in a place that the members share"),
            Reason::LogDamaged => write!(f, "what it printed is no longer whole"),
        }
    }
}

pub type Verdict = Result<Reusable, Reason>;

/// The judge of one resumed job.
pub struct Judge {
    app: Arc<App>,
    job: JobId,
    pub spec: CommandSpec,
    /// The submitter's folder.
    folder: Option<String>,
    /// Whether the server has the folders that the job's paths mean.
    sees_disk: bool,
    pub history: History,
    /// An input may yet come out the same, so a forecast also looks at the outputs, which give a reason that is certain.
    pub is_forecast: bool,
    outputs: OutputCheck,
    objects: ObjectCheck,
    urls: UrlCheck,
    pub awaited: AwaitedCheck,
    /// The results that the job has. A repeated item needs one for each time, and an earlier job may have a copy.
    taken: HashSet<ResultKey>,
    /// The items that the job had at first.
    items: Items,
}

/// Stays the same when a result is copied into another job.
#[derive(PartialEq, Eq, Hash)]
struct ResultKey {
    item: ItemKey,
    started: u64,
    ended: u64,
}

impl ResultKey {
    fn new(item: ItemKey, result: &CommandResult) -> ResultKey {
        ResultKey { item, started: result.started.0, ended: result.ended.0 }
    }
}

type Fingerprints = BTreeMap<String, Fingerprint>;

impl Judge {
    pub fn open(app: Arc<App>, reader: &Reader, job: JobId) -> Result<Judge, Error> {
        let job_spec = reader.job_spec(job)?;
        let spec = reader.spec(job)?;
        let origin = job_spec.origin.as_ref();
        let sees_disk = origin.is_none_or(|origin| origin.account.is_on_machine_of(&app.setup.account))
            || spec.cwd.as_deref().is_some_and(|cwd| os_text::path(cwd).is_dir());
        let items = reader.items(job)?;
        let mut taken = HashSet::new();
        // It has some after a restart or a retry.
        reader.each_result(job, 0, Time::now(), |index, result| {
            let item = ItemKey::new(&items.get(index).unwrap_or_default(), &spec.columns);
            taken.insert(ResultKey::new(item, &CommandResult::from_report(&result.report)));
        })?;
        let folder = job_spec.folder().map(String::from);
        let outputs = OutputCheck::new(app.clone(), spec.clone(), &job_spec);
        let objects = ObjectCheck::new(reader, job, spec.clone())?;
        let history = History::open(reader, job, job_spec, !app.is_persistent)?;
        Ok(Judge {
            app,
            job,
            spec,
            folder,
            sees_disk,
            history,
            is_forecast: false,
            outputs,
            objects,
            urls: UrlCheck::default(),
            awaited: AwaitedCheck::new(reader, job)?,
            taken,
            items,
        })
    }

    /// Gives `on_verdict` the verdict on each of these members, with its index.
    pub fn judge(
        &mut self,
        reader: &Reader,
        members: &[Range<u32>],
        mut on_verdict: impl FnMut(u32, Verdict),
    ) -> Result<(), Error> {
        let has_inputs = !self.spec.declared_inputs().is_empty();
        let inputs = has_inputs.then(|| MemberInputs::of_job(&self.app, reader, self.job)).transpose()?;
        let mut later_items = reader.item_reader(self.job)?;
        for index in members.iter().flat_map(Range::clone) {
            let is_known = index < self.items.count();
            let item = if is_known { self.items.get(index).map(String::from) } else { later_items.get(index)? };
            on_verdict(index, self.judge_one(reader, inputs.as_ref(), index, &item.unwrap_or_default())?);
        }
        Ok(())
    }

    /// The reason is that of the newest result.
    fn judge_one(
        &mut self,
        reader: &Reader,
        inputs: Option<&MemberInputs>,
        index: u32,
        item: &str,
    ) -> Result<Verdict, Error> {
        let key = ItemKey::new(item, &self.spec.columns);
        let mut place = Place::default();
        let mut given = None;
        let mut reason = None;
        while let Some(candidate) = self.history.next(reader, key, &mut place)? {
            if !candidate.result.has_succeeded {
                reason.get_or_insert(Reason::Failed);
                continue;
            }
            let mut result = CommandResult::from_report(&candidate.result.report);
            if self.taken.contains(&ResultKey::new(key, &result)) {
                self.history.mark_taken(candidate.place);
                continue;
            }
            let given = match given.get_or_insert_with(|| self.fingerprints(inputs, index, item)) {
                Ok(given) => given,
                Err(cause) => return Ok(Err(Reason::InputsUnknown(cause.clone()))),
            };
            if let Err(objection) = self.check(reader, &candidate, &result, given, index, item)? {
                reason.get_or_insert(objection);
                continue;
            }
            self.taken.insert(ResultKey::new(key, &result));
            self.history.mark_taken(candidate.place);
            let Candidate { member, result: mut stored, .. } = candidate;
            if result.given.is_empty() && !given.is_empty() {
                result.given = given.iter().map(|(name, input)| (name.clone(), input.content.clone())).collect();
                stored.report = Json::of(&result);
            }
            let has_logs = logs::are_in_files(&result);
            return Ok(Ok(Reusable { from: member, host: stored.host, report: stored.report, has_logs }));
        }
        Ok(Err(reason.unwrap_or(Reason::NoResult)))
    }

    fn check(
        &mut self,
        reader: &Reader,
        candidate: &Candidate,
        result: &CommandResult,
        given: &Fingerprints,
        index: u32,
        item: &str,
    ) -> Result<Result<(), Reason>, Error> {
        let submitted = SystemTime::UNIX_EPOCH + (candidate.job.submitted - Time(0));
        let is_same = |name: &String, input: &Fingerprint| {
            if result.given.is_empty() && !candidate.job.is_hashed {
                let on_disk = self.fingerprints_on_disk(item).remove(name);
                return on_disk.is_some_and(|on_disk| on_disk.content == input.content && on_disk.changed <= submitted);
            }
            [&result.given, &result.rewritten].iter().any(|known| known.get(name) == Some(&input.content))
        };
        if let Some((name, _)) = given.iter().find(|(name, input)| !is_same(name, input)) {
            let about_outputs = self.is_forecast.then(|| self.outputs.objection(reader, candidate, result, item));
            return Ok(Err(about_outputs.transpose()?.flatten().unwrap_or(Reason::InputChanged(name.clone()))));
        }
        let declared = Placeholders::of(&self.spec).expand_all(self.spec.declared_inputs(), item);
        if let Some(url) = self.urls.renewed(reader, Member::new(self.job, index), declared, result)? {
            return Ok(Err(Reason::InputChanged(url)));
        }
        if let Some(reason) = self.outputs.objection(reader, candidate, result, item)? {
            return Ok(Err(reason));
        }
        if let Some(job) = self.awaited.changed(reader, Member::new(self.job, index), candidate)? {
            return Ok(Err(Reason::AwaitedChanged(reader.job_spec(job)?.name)));
        }
        if let Some(reason) = self.objects.objection(&self.app.reuse.fingerprinter.objects, result, item) {
            return Ok(Err(reason));
        }
        Ok(if logs::are_intact(&self.app.folder, candidate.member, result) { Ok(()) } else { Err(Reason::LogDamaged) })
    }

    /// Of the inputs in the submitter's folder. A result that does not say what it was given goes by their times.
    fn fingerprints_on_disk(&self, item: &str) -> Fingerprints {
        let inputs_in_place = self.spec.declared_inputs().to_vec();
        let spec = CommandSpec { cwd: self.folder.clone(), inputs_in_place, local: true, ..self.spec.clone() };
        self.app.reuse.fingerprinter.of(self.job, &spec, item, &Listing::default())
    }

    /// Of what the member would be given now. The error says why that cannot be told.
    fn fingerprints(&self, inputs: Option<&MemberInputs>, index: u32, item: &str) -> Result<Fingerprints, String> {
        let Some(inputs) = inputs else { return Ok(Fingerprints::new()) };
        let is_in_place = self.spec.cwd.is_some();
        if self.spec.local && !self.sees_disk {
            return Err("the server cannot see its inputs".into());
        }
        let mut listing = Listing::default();
        // Its executor does not ask for a list either.
        if !self.spec.inputs.is_empty() {
            for input in inputs.of(index, item).map_err(|error| error.to_string())? {
                listing.names.push(input.entry.marked_path().into());
                if !(input.is_name_only || (is_in_place && input.is_only_on_disk)) {
                    listing.add_stored(&input.entry);
                }
            }
        }
        Ok(self.app.reuse.fingerprinter.of(self.job, &self.spec, item, &listing))
    }
}
