//! `anagrammer token`.

use std::io::Write;

use anagrammer_client::{Role, TokenView};
use anagrammer_unix::{say, stdio};

use super::StateOption;
use crate::failure::Failure;
use crate::terminal::print_list;

/// List, make or revoke the tokens for workers and the read-only ones
#[derive(clap::Args)]
#[command(mut_arg("state", |state| state.global(true)))]
pub struct Arguments {
    #[command(subcommand)]
    action: Option<Action>,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    state: StateOption,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the tokens, without their secrets (the default)
    List,
    /// Make a token and print it; it cannot be shown again
    #[command(aliases = ["make", "new"], group = clap::ArgGroup::new("role").required(true))]
    Create {
        /// What to list and revoke it by
        name: String,
        /// It lets a worker join, and nothing else
        #[arg(long, group = "role")]
        worker: bool,
        /// It reads jobs and their output, also in the web UI, and changes nothing
        #[arg(long, group = "role")]
        read_only: bool,
    },
    /// Revoke a token, and cut off those who use it
    Revoke {
        /// The name that it was made with
        name: String,
    },
}

pub fn run(Arguments { action, json, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let changed = match action.unwrap_or(Action::List) {
        Action::List => return Ok(print_list(&client.tokens()?, json, ["NAME", "ROLE", "CREATED"], row)?),
        Action::Create { name, worker, .. } => {
            client.create_token(&name, if worker { Role::Worker } else { Role::ReadOnly })?
        }
        Action::Revoke { name } => client.revoke_token(&name)?,
    };
    match &changed.token {
        _ if json => writeln!(stdio::stdout(), "{}", serde_json::to_string_pretty(&changed)?)?,
        Some(token) => writeln!(stdio::stdout(), "{token}")?,
        None => say!("Revoked the {} token {:?}.", changed.role, changed.name),
    }
    Ok(())
}

fn row(token: &TokenView) -> [String; 3] {
    [token.name.clone(), token.role.to_string(), format!("{:.19}", token.created).replace('T', " ")]
}
