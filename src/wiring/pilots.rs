//! The options that have a server start workers by itself, on Slurm or over ssh.

use std::str::FromStr;
use std::time::Duration;

use anagrammer_client::state_home;
use anagrammer_pilots::slurm::{SbatchOptions, Slurm};
use anagrammer_pilots::ssh::{Destination, Ssh};
use anagrammer_scheduler::pilots::Provider;
use anagrammer_spec::units::parse_duration;

const DEFAULT_MAX_WORKERS: u16 = 10;
const DEFAULT_IDLE_LIMIT: Duration = Duration::from_secs(30);

/// One entry of `--ssh`.
#[derive(Clone)]
enum Login {
    /// `:`, as in GNU parallel.
    ThisMachine,
    Host(Destination),
}

impl FromStr for Login {
    type Err = String;

    fn from_str(text: &str) -> Result<Login, String> {
        if text.trim() == ":" { Ok(Login::ThisMachine) } else { text.parse().map(Login::Host) }
    }
}

#[derive(Clone, Default, clap::Args)]
#[group(id = "pilots")]
#[command(next_help_heading = "Slurm and ssh")]
pub struct Options {
    /// Run in allocations from Slurm, with any options for sbatch, as in --slurm='-p short -t 60'
    #[arg(long, value_name = "OPTIONS", num_args = 0..=1, require_equals = true, default_missing_value = "")]
    slurm: Option<SbatchOptions>,
    /// The most allocations to have at once [default: 10]
    #[arg(long, value_name = "N", requires = "slurm", value_parser = clap::value_parser!(u16).range(1..))]
    max_workers: Option<u16>,
    /// How long to keep an allocation that has no work [default: 30s]
    #[arg(long, value_name = "DURATION", requires = "slurm", value_parser = parse_duration)]
    idle_timeout: Option<Duration>,
    /// Run on these hosts, over ssh: [CPUS/][USER@]HOST[:PORT], with commas between; `:` is this machine
    #[arg(long, value_name = "HOSTS", value_delimiter = ',')]
    ssh: Vec<Login>,
}

impl Options {
    pub fn has_slurm(&self) -> bool {
        self.slurm.is_some()
    }

    /// Whether any worker is started elsewhere.
    pub fn has_any(&self) -> bool {
        self.has_slurm() || self.ssh.iter().any(|login| matches!(login, Login::Host(_)))
    }

    /// Whether this machine is left out, unless it is given a capacity.
    pub fn spares_this_machine(&self) -> bool {
        self.has_any() && !self.ssh.iter().any(|login| matches!(login, Login::ThisMachine))
    }

    /// Gives this many cpus to each ssh host that has no number of its own. Says whether there are only such hosts.
    pub fn set_cpus_of_hosts(&mut self, cpus: u32) -> bool {
        if self.has_slurm() || !self.has_any() {
            return false;
        }
        for login in &mut self.ssh {
            if let Login::Host(destination) = login {
                destination.cpus.get_or_insert(cpus);
            }
        }
        true
    }

    pub fn providers(&self) -> anyhow::Result<Vec<Box<dyn Provider>>> {
        let mut providers = Vec::<Box<dyn Provider>>::new();
        if let Some(options) = self.slurm.clone() {
            let max_workers = self.max_workers.unwrap_or(DEFAULT_MAX_WORKERS).into();
            let idle_limit = self.idle_timeout.unwrap_or(DEFAULT_IDLE_LIMIT);
            providers.push(Box::new(Slurm::new(options, max_workers, idle_limit, state_home())?));
        }
        for login in &self.ssh {
            // A host that is named twice is used once.
            if let Login::Host(destination) = login
                && providers.iter().all(|provider| provider.policy().name != destination.name())
            {
                providers.push(Box::new(Ssh::new(destination.clone())?));
            }
        }
        Ok(providers)
    }
}
