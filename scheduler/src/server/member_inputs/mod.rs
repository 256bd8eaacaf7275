//! Which files a member gets: its job's own, and over those the outputs of the members that it comes after.
//!
//! This is the one place that decides it, for executors, for `{in}` and for reuse.

mod maker;
mod supply;
mod wanted;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::path::PathBuf;
use std::rc::Rc;

use anagrammer_proto::command::CommandSpec;
use anagrammer_proto::files::FileEntry;
use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::inputs::inputs_of;
use anagrammer_spec::kind::SHIPPED_FOLDER;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::os_text;

pub use self::maker::{Maker, made_twice};
use self::supply::Supply;
use self::wanted::Wanted;
use super::App;
use super::sources::modified_at;
use crate::store::{Error, Output, Paths, Reader};

/// How far back a job's inputs are looked for among the files that other jobs have returned.
const MAX_EARLIER_JOBS: usize = 100;
const ALL_MEMBERS: Range<u32> = 0..u32::MAX;

/// One file, folder or link that a member gets.
#[derive(Clone, Default)]
pub struct MemberInput {
    /// Its path, and what is there. A file that a member has made has the hash that this member reported.
    pub entry: FileEntry,
    /// The member that has made it, if one has.
    pub maker: Option<Member>,
    /// It is a source of a job that runs in place, so only its path is known. That of a folder may end in a slash.
    pub is_name_only: bool,
    /// The folder in which its maker ran, if that was not a fresh one.
    pub left_in: Option<String>,
    /// Whether its content stayed in that folder, and is not in the store.
    pub is_only_on_disk: bool,
    /// Whether it flows along an edge of a workflow, so that no copy on a disk can take its place.
    pub is_from_step: bool,
    /// When the copy on the submitter's disk was last modified, if the server has read that.
    modified: Option<Time>,
}

/// Finds the inputs of one job's members. Call [`super::sources::refresh_files`] first.
pub struct MemberInputs<'a> {
    reader: &'a Reader,
    job: JobId,
    /// What the job's executors are given.
    pub spec: CommandSpec,
    /// Its `in` and its includes.
    templates: Vec<String>,
    /// The folder in which it reads its files, if it runs in place and the server can see that.
    visible_folder: Option<PathBuf>,
    /// The workload that it is a step of, which has waited in its place.
    parent: Option<JobId>,
    feeders: Vec<JobId>,
    earlier: Vec<JobId>,
    makers: RefCell<HashMap<JobId, Rc<Maker>>>,
}

type Found = BTreeMap<String, MemberInput>;

