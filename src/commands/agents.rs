//! `anagrammer agents`.

use anagrammer_client::AgentView;
use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::{print_json, print_table};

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
    client.server()?.master.inspect(|status| say!("Mesos master: {status}."));
    let row = |a: &AgentView| {
        [a.host.clone(), a.cpus.to_string(), a.mem.to_string(), a.gpus.to_string(), a.leases.to_string(), a.id.clone()]
    };
    let heading = ["HOST", "CPUS", "MEM (MiB)", "GPUS", "LEASES", "ID"].map(String::from);
    Ok(if json { print_json(&agents) } else { print_table([heading].into_iter().chain(agents.iter().map(row))) }?)
}
