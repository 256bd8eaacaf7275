//! `anagrammer agents`.

use anagrammer_client::AgentView;
use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::{print_list, printable};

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
    for name in client.drained()? {
        if !agents.iter().any(|agent| agent.host == name || agent.id == name) {
            say!("{} is drained, and is not among these hosts.", printable(&name));
        }
    }
    Ok(print_list(&agents, json, ["HOST", "CPUS", "MEM (MiB)", "REQUESTED", "GPUS", "LEASES", "STATE", "ID"], row)?)
}

/// Each amount is what is used, against the total. For memory that is what was measured, and the requests come after it.
fn row(agent: &AgentView) -> [String; 8] {
    let state = match (agent.drained, agent.leases) {
        _ if agent.away => "away",
        (false, _) => "open",
        (true, 0) => "drained",
        (true, _) => "draining",
    };
    [
        agent.host.clone(),
        format!("{}/{}", agent.cpus_in_use, agent.cpus),
        format!("{}/{}", agent.mem_measured, agent.mem),
        agent.mem_in_use.to_string(),
        format!("{}/{}", agent.gpus_in_use, agent.gpus),
        agent.leases.to_string(),
        state.into(),
        agent.id.clone(),
    ]
}
