//! A pipeline: as a job's spec, and built from that.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use anyhow::{Context, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::annotators::{ANNOTATORS, Annotator};
use crate::config::{self, Class, Params, into_list, into_map, take, unknown};
use crate::consumers::{CONSUMERS, Consumer};
use crate::folder_reader::FolderReader;
use crate::transports::{self, Endpoint, TRANSPORTS};

const SECTIONS: [&str; 3] = ["collectionreader", "annotators", "consumers"];
/// Baleen's own. Here annotators run in the order written, on plain text.
const WITHOUT_EFFECT: [&str; 3] = ["orderer", "contentextractor", "history"];
const PACKAGES: [&str; 4] = ["collectionreaders.", "annotators.", "consumers.", "transports."];

/// One document pipeline. Each member of the job is a copy of it.
#[derive(Clone, Default, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// What to call it.
    pub name: String,
    /// What a pipeline's file holds, as YAML text or as an object.
    #[schemars(extend("format" = "text"))]
    pub config: Value,
    /// Where its relative paths start.
    pub folder: Option<String>,
    /// Permissions that its output must not have, besides those that the server's own umask takes away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub umask: Option<u32>,
    /// End once the folders are read and the queues are drained.
    #[serde(default)]
    pub until_idle: bool,
    /// The file that `config` came from, for messages.
    pub source: Option<String>,
    /// A name for the pipelines that start together, fall idle together and share memory queues, and their copies in all.
    pub group: Option<(String, u32)>,
}

pub enum Reader {
    Folders(FolderReader),
    Queue(Endpoint),
}

pub struct Pipeline {
    pub(crate) reader: Reader,
    pub(crate) annotators: Vec<(&'static str, Box<dyn Annotator>)>,
    pub(crate) consumers: Vec<Box<dyn Consumer>>,
    pub(crate) senders: Vec<Endpoint>,
    /// What its copies need with them.
    pub files: Vec<PathBuf>,
    pub notices: Vec<String>,
}

impl Spec {
    /// Makes it stand on its own: with an absolute folder, and with its includes read.
    pub fn settle(&mut self, here: &Path) -> anyhow::Result<()> {
        let folder = here.join(os_text::path(self.folder.as_deref().unwrap_or_default()));
        self.folder = Some(os_text::encode(&folder));
        let config = self.config.as_str().map_or(Ok(self.config.clone()), config::parse);
        self.config =
            config.and_then(|config| config::with_includes(config, &folder, &folder)).with_context(|| self.label())?;
        Ok(())
    }

    pub fn label(&self) -> String {
        self.source.clone().unwrap_or_else(|| self.name.clone())
    }

    pub fn folder(&self) -> PathBuf {
        os_text::path(self.folder.as_deref().unwrap_or("/"))
    }

    /// For the hub, which must not need their files, nor hold what they load.
    pub(crate) fn build_without_annotators(&self) -> anyhow::Result<Pipeline> {
        let mut config = into_map(self.config.clone(), "a pipeline")?;
        take(&mut config, "annotators");
        Spec { config: config.into(), ..self.clone() }.build_here()
    }

    /// On the submitter's machine.
    pub fn build_here(&self) -> anyhow::Result<Pipeline> {
        self.build(&|path| path.into())
    }

    pub fn build(&self, locate: &dyn Fn(&Path) -> PathBuf) -> anyhow::Result<Pipeline> {
        self.try_build(locate).with_context(|| self.label())
    }

