//! `anagrammer serve-pool`: does a pool's work for a caller in another language. `docs/calls.md` has what the two say.
//!
//! Its stdin is a socket, on which calls come in and results go out. Replies to questions go to stdout, so a caller can
//! wait for one wherever it is. When the socket closes, so does the pool.

mod clerk;
mod frames;
mod link;
mod question;
mod relay;

use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_client::{Client, Locator, scratch_folder};
use anagrammer_scheduler::server::Server;
use anyhow::Context;

use self::clerk::Clerk;
use self::link::Upstream;
use self::relay::Relay;
use crate::failure::Failure;
use crate::target::Target;
use crate::wiring::block_on;

#[derive(clap::Args)]
pub struct Arguments {
    /// The calls go on when the caller has gone
    #[arg(long, requires = "submit")]
    detach: bool,
    /// On this machine, have room for at least this many calls at once
    #[arg(long, value_name = "N")]
    workers: Option<u32>,
    #[command(flatten)]
    target: Target,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let served = block_on(serve(arguments));
    if let Err(Failure::Run(error) | Failure::Input(error)) = &served
        && question::reply(question::GREETING, Err(anyhow::anyhow!("{error:#}")))
    {
        return Err(Failure::Status(1));
    }
    served
}

async fn serve(Arguments { detach, workers, target }: Arguments) -> Result<(), Failure> {
    let socket = UnixStream::from(std::io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let socket = tokio::net::UnixStream::from_std(socket).context("stdin must be a socket")?;
    let scratch = scratch_folder()?;
    let target = target.with_room_for_many(&Default::default(), workers);
    // The caller may fetch a result after its pool has closed.
    let mut _listeners = None;
    let (client, upstream) = if target.submit {
        let client = Arc::new(Client::new(target.state.locator())?);
        (client.clone(), Upstream::Shared(client))
    } else {
        let (client, server) = open_private(&target, scratch.path().into()).await?;
        _listeners = Some(server.listeners());
        (Arc::new(client), Upstream::Private(Some(server)))
    };
    let (clerk, from_clerk) = Clerk::start(client, target, scratch.path().into())?;
    Ok(Relay::new(socket, upstream, clerk, detach).run(from_clerk).await?)
}

async fn open_private(target: &Target, folder: PathBuf) -> Result<(Client, Server), Failure> {
    let state = folder.join("state");
    let server = target.open_throwaway(state.clone(), folder).await?;
    server.starter()();
    let locator = Locator { url: Some(server.url.clone()), token: Some(server.token.clone()), state: Some(state) };
    Ok((Client::new(locator)?, server))
}
