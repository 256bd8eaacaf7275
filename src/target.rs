//! Where a command's jobs run: on a server of its own, which lasts as long as the command, or on a running one.

use std::path::PathBuf;
use std::time::Duration;

use anagrammer_client::{Client, DEFAULT_CPUS, DEFAULT_MEBIBYTES, JobRequest, Locator};
use anagrammer_proto::resources::Resources;
use anagrammer_scheduler::CLOSING_TIME;
use anagrammer_scheduler::server::{Config, Server};
use anagrammer_scheduler::store::StateFolder;
use anagrammer_spec::units::parse_mebibytes;
use anyhow::{Context, anyhow};

use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::terminal::Progress;
use crate::wiring::{block_on, cluster, host, server};

/// How many members run at once on this machine with `-j 0`.
const UNLIMITED_SLOTS: u32 = 1000;

#[derive(Clone, clap::Args)]
pub struct StateOption {
    /// The server's state folder [default: $ANAGRAMMER_STATE, or ~/.local/state/anagrammer/server]
    #[arg(long, value_name = "DIR")]
    state: Option<PathBuf>,
}

impl StateOption {
    pub fn locator(&self) -> Locator {
        Locator { state: self.state.clone(), ..Locator::default() }
    }

    pub fn client(&self) -> Result<Client, Failure> {
        Ok(Client::new(self.locator())?.knowing(crate::kinds::infos()))
    }
}

#[derive(Clone, clap::Args)]
pub struct Target {
    /// Hand the work to a running server, and wait for it here
    #[arg(long, conflicts_with_all = ["master", "slurm", "ssh", "capacity"])]
    pub submit: bool,
    #[command(flatten)]
    pub state: StateOption,
    #[command(flatten)]
    machine: host::Options,
    #[command(flatten)]
    cluster: cluster::Options,
}

/// A server, for as long as a command needs it.
pub struct Session {
    pub client: Client,
    pub progress: Progress,
    pub interrupts: Interrupts,
    /// The server's state folder, if it is the command's own.
    pub own_folder: Option<StateFolder>,
    start: Box<dyn Fn() + Send>,
}

impl Session {
    pub fn to_server(state: &StateOption) -> Result<Session, Failure> {
        let interrupts = Interrupts::listen(3)?;
        Ok(Session {
            client: state.client()?,
            progress: Progress::with_eta(),
            interrupts,
            own_folder: None,
            start: Box::new(|| {}),
        })
    }

    pub fn is_own(&self) -> bool {
        self.own_folder.is_some()
    }

    /// A server of the command's own hands nothing out before this.
    pub fn start(&self) {
        (self.start)();
    }
}

impl Target {
    /// For a command that has no options for this machine.
    pub fn new(submit: bool, state: StateOption, cluster: cluster::Options) -> Target {
        Target { submit, state, machine: host::Options::default(), cluster }
    }

    pub fn cluster(&self) -> &cluster::Options {
        &self.cluster
    }

    pub fn is_this_machine(&self) -> bool {
        !self.submit && !self.cluster.has_any()
    }

    /// Has this many members of one cpu run at once on each ssh host. Says whether the target is such hosts.
    pub fn set_slots_of_hosts(&mut self, slots: u32) -> bool {
        let has_hosts = self.cluster.pilots.set_cpus_of_hosts(slots);
        if has_hosts && !self.cluster.spares_this_machine() {
            self.machine.capacity.get_or_insert(slots.into());
        }
        has_hosts
    }

    /// On this machine, a job that says how many members run at once gets room for them, whatever its cpus.
    pub fn with_room_for(&self, job: &JobRequest) -> Target {
        self.with_room_for_many(job, job.max_running)
    }

    /// The same for this many members, which ask for what the job's do.
    pub fn with_room_for_many(&self, job: &JobRequest, at_once: Option<u32>) -> Target {
        let mut target = self.clone();
        if let Some(at_once) = at_once.filter(|_| self.is_this_machine()) {
            let slots = f64::from(if at_once == 0 { UNLIMITED_SLOTS } else { at_once });
            // Memory that the user has asked for is meant, and there is only so much.
            let mebibytes = if job.mem.is_none() { slots * DEFAULT_MEBIBYTES } else { 0.0 };
            target.machine.least_capacity = Resources::new(slots * job.cpus.unwrap_or(DEFAULT_CPUS), mebibytes, 0.0);
        }
        target
    }

