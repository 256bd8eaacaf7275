//! What a machine offers when it runs jobs without Mesos, and how it starts executors.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, OnceLock};

use anagrammer_dictionary::{Definitions, WordList};
use anagrammer_executors::host::{Downlink, Start, Uplink};
use anagrammer_executors::pipe::durable::Sockets;
use anagrammer_executors::words::{Definer, Finder};
use anagrammer_executors::{Executor, Runner, generic, gpus, pipe};
use anagrammer_pilots::slurm::{Allocation, MEMBER_VARIABLES};
use anagrammer_pilots::ssh::Briefing;
use anagrammer_proto::api::DEFAULT_MEBIBYTES;
use anagrammer_proto::host::Hello;
use anagrammer_proto::job::ExecutorKind;
use anagrammer_proto::resources::Resources;
use anagrammer_spec::access::SECRET_VARIABLES;
use anagrammer_spec::account::current_account;
use anagrammer_spec::units::parse_mebibytes;
use anagrammer_transfer::Cache;
use anagrammer_unix::limits;
use anyhow::{Context, ensure};

use super::cluster;
use crate::job_options::key_and_value;

#[derive(Clone, Default, clap::Args)]
#[group(id = "machine")]
#[command(next_help_heading = "This machine")]
pub struct Options {
    /// How many cpus' worth of jobs run here [default: all of them, or none with --master, --slurm or --ssh]
    #[arg(long, value_name = "N", value_parser = cpus)]
    pub capacity: Option<f64>,
    /// How much memory jobs may ask for in all [default: all there is, or a container's limit]
    #[arg(long, value_name = "SIZE", value_parser = parse_mebibytes)]
    capacity_mem: Option<f64>,
    /// How many gpus jobs may ask for in all [default: those in $CUDA_VISIBLE_DEVICES, or else in nvidia-smi -L]
    #[arg(long, value_name = "N")]
    capacity_gpus: Option<u16>,
    /// Their names, once they have been looked for. Copies share them.
    #[arg(skip)]
    gpus: Arc<OnceLock<Vec<String>>>,
    /// The name that attempts record and that --constraint hostname=NAME matches [default: the machine's]
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// A fact about this machine, for --constraint
    #[arg(long, value_name = "K=V", value_parser = key_and_value)]
    attribute: Vec<(String, String)>,
    /// Where jobs' fresh folders go [default: the temporary folder]
    #[arg(long, value_name = "DIR")]
    pub work_dir: Option<PathBuf>,
    #[command(flatten)]
    cache: CacheOptions,
    /// Whether the jobs belong to this command, and so stop with it and may use its terminal.
    #[arg(skip)]
    pub is_attached: bool,
    /// Raises the default capacity, but not one that the user has given.
    #[arg(skip)]
    pub least_capacity: Resources,
    /// Variables of this process that every member gets.
    #[arg(skip)]
    shared_variables: &'static [&'static str],
}

/// Where a host keeps files between jobs, and how much. On Mesos the agent's environment says so.
#[derive(Clone, Default, clap::Args)]
pub struct CacheOptions {
    /// Where to keep inputs and set-ups between jobs [default: the temporary folder]
    #[arg(long, value_name = "DIR", env = "ANAGRAMMER_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    /// How much to keep there [default: 10G, or a quarter of its disk if that is less]
    #[arg(long, value_name = "SIZE", env = "ANAGRAMMER_CACHE_SIZE", value_parser = parse_mebibytes)]
    cache_size: Option<f64>,
}

impl CacheOptions {
    pub fn cache(&self) -> std::io::Result<Cache> {
        let parent = std::path::absolute(self.cache_dir.clone().unwrap_or_else(std::env::temp_dir))?;
        Ok(Cache { parent, max_bytes: self.cache_size.map(|mebibytes| (mebibytes * f64::from(1 << 20)) as u64) })
    }
}

fn cpus(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|cpus| (0.0..=1e6).contains(cpus)).ok_or("it must be a number of cpus, 0 or more")
}

fn all_mebibytes() -> f64 {
    let system = rustix::system::sysinfo();
    let machine = ((system.totalram * u64::from(system.mem_unit)) >> 20) as f64;
    // Even the smallest container runs one ordinary job at a time.
    limits::container_memory().map_or(machine, |bytes| ((bytes >> 20) as f64).max(DEFAULT_MEBIBYTES).min(machine))
}

impl Options {
    /// For a worker that offers what Slurm has granted.
    pub fn for_allocation(allocation: &Allocation) -> Options {
        let node_cpus = limits::machine_cpus() as f64;
        Options {
            capacity: Some(allocation.cpus),
            // Where Slurm does not hand memory out, a fair share of the node's.
            capacity_mem: Some(
                allocation.mebibytes.unwrap_or(all_mebibytes() * (allocation.cpus / node_cpus).min(1.0)),
            ),
            capacity_gpus: (!allocation.has_gpus).then_some(0),
            hostname: Some(allocation.node.clone()),
            shared_variables: &MEMBER_VARIABLES,
            ..Options::default()
        }
    }

    /// For a worker that has been started over ssh.
    pub fn for_briefing(briefing: &Briefing) -> Options {
        Options { capacity: briefing.cpus.map(f64::from), hostname: Some(briefing.host.clone()), ..Options::default() }
    }

