//! Builds a pipeline's reader, annotators and consumers from its spec.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail, ensure};
use serde_json::{Map, Value};

use crate::annotators::{ANNOTATORS, Annotator};
use crate::config::{Class, Params, into_list, into_map, remove_section, take, unknown};
use crate::consumers::{CONSUMERS, Consumer};
use crate::folder_reader::FolderReader;
use crate::spec::Spec;
use crate::transports::{self, Endpoint, Role, TRANSPORTS};

pub const SECTIONS: [&str; 3] = ["collectionreader", "annotators", "consumers"];
/// Baleen's own sections. Here annotators run in the order written, on plain text.
const WITHOUT_EFFECT: [&str; 3] = ["orderer", "contentextractor", "history"];
const PACKAGES: [&str; 4] = ["collectionreaders.", "annotators.", "consumers.", "transports."];

pub enum Reader {
    Folders(FolderReader),
    Queue(Endpoint),
}

impl Reader {
    pub fn endpoint(&self) -> Option<&Endpoint> {
        if let Reader::Queue(endpoint) = self { Some(endpoint) } else { None }
    }
}

pub struct Pipeline {
    pub reader: Reader,
    /// Each with the name of its class.
    pub annotators: Vec<(&'static str, Box<dyn Annotator>)>,
    pub consumers: Vec<Consumer>,
    pub senders: Vec<Endpoint>,
    /// The submitter's files that its copies need.
    pub files: Vec<PathBuf>,
    /// The sections that it has, and that have no effect.
    pub ignored: Vec<&'static str>,
}

impl Pipeline {
    /// `locate` finds one of the submitter's files on this host.
    pub fn build(spec: &Spec, locate: &dyn Fn(&Path) -> PathBuf) -> anyhow::Result<Pipeline> {
        build(spec, locate).with_context(|| spec.label())
    }

    /// On the submitter's machine.
    pub fn build_here(spec: &Spec) -> anyhow::Result<Pipeline> {
        Pipeline::build(spec, &Path::to_path_buf)
    }

    /// For the hub, which must not need the annotators' files, nor hold what they load.
    pub fn build_without_annotators(spec: &Spec) -> anyhow::Result<Pipeline> {
        let mut config = into_map(spec.config.clone(), "a pipeline")?;
        take(&mut config, "annotators");
        Pipeline::build_here(&Spec { config: config.into(), ..spec.clone() })
    }

    pub fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.reader.endpoint().into_iter().chain(&self.senders)
    }

    /// Connects to each broker once.
    pub fn check_brokers(&self) -> anyhow::Result<()> {
        if let Some(Endpoint { broker: Some(broker), topic, .. }) = self.reader.endpoint() {
            broker.connect(topic, Role::Check)?;
        }
        for sender in &self.senders {
            let Some(broker) = &sender.broker else { continue };
            let mut connection = broker.connect(&sender.topic, Role::Check)?;
            ensure!(
                sender.capacity.is_none() || connection.depth()?.is_some(),
                "capacity: this broker does not tell how long a queue is; set the limit in the broker"
            );
        }
        Ok(())
    }
}

fn build(spec: &Spec, locate: &dyn Fn(&Path) -> PathBuf) -> anyhow::Result<Pipeline> {
    let mut top = into_map(spec.config.clone(), "a pipeline")?;
    let [mut readers, annotators, consumer_entries] = SECTIONS.map(|section| into_list(take(&mut top, section)));
    if let Some(section) = SECTIONS.iter().find(|section| take(&mut top, section).is_some()) {
        bail!("{section} is there twice");
    }
    // In older configurations the extractor is one of the reader's parameters.
    let extractor = readers.first_mut().and_then(|reader| take(reader.as_object_mut()?, "contentextractor"));
    top.extend(extractor.map(|extractor| ("contentextractor.class".into(), extractor)));
    let ignored = WITHOUT_EFFECT.into_iter().filter(|section| remove_section(&mut top, section)).collect();

    let folder = spec.folder();
    let shipped = RefCell::default();
    let globals = Params::new(&folder, locate, &shipped).overlaid(top, &all_keys())?;
    let Ok([reader]) = <[Value; 1]>::try_from(readers) else { bail!("there must be one collectionreader") };
    let reader = build_reader(reader, &globals).context("collectionreader")?;
    let annotators = annotators.into_iter().map(|entry| build_annotator(entry, &globals));
    let annotators = annotators.collect::<anyhow::Result<_>>().context("annotators")?;
    let (consumers, senders) = build_consumers(consumer_entries, &globals).context("consumers")?;
    if let Reader::Queue(from) = &reader {
        let is_loop = senders.iter().any(|to| to.topic == from.topic && to.has_same_broker(from));
        ensure!(!is_loop, "it sends to the queue that it reads, {}; give the sender another topic", from.topic);
    }
    Ok(Pipeline { reader, annotators, consumers, senders, files: shipped.take(), ignored })
}

