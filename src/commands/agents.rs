//! `anagrammer agents`.

use anagrammer_client::AgentView;
use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::print_list;

/// List where a server can run jobs: its own machine, workers and Mesos agents
#[derive(clap::Args)]
pub struct Arguments {
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { json, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let agents = client.agents()?;
    if let Some(status) = client.server()?.master {
        say!("Mesos master: {status}.");
    }
    Ok(print_list(&agents, json, ["HOST", "CPUS", "MEM (MiB)", "GPUS", "LEASES", "ID"], row)?)
}

fn row(AgentView { host, cpus, mem, gpus, leases, id, .. }: &AgentView) -> [String; 6] {
    [host.clone(), cpus.to_string(), mem.to_string(), gpus.to_string(), leases.to_string(), id.clone()]
}
