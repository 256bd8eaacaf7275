//! `anagrammer ui`.

use std::io::Write;

use anagrammer_unix::stdio;

use super::StateOption;
use crate::failure::Failure;

/// Print the link that logs you in to a server's web UI; whoever has it can run commands
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    state: StateOption,
}

/// It starts no browser, since every user of the machine could read the link in that one's arguments.
pub fn run(Arguments { state }: Arguments) -> Result<(), Failure> {
    state.client()?.server()?;
    let (url, token) = state.locator().resolve()?;
    Ok(writeln!(stdio::stdout(), "{}", link(&url, &token))?)
}

/// The token comes after a `#`, so that a browser sends it to no server.
pub fn link(url: &str, token: &str) -> String {
    let token = String::from_iter(url::form_urlencoded::byte_serialize(token.as_bytes()));
    format!("{url}/#token={}", token.replace('+', "%20"))
}
