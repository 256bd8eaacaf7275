//! Where jobs run: the options that choose it, and the wiring of each offer source.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use anagrammer_executors::{Executor, Runner};
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::Engine;
use anagrammer_scheduler::core::Source;
use anagrammer_scheduler::local::Local;
use anagrammer_scheduler::mesos::{Download, File, FileServer, Framework, Location, Masters, Mesos, Program};
use anyhow::Context;

use crate::terminal::Progress;

/// Rides out a change of leader, yet frees the cluster soon after this process is killed.
const FAILOVER_TIMEOUT: Duration = Duration::from_secs(120);
const BINARY: &str = "anagrammer";

#[derive(Clone)]
pub enum Master {
    Local,
    Mesos(Masters),
}

impl FromStr for Master {
    type Err = String;

    fn from_str(text: &str) -> Result<Master, String> {
        if text.eq_ignore_ascii_case("local") { Ok(Master::Local) } else { text.parse().map(Master::Mesos) }
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Mesos")]
pub struct Options {
    /// Where to run: local (the default), host:port, a URL, or several with commas between
    #[arg(long)]
    pub master: Option<Master>,
    /// The user that tasks run as on the agents [default: you]
    #[arg(long)]
    user: Option<String>,
    /// The address at which agents reach this machine [default: the one that faces each agent]
    #[arg(long, value_name = "IP")]
    address: Option<String>,
    /// The port from which agents fetch the executor [default: any free one]
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Where agents fetch a build of this program for their own platform [default: this binary]
    #[arg(long, value_name = "URI")]
    executor_uri: Option<String>,
}

/// Runs each kind of executor on threads of this process.
pub fn attach_local(engine: &mut Engine, runners: BTreeMap<ExecutorKind, Arc<dyn Runner>>) -> anyhow::Result<()> {
    let memory = rustix::system::sysinfo();
    let mebibytes = (memory.totalram * u64::from(memory.mem_unit)) >> 20;
    let local = Local {
        host: whoami::hostname()?.into(),
        capacity: Resources::new(std::thread::available_parallelism()?.get() as f64, mebibytes as f64, 0.0),
        start: Box::new(move |kind, uplink| {
            let executor = Executor::start(runners[&kind].clone(), move |message| uplink.send(message));
            Ok(Box::new(move |message| executor.deliver(message)))
        }),
    };
    engine.attach(Source::Local, |port| local.run(port));
    Ok(())
}

/// Each kind of executor is this binary, with perhaps one file of data.
pub fn attach_mesos(
    engine: &mut Engine,
    masters: Masters,
    options: Options,
    data: BTreeMap<ExecutorKind, Option<Vec<u8>>>,
    progress: Progress,
) -> anyhow::Result<()> {
    let mut files = FileServer::new(options.address, options.port);
    let binary = match options.executor_uri {
        Some(uri) => Download { location: Location::Elsewhere(uri), name: BINARY, executable: true },
        None => {
            let bytes =
                std::env::current_exe().and_then(std::fs::read).context("cannot read this program's own file")?;
            files.add(File { name: BINARY, bytes: bytes.into(), executable: true })
        }
    };
    let mut programs = BTreeMap::new();
    for (kind, data) in data {
        let mut program = Program {
            arguments: vec![format!("./{BINARY}"), "executor".into(), kind.to_string()],
            downloads: vec![binary.clone()],
        };
        if let Some(bytes) = data {
            program.arguments.push("data".into());
            program.downloads.push(files.add(File { name: "data", bytes: bytes.into(), executable: false }));
        }
        programs.insert(kind, program);
    }
    let user = options.user.map_or_else(whoami::username, Ok).context("cannot tell who you are; pass --user")?;
    let framework = Framework { user, host: whoami::hostname()?, failover_timeout: FAILOVER_TIMEOUT, programs };
    let mesos = Mesos { masters, framework, files, notify: Box::new(move |line| progress.notice(&line)) };
    engine.attach(Source::Mesos, |port| mesos.run(port));
    Ok(())
}
