//! What planning needs to know of a request, or of a stored job that one comes after.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use anagrammer_proto::api::{JobRequest, Link, Text};
use anagrammer_proto::job::VALUE_SEPARATOR;
use anagrammer_proto::row::{self, Row};
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::items::Items;
use anagrammer_spec::kind;
use anagrammer_spec::location::{Location, is_uri};
use anagrammer_spec::pattern::escape;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::os_text;

use crate::disk::{Disk, has_ending};
use crate::{Context, MAX_LISTED_MEMBERS, StoredJob};

pub struct Step<'a> {
    /// What messages call it.
    pub name: String,
    /// What another job's `links` call it.
    pub reference: String,
    pub is_stored: bool,
    pub disk: Disk<'a>,
    pub each: Vec<String>,
    pub outputs: Vec<String>,
    /// What its spec names, if it is of a kind.
    pub kind_inputs: Vec<String>,
    placeholder: Option<String>,
    pub params: Vec<String>,
    pub items: Items,
    /// Whether it may get more members than `items` has.
    pub is_open: bool,
    /// The steps whose outputs give it more members as it runs.
    pub feeders: Vec<usize>,
    /// Whether its files can be had only once all of it is over, as those of a race or a kind.
    pub ends_as_one: bool,
    /// The steps in its `after`, `after_any` and `after_each`.
    pub after: Vec<usize>,
    pub after_each: Vec<usize>,
}

/// The steps of the requests, and then those of the stored jobs that they name.
pub fn read_all<'a>(jobs: &mut [JobRequest], context: Context<'a>) -> Result<Vec<Step<'a>>, String> {
    let mut positions = HashMap::<String, Vec<usize>>::new();
    for (position, name) in jobs.iter().enumerate().filter_map(|(position, job)| Some((position, job.name.clone()?))) {
        positions.entry(name).or_default().push(position);
    }
    let mut steps = Vec::new();
    let is_alone = jobs.len() == 1;
    for (position, job) in jobs.iter_mut().enumerate() {
        let own_name = job.name.clone().filter(|name| positions[name].len() == 1);
        let name = match &own_name {
            _ if is_alone => "the job".into(),
            Some(name) => format!("step {name:?}"),
            None => format!("step {}", position + 1),
        };
        let reference = own_name.unwrap_or_else(|| format!("#{position}"));
        let step = Step::of_request(job, context).map_err(|problem| format!("{name}: {problem}"))?;
        steps.push(Step { name, reference, ..step });
    }
    for (position, job) in jobs.iter().enumerate() {
        let reads_files = !job.inputs.is_empty() || !job.include.is_empty() || !job.each.is_empty();
        let wholes = job.after.iter().chain(&job.after_any).map(|reference| (reference, false));
        for (Text(reference), is_each) in wholes.chain(job.after_each.iter().map(|reference| (reference, true))) {
            let earlier = match positions.get(reference).map(Vec::as_slice) {
                Some(&[earlier]) => earlier,
                Some(_) => return Err(format!("after: several jobs in the batch are named {reference:?}")),
                None if !reads_files && !is_each => continue,
                None => {
                    let stored = (context.find_job)(reference)?;
                    steps.push(Step::of_stored(reference, stored, context));
                    positions.insert(reference.clone(), vec![steps.len() - 1]);
                    steps.len() - 1
                }
            };
            steps[position].after.push(earlier);
            steps[position].after_each.extend(is_each.then_some(earlier));
        }
    }
    Ok(steps)
}

fn kind_inputs(job: &JobRequest, context: Context) -> Vec<String> {
    let kind = job.kind.as_ref().and_then(|name| kind::find(context.kinds, name).ok());
    let (Some(kind), Some(spec), Some(folder)) = (kind, &job.spec, context.folder) else { return Vec::new() };
    let name = |input: &Location| input.path().map_or_else(|| input.uri(), |path| os_text::encode(folder.join(path)));
    (kind.inputs)(spec).iter().map(name).collect()
}