impl<'a> MemberInputs<'a> {
    /// Reads what is the same for all the job's members.
    pub fn of_job(app: &App, reader: &'a Reader, job: JobId) -> Result<MemberInputs<'a>, Error> {
        let job_spec = reader.job_spec(job)?;
        let spec = reader.spec(job)?;
        let is_visible = job_spec.origin.is_none_or(|origin| origin.account.is_on_machine_of(&app.setup.account));
        let parent = reader.parent(job)?;
        Ok(MemberInputs {
            reader,
            job,
            templates: if spec.cwd.is_some() { job_spec.inputs } else { spec.inputs.clone() },
            visible_folder: spec.cwd.as_deref().filter(|_| is_visible).map(os_text::path),
            spec,
            parent,
            feeders: reader.feeders(job)?,
            earlier: reader.earlier_jobs(parent.unwrap_or(job), MAX_EARLIER_JOBS)?,
            makers: RefCell::default(),
        })
    }

    /// The inputs of the member with this index and item, sorted by path. It fails if a fresh folder would lack one.
    pub fn of(&self, index: u32, item: &str) -> Result<Vec<MemberInput>, Error> {
        let is_in_place = self.spec.cwd.is_some();
        let wanted = Wanted::new(inputs_of(&self.templates, &Placeholders::of(&self.spec), item), !self.spec.local);
        let mut found = Found::new();
        for paths in wanted.ranges() {
            for source in self.reader.inputs_at(self.job, &paths)? {
                if wanted.includes(&source.entry, is_in_place) {
                    let input = if is_in_place {
                        MemberInput::name_only(&source.entry.path)
                    } else {
                        MemberInput { entry: source.entry, modified: source.modified, ..MemberInput::default() }
                    };
                    found.insert(input.entry.path.clone(), input);
                }
            }
        }
        self.add_made(index, &wanted, &mut found)?;
        for name in &wanted.names {
            if is_in_place {
                found.entry(name.clone()).or_insert_with(|| MemberInput::name_only(name));
            } else if name != SHIPPED_FOLDER && !has_path(&found, name) {
                return Err(Error::Unknown(format!("there is no file {name}")));
            }
        }
        Ok(found.into_values().collect())
    }

    /// Whether a job that it comes after may have written into the submitter's folder what no result lists.
    pub fn follows_undeclared_writes(&self) -> Result<bool, Error> {
        for &job in &self.earlier {
            let maker = self.maker(job)?;
            if maker.delivers || (maker.folder.is_some() && !maker.declares_outputs) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// What earlier jobs have made at or below these paths, for the job's first member.
    pub fn made_at(&self, paths: impl IntoIterator<Item = String>) -> Result<Vec<MemberInput>, Error> {
        let mut found = Found::new();
        self.add_made(0, &Wanted { names: paths.into_iter().collect(), patterns: Vec::new() }, &mut found)?;
        Ok(found.into_values().collect())
    }

    /// The same, for a job that reads its files from this folder, whatever folder it runs in.
    pub fn reading_from(self, folder: PathBuf) -> MemberInputs<'a> {
        MemberInputs { visible_folder: Some(folder), ..self }
    }

    fn add_made(&self, index: u32, wanted: &Wanted, found: &mut Found) -> Result<(), Error> {
        if wanted.names.is_empty() && wanted.patterns.is_empty() {
            return Ok(());
        }
        let mut makers = Vec::new();
        for (job, supply) in self.supplies(index)? {
            match self.maker(job) {
                Ok(maker) => makers.push((maker, supply)),
                // A pattern would match fewer files in silence. A name that is missing is found out later.
                Err(Error::Unknown(_)) if self.spec.is_step && !wanted.patterns.is_empty() => {
                    return Err(Error::Unknown(format!("job {job} has been removed, with the files that it made")));
                }
                Err(Error::Unknown(_)) => {}
                Err(error) => return Err(error),
            }
        }
        // A later job's file takes the place of an earlier one's.
        makers.sort_by_key(|(maker, _)| (maker.ended.is_none(), maker.ended));
        for (maker, supply) in makers {
            let is_from_step = self.spec.is_step && supply.is_direct && maker.declares_outputs;
            for Output { entry, maker: member, is_kept } in supply.outputs(self.reader, maker.job, wanted)? {
                let other = found.get(&entry.path);
                if !is_from_step && self.is_newer_on_disk(&entry, other, &maker) {
                    continue;
                }
                if let Some(other) = other.filter(|other| is_from_step && other.is_from_step && !entry.is_folder())
                    && let Some(first) = other.maker.filter(|_| other.entry.blob != entry.blob)
                    && maker.clashes_with(&*self.maker(first.job)?)
                {
                    return Err(Error::Conflict(made_twice(self.reader, &entry.path, [first, member])?));
                }
                // Only the disk has the last version of a file that several members have seen being written.
                let is_uncertain = is_from_step && maker.shares_outputs && maker.is_visible();
                let input = MemberInput {
                    entry,
                    maker: Some(member),
                    left_in: maker.folder.clone(),
                    is_only_on_disk: !is_kept || is_uncertain,
                    is_from_step,
                    ..MemberInput::default()
                };
                if is_kept || maker.leaves_outputs {
                    found.insert(input.entry.path.clone(), input);
                }
            }
        }
        Ok(())
    }

    fn supplies(&self, index: u32) -> Result<BTreeMap<JobId, Supply>, Error> {
        let mut supplies = BTreeMap::new();
        let waiter = self.parent.map_or(Member::new(self.job, index), |parent| Member::new(parent, 0));
        for needed in self.reader.needs(waiter)? {
            let supply = supplies.entry(needed.job).or_insert(Supply { members: Vec::new(), is_direct: true });
            supply.members.push(needed.members);
        }
        for &feeder in &self.feeders {
            supplies.insert(feeder, Supply { members: vec![ALL_MEMBERS], is_direct: true });
        }
        for &job in &self.earlier {
            supplies.entry(job).or_insert(Supply { members: vec![ALL_MEMBERS], is_direct: false });
        }
        Ok(supplies)
    }

    fn maker(&self, job: JobId) -> Result<Rc<Maker>, Error> {
        if let Some(known) = self.makers.borrow().get(&job) {
            return Ok(known.clone());
        }
        let maker = Rc::new(Maker::read(self.reader, job)?);
        self.makers.borrow_mut().insert(job, maker.clone());
        Ok(maker)
    }

    /// A job in between may have written a newer file than the one that `maker` returned, or the user may have mended it.
    fn is_newer_on_disk(&self, made: &FileEntry, other: Option<&MemberInput>, maker: &Maker) -> bool {
        let modified = match &self.visible_folder {
            Some(folder) => modified_at(&folder.join(os_text::path(&made.path))),
            None => other.and_then(|other| other.modified),
        };
        modified.zip(maker.ended).is_some_and(|(modified, ended)| modified > ended)
    }
}

impl MemberInput {
    fn name_only(path: &str) -> MemberInput {
        let entry = FileEntry { path: path.into(), ..FileEntry::default() };
        MemberInput { entry, is_name_only: true, ..MemberInput::default() }
    }
}

/// Whether something is at the path or below it.
fn has_path(found: &Found, path: &str) -> bool {
    Paths::under(path).into_iter().any(|paths| found.range(paths.from..paths.to).next().is_some())
}
