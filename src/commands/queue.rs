//! `anagrammer queue`.

use anagrammer_client::{QueueChange, QueueView};

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::{print_json, print_table};

/// List the named queues, or cap, pause or resume one
#[derive(clap::Args)]
pub struct Arguments {
    /// The queue to show or change
    name: Option<String>,
    /// Run at most this many of its members at once; 0 for no cap
    #[arg(long, value_name = "N", requires = "name")]
    cap: Option<u32>,
    /// Refuse a submission that would leave more than this many members waiting; 0 for no limit
    #[arg(long, value_name = "N", requires = "name")]
    backlog: Option<u32>,
    /// Start nothing more; what runs, finishes
    #[arg(long, requires = "name", conflicts_with = "resume")]
    pause: bool,
    /// Undo --pause
    #[arg(long, requires = "name")]
    resume: bool,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { name, cap, backlog, pause, resume, json, state }: Arguments) -> Result<(), Failure> {
    let (client, paused) = (state.client()?, (pause || resume).then_some(pause));
    let queues = match name {
        Some(name) if cap.is_some() || backlog.is_some() || paused.is_some() => {
            vec![client.change_queue(&name, &QueueChange { cap, backlog, paused })?]
        }
        name => {
            client.queues()?.into_iter().filter(|queue| name.as_ref().is_none_or(|name| *name == queue.name)).collect()
        }
    };
    let row = |queue: &QueueView| {
        let (state, cap) =
            (if queue.paused { "paused" } else { "open" }, queue.cap.map_or("none".into(), |cap| cap.to_string()));
        [
            queue.name.clone(),
            state.into(),
            cap,
            queue.running.to_string(),
            queue.queued.to_string(),
            queue.backlog.map_or("any".into(), |most| most.to_string()),
        ]
    };
    let heading = ["QUEUE", "STATE", "CAP", "RUNNING", "QUEUED", "BACKLOG"].map(String::from);
    Ok(if json { print_json(&queues) } else { print_table([heading].into_iter().chain(queues.iter().map(row))) }?)
}
