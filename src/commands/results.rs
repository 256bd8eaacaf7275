//! `anagrammer results`.

use std::time::Duration;

use anagrammer_client::TableFormat;
use anagrammer_unix::{say, stdio};
use anyhow::anyhow;

use super::StateOption;
use crate::failure::Failure;
use crate::outcome::print_skips;

/// Print a table with a row for each member: its item, parameters, state and value
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// Print CSV; this is the default
    #[arg(long, group = "format")]
    csv: bool,
    /// Print the same with tabs
    #[arg(long, group = "format")]
    tsv: bool,
    /// Print one JSON object on each line
    #[arg(long, group = "format")]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, csv: _, tsv, json, state }: Arguments) -> Result<(), Failure> {
    let format = match (json, tsv) {
        (true, _) => TableFormat::Json,
        (_, true) => TableFormat::Tsv,
        _ => TableFormat::Csv,
    };
    let client = state.client()?;
    let job = client.job(&job)?.job;
    let id = job.id;
    client.pin(&[id]);
    client.write_table(id, format, &mut stdio::stdout())?;
    // Somebody may have retried it just before the table was made.
    if !job.state.is_over() || client.await_job(id, Duration::ZERO)?.job.ended != job.ended {
        return Err(
            anyhow!("job {id} is not over, so the table is not final; `anagrammer wait {id}` waits for it").into()
        );
    }
    print_skips(&client, std::slice::from_ref(&job), false)?;
    if job.open_ended {
        say!("Job {id} ended before all its items had come, and those have no rows.");
    }
    Ok(())
}
