//! `anagrammer worker`.

use std::path::{Path, PathBuf};

use anagrammer_client::Locator;
use anagrammer_executors::host::Host;
use anagrammer_proto::host::Hello;
use anyhow::{anyhow, ensure};

use super::StateOption;
use crate::failure::Failure;
use crate::interrupt;
use crate::wiring::{block_on, host};

/// Lend this machine to a server, without Mesos
#[derive(clap::Args)]
pub struct Arguments {
    /// The server, as http://HOST:PORT
    url: String,
    /// A file with a token from `anagrammer token create NAME --worker`, or with the server's own [default: use $ANAGRAMMER_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// This machine has the server's folders, as over NFS, so it may run jobs that are --here by default
    #[arg(long)]
    shared_folders: bool,
    /// Read before the arguments are; see `serve --config`
    #[arg(long, hide = true)]
    config: Option<PathBuf>,
    #[command(flatten)]
    state: StateOption,
    #[command(flatten)]
    machine: host::Options,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let token = arguments.token_file.as_deref().map(read_token).transpose().map_err(Failure::Input)?;
    let (url, token) = Locator { url: Some(arguments.url), token, ..arguments.state.locator() }.resolve()?;
    let is_http = ["http://", "https://", "http+plain://"].iter().any(|scheme| url.starts_with(scheme));
    if !is_http || arguments.machine.capacity == Some(0.0) {
        return Err(Failure::Input(anyhow!("a worker needs an http:// or https:// URL and a capacity above 0")));
    }
    arguments.machine.find_gpus().map_err(Failure::Input)?;
    let hello = Hello { shares_folders: arguments.shared_folders, ..arguments.machine.hello(&url)? };
    let host = Host::new(hello, arguments.machine.executors(None, None, false)?);
    let drain = host.drain.clone();
    interrupt::drain_on_term(move || drain.cancel())?;
    block_on(async { Ok(anagrammer_executors::worker::serve(host, &url, &token, None).await?) })
}

pub fn read_token(file: &Path) -> anyhow::Result<String> {
    let text = anagrammer_transfer::text_file::read(file)?;
    ensure!(text.trim().lines().count() == 1, "{} must hold a token, and no other line", file.display());
    Ok(text.trim().into())
}