    fn try_build(&self, locate: &dyn Fn(&Path) -> PathBuf) -> anyhow::Result<Pipeline> {
        let mut top = into_map(self.config.clone(), "a pipeline")?;
        let [mut readers, annotating, consuming] = SECTIONS.map(|section| into_list(take(&mut top, section)));
        if let Some(section) = SECTIONS.iter().find(|section| take(&mut top, section).is_some()) {
            bail!("{section} is there twice");
        }
        // In older configurations the extractor is one of the reader's parameters.
        let extractor = readers.first_mut().and_then(|reader| take(reader.as_object_mut()?, "contentextractor"));
        top.extend(extractor.map(|extractor| ("contentextractor.class".into(), extractor)));
        let ignored = WITHOUT_EFFECT.iter().filter(|section| config::remove_section(&mut top, section));
        let notices = ignored
            .map(|key| {
                format!("{}: {key} has no effect; annotators run in the order written, on plain text.", self.label())
            })
            .collect();
        let all_keys = ANNOTATORS
            .iter()
            .map(|class| class.keys)
            .chain(CONSUMERS.iter().map(|class| class.keys))
            .chain(TRANSPORTS.iter().map(|class| class.keys));
        let all_keys =
            Vec::from_iter(all_keys.chain([FolderReader::CLASS.keys, transports::KEYS, &SECTIONS]).flatten().copied());
        let travelling = RefCell::default();
        let maker = Maker {
            globals: checked(Params::flatten("", top), &all_keys)?,
            locate,
            folder: &self.folder(),
            travelling: &travelling,
        };
        let Ok([reader]) = <[Value; 1]>::try_from(readers) else { bail!("there must be one collectionreader") };
        let reader = maker.reader(reader).context("collectionreader")?;
        let annotators = annotating.into_iter().map(|entry| {
            let (name, own) = split(entry)?;
            let class = ANNOTATORS.iter().find(|class| is_named(class.name, &name));
            let class =
                class.with_context(|| unknown("class", short(&name), ANNOTATORS.iter().map(|class| class.name)))?;
            Ok((class.name, maker.make(class, own)?))
        });
        let annotators = annotators.collect::<anyhow::Result<_>>().context("annotators")?;
        let mut consumers = Vec::new();
        let mut senders = Vec::new();
        for entry in consuming {
            let add = || {
                let (name, own) = split(entry)?;
                match CONSUMERS.iter().find(|class| is_named(class.name, &name)) {
                    Some(class) => consumers.push(maker.make(class, own)?),
                    None => senders.push(maker.endpoint(
                        &name,
                        own,
                        "Sender",
                        &Vec::from_iter(CONSUMERS.iter().map(|class| class.name)),
                    )?),
                }
                anyhow::Ok(())
            };
            add().context("consumers")?;
        }
        if let Reader::Queue(from) = &reader {
            let is_same = |to: &Endpoint| to.topic == from.topic && to.broker.address() == from.broker.address();
            ensure!(
                !senders.iter().any(is_same),
                "it sends to the queue that it reads, {}; give the sender another topic",
                from.topic
            );
        }
        Ok(Pipeline { reader, annotators, consumers, senders, files: travelling.take(), notices })
    }
}

impl Pipeline {
    pub(crate) fn receiver(&self) -> Option<&Endpoint> {
        if let Reader::Queue(endpoint) = &self.reader { Some(endpoint) } else { None }
    }

    pub(crate) fn endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.receiver().into_iter().chain(&self.senders)
    }

    /// Connects to each broker once.
    pub fn check_brokers(&self) -> anyhow::Result<()> {
        let is_remote = |endpoint: &&Endpoint| endpoint.broker.address().is_some();
        self.receiver()
            .iter()
            .copied()
            .filter(is_remote)
            .try_for_each(|receiver| receiver.connect(None, 0).map(drop))?;
        for sender in self.senders.iter().filter(is_remote) {
            let mut connection = sender.connect(None, 0)?;
            ensure!(
                sender.capacity.is_none() || connection.depth()?.is_some(),
                "capacity: this broker does not tell how long a queue is; set the limit in the broker"
            );
        }
        Ok(())
    }

    /// The memory queue that it reads, and those that it writes.
    pub fn memory_topics(&self) -> (Option<&str>, Vec<&str>) {
        fn topic(endpoint: &Endpoint) -> Option<&str> {
            endpoint.broker.address().is_none().then_some(&endpoint.topic)
        }
        (self.receiver().and_then(topic), self.senders.iter().filter_map(topic).collect())
    }

    /// Why it cannot run on another host than the submitter's, if it cannot.
    pub fn tie_to_this_host(&self) -> Option<String> {
        self.endpoints().find_map(Endpoint::tie_to_this_host)
    }
}