impl<'a> Step<'a> {
    fn of_request(job: &mut JobRequest, context: Context<'a>) -> Result<Step<'a>, String> {
        let each = Vec::from_iter(job.each.iter().map(|Text(pattern)| pattern.clone()));
        if !each.is_empty() {
            if job.array.is_some() || job.items.is_some() || job.open_ended || job.kind.is_some() {
                return Err("each gives the job its items, so it goes with no array, list or kind".into());
            }
            if each.iter().any(|pattern| pattern.is_empty() || is_uri(pattern)) {
                return Err("each takes patterns for paths, such as raw/*.txt".into());
            }
            job.items = Some(Vec::new());
        }
        let disk = Disk::of(job, context.folder);
        for input in job.inputs.iter_mut().filter(|input| disk.has_file_called(input)) {
            *input = escape(input);
        }
        let placeholders = Placeholders::of_request(job);
        Ok(Step {
            name: String::new(),
            reference: String::new(),
            is_stored: false,
            disk,
            each,
            outputs: job.outputs.clone(),
            kind_inputs: kind_inputs(job, context),
            placeholder: placeholders.for_item().map(String::from),
            params: placeholders.params().to_vec(),
            items: Items::of(job)?,
            is_open: job.open_ended,
            feeders: Vec::new(),
            ends_as_one: job.race || job.kind.is_some(),
            after: Vec::new(),
            after_each: Vec::new(),
        })
    }

    fn of_stored(reference: &str, stored: Option<StoredJob>, context: Context<'a>) -> Step<'a> {
        let is_open = stored.as_ref().is_none_or(|job| job.view.open_ended || job.items.is_none());
        let (definition, items) = stored.map(|job| (job.view.definition, job.items)).unwrap_or_default();
        Step {
            name: format!("job {reference}"),
            reference: reference.into(),
            is_stored: true,
            // Its files come by way of the server, under the names that it gave them.
            disk: Disk::of(&JobRequest::default(), context.folder),
            each: Vec::new(),
            outputs: definition.out,
            kind_inputs: Vec::new(),
            placeholder: definition.placeholder,
            params: definition.params,
            items: items.unwrap_or(Items::List(Default::default())),
            is_open,
            feeders: Vec::new(),
            ends_as_one: definition.race || definition.kind.is_some(),
            after: Vec::new(),
            after_each: Vec::new(),
        }
    }

    pub fn placeholders(&self) -> Placeholders<'_> {
        Placeholders::new(self.placeholder.as_deref(), &self.params)
    }

    /// Whether all its members are known, and few enough to look at each.
    pub fn is_listed(&self) -> bool {
        !self.is_open && self.items.count() <= MAX_LISTED_MEMBERS
    }

    /// The keys of the files in its `out` that have the same name for all members.
    pub fn common_outputs(&self) -> impl Iterator<Item = String> {
        let is_one_name = |template: &&String| !is_pattern(template) && !self.placeholders().are_in(template);
        let names = self.outputs.iter().filter(is_one_name).filter(|name| !name.ends_with('/') && !is_uri(name));
        names.map(|name| self.disk.key(name)).filter(|key| has_ending(key) && self.disk.is_folder(key) != Some(true))
    }

    /// All its members, with those that it may yet get.
    pub fn members(&self) -> Range<u32> {
        0..if self.is_open { Link::OPEN_END } else { self.items.count() }
    }

    /// The index and the item of each member that is known, unless they are too many.
    pub fn listed_items(&self) -> impl Iterator<Item = (u32, String)> {
        let count = Some(self.items.count()).filter(|count| *count <= MAX_LISTED_MEMBERS).unwrap_or(0);
        (0..count).map(|index| (index, self.items.get(index).unwrap_or_default().into()))
    }

    /// Items that have patterns for values, and between them stand for the members that are not listed.
    pub fn unlisted_items(&self) -> Vec<String> {
        match self.is_listed() {
            true => Vec::new(),
            false if !self.feeders.is_empty() => self.each.clone(),
            false => vec![row::join(vec!["*"; self.params.len() + usize::from(self.placeholder.is_some())])],
        }
    }

    /// The same for all members. Items with as many folders share one, which has a wildcard wherever they differ.
    pub fn item_patterns(&self) -> Vec<String> {
        let mut shapes = BTreeMap::<Vec<usize>, Vec<Vec<String>>>::new();
        for (_, item) in self.listed_items() {
            let values = || item.split(VALUE_SEPARATOR);
            let names = |value: &str| Vec::from_iter(value.split('/').map(escape));
            let depths = values().map(|value| value.matches('/').count()).collect();
            let shape = shapes.entry(depths).or_insert_with(|| values().map(names).collect());
            for (pattern, name) in shape.iter_mut().flatten().zip(values().flat_map(names)) {
                if *pattern != name {
                    let ending = name.rfind('.').map(|dot| &name[dot..]).filter(|ending| pattern.ends_with(ending));
                    *pattern = format!("*{}", ending.unwrap_or_default());
                }
            }
        }
        let listed = shapes.into_values().map(|shape| row::join(shape.iter().map(|names| names.join("/"))));
        listed.chain(self.unlisted_items()).collect()
    }

    /// Names one member in a message.
    pub fn member_name(&self, index: u32) -> String {
        let Some(item) = self.items.get(index) else { return self.name.clone() };
        let row = Row::new(&item, &self.params);
        let params = row.params().map(|(name, value)| format!("{name}={value}"));
        let label = Vec::from_iter(row.plain().iter().map(|value| value.to_string()).chain(params)).join(" ");
        format!("{} [{}]", self.name, os_text::on_one_line(&label))
    }
}
