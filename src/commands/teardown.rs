//! `anagrammer teardown`.

use std::time::Duration;

use anagrammer_scheduler::server::Server;
use anagrammer_scheduler::store::{StateFolder, Store};
use anagrammer_unix::say;
use anyhow::{Context, anyhow};

use super::StateOption;
use crate::failure::Failure;
use crate::wiring::{block_on, cluster, host, mesos, server};

/// Remove a stopped server's framework from Mesos for good, killing what it runs. Its jobs stay queued.
#[derive(clap::Args)]
#[command(mut_arg("master", |master| master.required(true)))]
pub struct Arguments {
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    mesos: mesos::Options,
}

pub fn run(Arguments { state, mesos }: Arguments) -> Result<(), Failure> {
    let folder = StateFolder::new(state.locator().state_folder());
    if !folder.database().exists() || mesos.masters().is_none() {
        return Err(Failure::Input(anyhow!(
            "this needs a Mesos master, and a server's state in {}",
            folder.root().display()
        )));
    }
    let Some(id) = Store::open(folder.clone()).context("the server must be stopped first")?.recover()?.framework_id
    else {
        say!("This state has no framework.");
        return Ok(());
    };
    let cluster = cluster::Options { mesos, pilots: Default::default() };
    let config = server::config(folder.root().into(), &host::Options::default(), &cluster, false)?;
    block_on(async {
        let mut server = Server::open(config).await?;
        server.await_master().await?;
        server.close(Duration::ZERO).await
    })?;
    if Store::open(folder)?.recover()?.framework_id.is_some() {
        return Err(anyhow!("the master was lost before it had removed the framework {id}; try again").into());
    }
    say!("The framework {id} is gone.");
    Ok(())
}