struct Maker<'a> {
    globals: BTreeMap<String, Value>,
    locate: &'a dyn Fn(&Path) -> PathBuf,
    folder: &'a Path,
    travelling: &'a RefCell<Vec<PathBuf>>,
}

impl Maker<'_> {
    fn params(&self, own: Vec<(String, Value)>, keys: &[&str]) -> anyhow::Result<Params<'_>> {
        // As in Baleen, a key without a value does not hide the global one.
        let own = checked(own, keys)?.into_iter().filter(|(_, value)| !value.is_null());
        let values = self.globals.clone().into_iter().chain(own).collect();
        Ok(Params { values, locate: self.locate, folder: self.folder, travelling: self.travelling })
    }

    fn make<T>(&self, class: &Class<T>, own: Vec<(String, Value)>) -> anyhow::Result<T> {
        self.params(own, class.keys).and_then(|params| (class.build)(&params)).context(class.name)
    }

    fn reader(&self, entry: Value) -> anyhow::Result<Reader> {
        match split(entry)? {
            (name, own) if is_named(FolderReader::CLASS.name, &name) => {
                self.make(&FolderReader::CLASS, own).map(Reader::Folders)
            }
            (name, own) => self.endpoint(&name, own, "Receiver", &[FolderReader::CLASS.name]).map(Reader::Queue),
        }
    }

    /// `others` are the classes that could have stood here too.
    fn endpoint(&self, name: &str, own: Vec<(String, Value)>, end: &str, others: &[&str]) -> anyhow::Result<Endpoint> {
        let names = Vec::from_iter(
            TRANSPORTS.iter().map(|class| format!("{}.{}Transport{end}", class.name.to_lowercase(), class.name)),
        );
        let Some(at) = names.iter().position(|known| is_named(known, name)) else {
            bail!(unknown("class", short(name), names.iter().map(String::as_str).chain(others.iter().copied())));
        };
        let params = self.params(own, &[TRANSPORTS[at].keys, transports::KEYS].concat());
        params.and_then(|params| Endpoint::build(&TRANSPORTS[at], &params)).with_context(|| names[at].clone())
    }
}

/// An entry is a class's name, or a map with `class` and its parameters.
fn split(entry: Value) -> anyhow::Result<(String, Vec<(String, Value)>)> {
    if let Value::String(name) = entry {
        return Ok((name.trim().into(), Vec::new()));
    }
    let mut map = into_map(entry, "an entry")?;
    let class = take(&mut map, "class").and_then(|class| Some(class.as_str()?.trim().to_string()));
    let nearest = map.keys().min_by_key(|key| strsim::damerau_levenshtein(key, "class"));
    let class = class.with_context(|| {
        nearest.map_or("an entry needs a class".into(), |key| format!("the entry with \"{key}\" needs a \"class\""))
    })?;
    Ok((class, Params::flatten("", map)))
}

fn short(name: &str) -> &str {
    let name = name.strip_prefix("uk.gov.dstl.baleen.").unwrap_or(name);
    PACKAGES.iter().find_map(|package| name.strip_prefix(package)).unwrap_or(name)
}

fn is_named(class: &str, name: &str) -> bool {
    class.eq_ignore_ascii_case(short(name))
        || (class.contains("Transport") && class.rsplit('.').next().is_some_and(|last| last.eq_ignore_ascii_case(name)))
}

/// A valid key that ends in a dot stands for all under it.
fn checked(given: Vec<(String, Value)>, valid: &[&str]) -> anyhow::Result<BTreeMap<String, Value>> {
    let check = |(key, value): (String, Value)| {
        let lower = key.to_lowercase();
        let is_valid =
            |known: &&str| known.eq_ignore_ascii_case(&key) || (known.ends_with('.') && lower.starts_with(known));
        // `redis:` with nothing under it.
        let is_empty_section = value.is_null() && valid.iter().any(|known| known.starts_with(&format!("{lower}.")));
        if valid.iter().any(is_valid) || is_empty_section {
            Ok((lower, value))
        } else {
            Err(anyhow!(unknown("key", &key, valid)))
        }
    };
    given.into_iter().map(check).collect()
}
