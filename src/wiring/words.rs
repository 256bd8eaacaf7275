//! An engine with finders and definers: threads on this machine, or executors on Mesos.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anagrammer_dictionary::{AnagramIndex, Definitions, WordList, WordNet};
use anagrammer_executors::Runner;
use anagrammer_executors::words::{Definer, Finder};
use anagrammer_proto::job::{ExecutorKind, JobId};
use anagrammer_scheduler::core::{Counters, Record, Source, Waiting};
use anagrammer_scheduler::hosts::Hosts;
use anagrammer_scheduler::mesos::{Mesos, Status};
use anagrammer_scheduler::server::MesosConfig;
use anagrammer_scheduler::workloads::crawl::Crawl;
use anagrammer_unix::say;

use anagrammer_scheduler::{Engine, Keys, Listeners};
use anyhow::Context;

use super::{host, join_locally, mesos};
use crate::terminal::Progress;

/// Work that stands still for this long says why.
const STALL: Duration = Duration::from_secs(2);

pub struct Words {
    pub list: WordList,
    is_built_in: bool,
}

impl Words {
    pub fn read(file: Option<&Path>) -> anyhow::Result<Words> {
        Ok(Words { list: file.map_or_else(|| Ok(WordList::built_in()), WordList::read)?, is_built_in: file.is_none() })
    }
}

pub fn definitions(folder: Option<PathBuf>) -> anyhow::Result<Definitions> {
    let Some(folder) = folder.or_else(WordNet::locate) else {
        say!(
            "hint: WordNet was not found, so words get synonyms in place of definitions. \
             Install it with `apt install wordnet-base` or `brew install wordnet`, or pass --wordnet DIR."
        );
        return Ok(Definitions::Synonyms);
    };
    Ok(Definitions::WordNet(WordNet::open(&folder).context("WordNet is incomplete")?))
}

pub enum Place {
    /// Mesos if the options name a master, or else all of this machine.
    Chosen(Box<mesos::Options>),
    /// So many of this machine's cpus, as a job has.
    Share(f64),
}

impl Place {
    pub fn is_remote(&self) -> bool {
        matches!(self, Place::Chosen(options) if options.masters().is_some())
    }
}

pub struct WordEngine {
    pub engine: Engine,
    pub progress: Progress,
    explained: Option<Waiting>,
}

impl WordEngine {
    /// `defining` has the definitions, and a word beyond the list that needs one.
    pub fn start(place: Place, words: Words, defining: Option<(Definitions, &str)>) -> anyhow::Result<WordEngine> {
        let (mut engine, progress) =
            (Engine::new(Counters { epoch: 1, ..Counters::default() }), Progress::open_ended());
        match place {
            Place::Chosen(options) if options.masters().is_some() => {
                let mut data =
                    BTreeMap::from([(ExecutorKind::Finder, (!words.is_built_in).then(|| words.list.text().into()))]);
                data.extend(defining.map(|(definitions, seed)| {
                    let has_wordnet = matches!(definitions, Definitions::WordNet(_));
                    (ExecutorKind::Definer, has_wordnet.then(|| definitions.glossary(words.list.words().chain([seed]))))
                }));
                attach_mesos(&mut engine, *options, data, progress.clone())?;
            }
            here => {
                let mut machine = host::Options::default();
                if let Place::Share(cpus) = here {
                    machine.capacity = Some(cpus.max(1.0));
                }
                let mut runners = BTreeMap::from([(
                    ExecutorKind::Finder,
                    Arc::new(Finder::new(AnagramIndex::new(words.list))) as Arc<dyn Runner>,
                )]);
                runners.extend(defining.map(|(definitions, _)| {
                    (ExecutorKind::Definer, Arc::new(Definer(definitions)) as Arc<dyn Runner>)
                }));
                let (hosts, acceptor) = Hosts::new(Keys::random());
                engine.attach(Source::Hosts, |port| hosts.run(port, Vec::new()));
                join_locally(&acceptor, machine.hello("")?, host::threads(runners));
            }
        }
        Ok(WordEngine { engine, progress, explained: None })
    }

    /// Submits what the crawl has found, and takes in the next results. Safe to cancel.
    pub async fn advance(&mut self, crawl: &mut Crawl) -> anyhow::Result<()> {
        crawl.submit(&mut self.engine.core);
        self.next_records(crawl.newest_job()).await?.into_iter().try_for_each(|record| crawl.apply(record))
    }

    /// While there are none, it says why the `newest` job waits. Safe to cancel.
    pub async fn next_records(&mut self, newest: JobId) -> anyhow::Result<Vec<Record>> {
        loop {
            if let Ok(records) = tokio::time::timeout(STALL, self.engine.next_records()).await {
                return records;
            }
            let waiting = self.engine.core.waiting(newest);
            waiting
                .iter()
                .filter(|_| waiting != self.explained)
                .for_each(|reason| self.progress.notice(&format!("Waiting for {reason}.")));
            self.explained = waiting;
        }
    }
}

fn attach_mesos(
    engine: &mut Engine,
    options: mesos::Options,
    data: BTreeMap<ExecutorKind, Option<Vec<u8>>>,
    progress: Progress,
) -> anyhow::Result<()> {
    let mut routes = axum::Router::new();
    if let Some(MesosConfig { masters, framework, is_persistent }) = options.config(&mut routes, data, false)? {
        let listeners = Arc::new(Listeners::new(routes, options.address, options.port.unwrap_or(0)));
        let notify = Arc::new(move |status: Status| _ = status.notice().inspect(|line| progress.notice(line)));
        engine.attach(Source::Mesos, |port| {
            Mesos { masters, framework, listeners, links: Default::default(), is_persistent, notify }.run(
                port,
                None,
                Vec::new(),
            )
        });
    }
    Ok(())
}
