//! `anagrammer queue`.

use anagrammer_client::{Client, DEFAULT_WEIGHT, QueueChange, QueueView};
use anagrammer_unix::say;
use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::print_list;

/// List the named queues, or cap, weight, pause or resume one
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
    /// Give it this many times the share of a queue of weight 1, while both have work
    #[arg(long, value_name = "N", requires = "name", allow_negative_numbers = true, value_parser = finite)]
    weight: Option<f64>,
    /// Start nothing more; what runs, finishes
    #[arg(long, requires = "name", conflicts_with = "resume")]
    pause: bool,
    /// Undo --pause
    #[arg(long, requires = "name")]
    resume: bool,
    /// Make the queue even if its name looks like a misspelling of another's
    #[arg(long, requires = "name")]
    create: bool,
    /// Print a JSON list
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

/// JSON has no other numbers.
fn finite(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|number: &f64| number.is_finite()).ok_or("it is not a number")
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let Arguments { name, cap, backlog, weight, pause, resume, create, json, state } = arguments;
    let client = state.client()?;
    let change = QueueChange { cap, backlog, weight, paused: (pause || resume).then_some(pause) };
    let queues = match name {
        None => client.queues()?,
        Some(name) if create || change != QueueChange::default() => {
            let is_new = find(&client, &name)?.is_none();
            let queue =
                if create { client.create_queue(&name, &change)? } else { client.change_queue(&name, &change)? };
            if is_new {
                say!("Made the queue {name:?}. It governs the jobs that are submitted with --queue {name:?}.");
            }
            vec![queue]
        }
        Some(name) => vec![find(&client, &name)?.ok_or_else(|| Failure::Input(anyhow!("there is no queue {name:?}")))?],
    };
    Ok(print_list(&queues, json, ["QUEUE", "STATE", "CAP", "RUNNING", "QUEUED", "BACKLOG", "WEIGHT", "SHARE"], row)?)
}

/// The server lists only the queues that have a rule or work. One whose jobs are all over is a queue too.
fn find(client: &Client, name: &str) -> Result<Option<QueueView>, Failure> {
    if let Some(queue) = client.queues()?.into_iter().find(|queue| queue.name == name) {
        return Ok(Some(queue));
    }
    let jobs = client.jobs(&[("queue", name.into()), ("limit", "1".into())])?.jobs;
    Ok((!jobs.is_empty()).then(|| QueueView { name: name.into(), weight: DEFAULT_WEIGHT, ..QueueView::default() }))
}

fn row(queue: &QueueView) -> [String; 8] {
    [
        queue.name.clone(),
        if queue.paused { "paused" } else { "open" }.into(),
        queue.cap.map_or("none".into(), |cap| cap.to_string()),
        queue.running.to_string(),
        queue.queued.to_string(),
        queue.backlog.map_or("any".into(), |most| most.to_string()),
        queue.weight.to_string(),
        format!("{:.0}%", 100.0 * queue.share),
    ]
}