    /// Fails if `at_once` members of the job do not fit on this machine, when no other can join.
    /// Only a job that asks for gpus makes this machine look for its own.
    pub fn check_fits(&self, job: &JobRequest, at_once: u32) -> Result<(), Failure> {
        if job.gpus > 0 && !self.submit && self.machine.runs_jobs(&self.cluster) {
            self.machine.find_gpus().map_err(Failure::Input)?;
        }
        let mem = job.mem.as_ref().and_then(|size| parse_mebibytes(&size.0).ok());
        let each = Resources::new(job.cpus.unwrap_or(DEFAULT_CPUS), mem.unwrap_or(DEFAULT_MEBIBYTES), job.gpus.into());
        let wanted: Resources = std::iter::repeat_n(each, at_once.max(1) as usize).sum();
        let capacity = self.capacity()?;
        if wanted.fits_in(capacity) || !self.is_this_machine() {
            return Ok(());
        }
        let who = if at_once > 1 { format!("{at_once} copies need") } else { "each member needs".into() };
        Err(Failure::Input(anyhow!("{who} {wanted}, and this machine has {capacity}")))
    }

    /// What this machine offers.
    pub fn capacity(&self) -> anyhow::Result<Resources> {
        Ok(self.machine.hello("")?.capacity)
    }

    /// Opens a private pool's server. Its members' folders go under `work_dir`, unless the user has named another.
    pub async fn open_throwaway(&self, state: PathBuf, work_dir: PathBuf) -> anyhow::Result<Server> {
        let mut machine = self.machine.clone();
        machine.is_attached = true;
        machine.work_dir.get_or_insert(work_dir);
        let config = Config { is_throwaway: true, ..server::config(state, &machine, &self.cluster, false)? };
        server::open(config, &machine, &self.cluster).await
    }

    /// Does `work` with a server. A server of the command's own keeps its state in `own_state`.
    pub fn session(
        &self,
        own_state: PathBuf,
        work: impl FnOnce(&Session) -> Result<(), Failure> + Send + 'static,
    ) -> Result<(), Failure> {
        if self.submit {
            return work(&Session::to_server(&self.state)?);
        }
        let progress = Progress::with_eta();
        let interrupts = Interrupts::listen_with_own_jobs()?;
        anagrammer_unix::inherited::hand_down_sigpipe();
        let mut machine = self.machine.clone();
        machine.is_attached = true;
        let config = server::config(own_state.clone(), &self.machine, &self.cluster, false)?;
        block_on(async {
            let mut server = server::open(config, &machine, &self.cluster).await?;
            let locator = Locator {
                url: Some(server.url.clone()),
                token: Some(server.token.clone()),
                state: Some(own_state.clone()),
            };
            let client = Client::new(locator)?.knowing(crate::kinds::infos());
            let session = Session {
                client,
                progress: progress.clone(),
                interrupts: interrupts.clone(),
                own_folder: Some(StateFolder::new(own_state)),
                start: Box::new(server.starter()),
            };
            let (sender, receiver) = tokio::sync::oneshot::channel();
            std::thread::Builder::new().spawn(move || sender.send(work(&session))).context("cannot start a thread")?;
            let ran = tokio::select! {
                ran = receiver => ran.context("the command's thread has died")?,
                error = server.failure() => Err(error.into()),
            };
            // If the server has failed, the thread still has the bar up.
            progress.clear();
            let is_quiet = matches!(ran, Ok(()) | Err(Failure::Jobs | Failure::Interrupted)) && interrupts.count() < 2;
            let closed = server.close(if is_quiet { CLOSING_TIME } else { Duration::ZERO }).await;
            ran.and_then(|()| Ok(closed?))
        })
    }
}