/// The keys that may stand at the top of a pipeline's file.
fn all_keys() -> Vec<&'static str> {
    let mut keys = Vec::new();
    keys.extend(ANNOTATORS.iter().flat_map(|class| class.keys));
    keys.extend(CONSUMERS.iter().flat_map(|class| class.keys));
    keys.extend(TRANSPORTS.iter().flat_map(|class| class.keys));
    keys.extend([FolderReader::CLASS.keys, transports::KEYS, &SECTIONS].concat());
    keys
}

fn build_reader(entry: Value, globals: &Params) -> anyhow::Result<Reader> {
    let entry = Entry::read(entry)?;
    if entry.is(FolderReader::CLASS.name) {
        return entry.build(&FolderReader::CLASS, globals).map(Reader::Folders);
    }
    entry.build_endpoint("Receiver", &[FolderReader::CLASS], globals).map(Reader::Queue)
}

fn build_annotator(entry: Value, globals: &Params) -> anyhow::Result<(&'static str, Box<dyn Annotator>)> {
    let entry = Entry::read(entry)?;
    let Some(class) = ANNOTATORS.iter().find(|class| entry.is(class.name)) else {
        bail!(unknown("class", entry.short_class(), ANNOTATORS.iter().map(|class| class.name)));
    };
    Ok((class.name, entry.build(class, globals)?))
}

/// Baleen lists senders among the consumers.
fn build_consumers(entries: Vec<Value>, globals: &Params) -> anyhow::Result<(Vec<Consumer>, Vec<Endpoint>)> {
    let mut consumers = Vec::new();
    let mut senders = Vec::new();
    for entry in entries {
        let entry = Entry::read(entry)?;
        match CONSUMERS.iter().find(|class| entry.is(class.name)) {
            Some(class) => consumers.push(entry.build(class, globals)?),
            None => senders.push(entry.build_endpoint("Sender", CONSUMERS, globals)?),
        }
    }
    Ok((consumers, senders))
}

/// A reader, an annotator or a consumer, as it is written.
struct Entry {
    class: String,
    params: Map<String, Value>,
}

impl Entry {
    /// It is a class's name, or a map with `class` and its parameters.
    fn read(entry: Value) -> anyhow::Result<Entry> {
        if let Value::String(class) = entry {
            return Ok(Entry { class: class.trim().into(), params: Map::new() });
        }
        let mut params = into_map(entry, "an entry")?;
        if let Some(Value::String(class)) = take(&mut params, "class") {
            return Ok(Entry { class: class.trim().into(), params });
        }
        match params.keys().min_by_key(|key| strsim::damerau_levenshtein(key, "class")) {
            Some(nearest) => bail!("the entry with \"{nearest}\" needs a \"class\""),
            None => bail!("an entry needs a class"),
        }
    }

    /// Its class without Baleen's packages.
    fn short_class(&self) -> &str {
        let name = self.class.strip_prefix("uk.gov.dstl.baleen.").unwrap_or(&self.class);
        PACKAGES.iter().find_map(|package| name.strip_prefix(package)).unwrap_or(name)
    }

    fn is(&self, class: &str) -> bool {
        self.short_class().eq_ignore_ascii_case(class)
    }

    fn build<T>(self, class: &Class<T>, globals: &Params) -> anyhow::Result<T> {
        globals.overlaid(self.params, class.keys).and_then(|params| (class.build)(&params)).context(class.name)
    }

    /// `end` is "Sender" or "Receiver". `others` are the classes that could have stood here too.
    fn build_endpoint<T>(self, end: &str, others: &[Class<T>], globals: &Params) -> anyhow::Result<Endpoint> {
        let mut names = Vec::new();
        for class in TRANSPORTS {
            let bare_name = format!("{}Transport{end}", class.name);
            let name = format!("{}.{bare_name}", class.name.to_lowercase());
            if self.is(&name) || self.class.eq_ignore_ascii_case(&bare_name) {
                let params = globals.overlaid(self.params, &[class.keys, transports::KEYS].concat());
                return params.and_then(|params| Endpoint::new((class.build)(&params)?, &params)).context(name);
            }
            names.push(name);
        }
        names.extend(others.iter().map(|class| class.name.into()));
        bail!(unknown("class", self.short_class(), names))
    }
}