    pub fn runs_jobs(&self, cluster: &cluster::Options) -> bool {
        self.capacity.map_or(!cluster.spares_this_machine(), |cpus| cpus > 0.0)
    }

    /// Looks for this machine's gpus, which can take seconds. Until this is called, it offers none.
    pub fn find_gpus(&self) -> anyhow::Result<()> {
        if self.gpus.get().is_some() || self.capacity_gpus == Some(0) {
            return Ok(());
        }
        let found = gpus::find().unwrap_or_else(|error| {
            tracing::warn!(cause = format!("{error:#}"), "cannot tell which gpus this machine has");
            None
        });
        let names = match (found, self.capacity_gpus.map(usize::from)) {
            (found, None) => found.unwrap_or_default(),
            (None, Some(count)) => (0..count).map(|index| index.to_string()).collect(),
            (Some(found), Some(count)) => {
                let finder = if std::env::var_os(gpus::VARIABLE).is_some() { gpus::VARIABLE } else { "nvidia-smi" };
                ensure!(count <= found.len(), "--capacity-gpus is {count}, but {finder} lists {}", found.len());
                found[..count].into()
            }
        };
        self.gpus.get_or_init(|| names);
        Ok(())
    }

    /// `url` is where this machine's executors reach the scheduler.
    pub fn hello(&self, url: &str) -> anyhow::Result<Hello> {
        let [least_cpus, least_mem, _] = self.least_capacity.amounts();
        let mem = self.capacity_mem.unwrap_or_else(|| all_mebibytes().max(least_mem));
        let cpus = self.capacity.unwrap_or(least_cpus.max(std::thread::available_parallelism()?.get() as f64));
        let gpus = self.gpus.get().cloned().unwrap_or_default();
        Ok(Hello {
            instance: format!("{:016x}", rand::random::<u64>()),
            host: self.hostname.clone().map_or_else(whoami::hostname, Ok)?,
            capacity: Resources::new(cpus, mem, gpus.len() as f64),
            gpus,
            attributes: self.attribute.iter().cloned().collect(),
            account: current_account(),
            url: url.into(),
            ..Hello::default()
        })
    }

    /// How a server or a worker starts executors. One that runs commands is a child process, so that they end with
    /// this one however this one ends. With `sockets` it is durable, and they do not.
    ///
    /// A server gives its `state` folder, into which its executors then write logs themselves. With `is_eager`, the
    /// first one that runs commands starts at once, so that it is ready when the server is.
    pub fn executors(
        &self,
        state: Option<&Path>,
        sockets: Option<Arc<Sockets>>,
        is_eager: bool,
    ) -> anyhow::Result<Start> {
        let work_dir = std::path::absolute(self.work_dir.clone().unwrap_or_else(std::env::temp_dir))?;
        std::fs::create_dir_all(&work_dir).with_context(|| format!("cannot make the folder {}", work_dir.display()))?;
        let state = state.map(std::path::absolute).transpose()?;
        let Options { is_attached, shared_variables, .. } = *self;
        let cache = self.cache.cache()?;
        let swept = cache.clone();
        let command = move |socket: Option<&Path>| {
            // This path leads to the running program even after an upgrade has replaced its file.
            let mut command = Command::new("/proc/self/exe");
            command.arg0("anagrammer").args(["executor", "--work-dir"]).arg(&work_dir);
            match socket {
                Some(socket) => command.arg("--socket").arg(socket),
                None => command.arg("--pipe"),
            };
            if let Some(state) = &state {
                command.arg("--state").arg(state);
            }
            command.arg("--cache-dir").arg(&cache.parent);
            command.args(cache.max_bytes.map(|bytes| format!("--cache-size={bytes}b")));
            command.args(shared_variables.iter().map(|name| format!("--share-variable={name}")));
            command.args(crate::logging::inherited_options());
            command.args(is_attached.then_some("--attached")).arg(ExecutorKind::Generic.to_string());
            SECRET_VARIABLES.iter().for_each(|secret| _ = command.env_remove(secret));
            command
        };
        let mut spare = is_eager.then(|| pipe::spawn(&mut command(None))).and_then(Result::ok);
        Ok(Box::new(move |kind, uplink| match kind {
            ExecutorKind::Finder => start_threads(Arc::new(Finder::new(WordList::built_in())), uplink),
            ExecutorKind::Definer => start_threads(Arc::new(Definer::new(Definitions::Synonyms)), uplink),
            ExecutorKind::Generic => {
                let cache = swept.clone();
                let after_crash = move || generic::sweep(&cache);
                if let Some(sockets) = &sockets {
                    return Ok(sockets.spawn(|socket| command(Some(socket)), uplink, after_crash)?);
                }
                let started = spare.take().map_or_else(|| pipe::spawn(&mut command(None)), Ok)?;
                Ok(started.connect(uplink, after_crash))
            }
        }))
    }
}

/// Starts an executor as threads of this process. That suits jobs that start no processes, and spares their many small
/// results a trip through a pipe.
pub fn start_threads(runner: Arc<dyn Runner>, uplink: Uplink) -> anyhow::Result<Downlink> {
    let executor = Executor::start(runner, move |message| uplink.send(message))?;
    Ok(Box::new(move |message| executor.deliver(message)))
}
