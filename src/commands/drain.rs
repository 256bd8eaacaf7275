//! `anagrammer drain`.

use anagrammer_unix::say;

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::printable;

/// Let a host finish what it runs, and start nothing more there
#[derive(clap::Args)]
pub struct Arguments {
    /// A host name or an id, as `agents` lists them; `local` is the server's own machine
    host: String,
    /// Let it start members again
    #[arg(long)]
    undo: bool,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { host, undo, state }: Arguments) -> Result<(), Failure> {
    state.client()?.set_drained(&host, !undo)?;
    let host = printable(&host);
    if undo {
        say!("{host} takes work again.");
    } else {
        say!("{host} starts nothing more. It is idle once `anagrammer agents` shows no leases for it.");
    }
    Ok(())
}
