//! `anagrammer ui`.

use std::io::Write;

use anagrammer_client::{Client, ServerView};
use anagrammer_http::endpoint::for_browser;
use anagrammer_unix::stdio;
use anyhow::Context;

use super::StateOption;
use crate::failure::Failure;

/// Print the link that logs you in to a server's web UI; whoever has it can do what your token can
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    state: StateOption,
}

/// It starts no browser, since every user of the machine could read the link in that one's arguments.
pub fn run(Arguments { state }: Arguments) -> Result<(), Failure> {
    let server = state.client()?.server()?;
    let (url, token) = state.locator().resolve()?;
    Ok(writeln!(stdio::stdout(), "{}", link(&url, &token, &server)?)?)
}

/// The token comes after a `#`, so that a browser sends it to no server.
pub fn link(url: &str, token: &str, server: &ServerView) -> anyhow::Result<String> {
    let port = url::Url::parse(url)?.port_or_known_default().unwrap_or_default();
    let on_loopback = || Client::shares_machine_with(server).then(|| format!("http://127.0.0.1:{port}"));
    let url = for_browser(url, server.browser_scheme.as_deref()).or_else(on_loopback).with_context(|| {
        format!(
            "a browser cannot use {url} from here. Start the server with --tls-cert and --tls-key, or with \
             --plain-http on a network that you trust. Or run `ssh -L {port}:127.0.0.1:{port} {}`, and open the link \
             that `anagrammer ui` prints there",
            server.host
        )
    })?;
    let token = String::from_iter(url::form_urlencoded::byte_serialize(token.as_bytes()));
    Ok(format!("{url}/#token={}", token.replace('+', "%20").replace("%7E", "~")))
}
