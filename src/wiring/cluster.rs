//! All the options that say where else than on this machine jobs run.

use super::{mesos, pilots};

#[derive(Clone, clap::Args)]
#[group(id = "cluster")]
pub struct Options {
    #[command(flatten)]
    pub pilots: pilots::Options,
    #[command(flatten)]
    pub mesos: mesos::Options,
}

impl Options {
    /// Whether they name any cluster.
    pub fn has_any(&self) -> bool {
        self.mesos.masters().is_some() || self.pilots.has_any()
    }

    /// Whether this machine runs no jobs, unless it is given a capacity.
    pub fn spares_this_machine(&self) -> bool {
        self.mesos.masters().is_some() || self.pilots.spares_this_machine()
    }
}
