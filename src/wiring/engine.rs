//! A command's own scheduler for finders and definers: threads on this machine, or executors on Mesos.

use std::collections::BTreeMap;
use std::sync::Arc;

use anagrammer_dictionary::Definitions;
use anagrammer_executors::Runner;
use anagrammer_executors::words::{Definer, Finder};
use anagrammer_proto::job::ExecutorKind;
use anagrammer_scheduler::core::{Counters, Source};
use anagrammer_scheduler::hosts::Hosts;
use anagrammer_scheduler::mesos::Mesos;
use anagrammer_scheduler::server::MesosConfig;
use anagrammer_scheduler::{Engine, Keys, Listeners, Security};
use anagrammer_workloads::EngineBackend;
use anagrammer_workloads::words::Words;

use super::{host, join_locally, mesos};

/// What definers need.
pub struct Defining<'a> {
    pub definitions: Definitions,
    /// A word to define that may be missing from the list.
    pub seed: &'a str,
}

/// On Mesos if the options name a master, and otherwise on all of this machine.
pub fn start(options: mesos::Options, words: Words, defining: Option<Defining>) -> anyhow::Result<EngineBackend> {
    let mut engine = Engine::new(Counters { epoch: 1, ..Counters::default() });
    if options.masters().is_some() {
        attach_mesos(&mut engine, options, &words, defining)?;
    } else {
        attach_threads(&mut engine, words, defining)?;
    }
    Ok(EngineBackend::new(engine))
}

fn attach_threads(engine: &mut Engine, words: Words, defining: Option<Defining>) -> anyhow::Result<()> {
    let mut runners = BTreeMap::<_, Arc<dyn Runner>>::new();
    runners.insert(ExecutorKind::Finder, Arc::new(Finder::new(words.list)));
    if let Some(defining) = defining {
        runners.insert(ExecutorKind::Definer, Arc::new(Definer::new(defining.definitions)));
    }
    let (hosts, acceptor) = Hosts::new(Keys::random());
    engine.attach(Source::Hosts, |channels| hosts.run(channels, Vec::new()));
    let start = move |kind, uplink| host::start_threads(runners[&kind].clone(), uplink);
    join_locally(&acceptor, host::Options::default().hello("")?, Box::new(start), None);
    Ok(())
}

fn attach_mesos(
    engine: &mut Engine,
    options: mesos::Options,
    words: &Words,
    defining: Option<Defining>,
) -> anyhow::Result<()> {
    let mut data = BTreeMap::from([(ExecutorKind::Finder, words.for_finders().map(Vec::from))]);
    if let Some(Defining { definitions, seed }) = defining {
        data.insert(ExecutorKind::Definer, words.for_definers(&definitions, seed));
    }
    let mut routes = axum::Router::new();
    let Some(MesosConfig { masters, framework, is_persistent }) = options.config(&mut routes, data, false)? else {
        return Ok(());
    };
    let listeners = Arc::new(Listeners::new(routes, Security::default(), options.address, options.port.unwrap_or(0)));
    let mesos = Mesos {
        masters,
        framework,
        listeners,
        links: Default::default(),
        is_persistent,
        connected: Default::default(),
    };
    engine.attach(Source::Mesos, |channels| mesos.run(channels, None, Vec::new()));
    Ok(())
}
