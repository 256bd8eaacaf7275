//! `anagrammer plan-tick`: what a server starts in a schedule's folder, to plan its jobs from the files there.

use std::io::Write;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anagrammer_client::{Client, Error, Json, Locator, PlanningOrder};
use anagrammer_unix::{say, stdio};
use anyhow::Context;

use crate::failure::Failure;

#[derive(clap::Args)]
pub struct Arguments {}

/// The command that ends up in [`run`].
pub fn command() -> Command {
    // This path leads to the running program even after an upgrade has replaced its file.
    let mut command = Command::new("/proc/self/exe");
    command.arg0("anagrammer").arg("plan-tick");
    command
}

pub fn run(_: Arguments) -> Result<(), Failure> {
    let order = std::io::read_to_string(stdio::stdin())?;
    let PlanningOrder { url, token, jobs, is_trial } = serde_json::from_str(&order).context("this is no order")?;
    let client = Client::new(Locator { url: Some(url), token: Some(token), ..Locator::default() })?;
    let planned = match client.knowing(crate::kinds::infos()).plan_tick(jobs, is_trial) {
        Err(Error::Server(error)) if error.is_full() || error.is_transient() => {
            say!("error: {error}");
            return Err(Failure::Status(PlanningOrder::TRY_AGAIN));
        }
        planned => planned?,
    };
    Ok(stdio::stdout().write_all(Json::of(&planned).text().as_bytes())?)
}
