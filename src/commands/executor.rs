//! `anagrammer executor`: what a Mesos agent, a worker or a server starts.

use std::path::PathBuf;
use std::sync::Arc;

use anagrammer_dictionary::Definitions;
use anagrammer_executors::generic::Generic;
use anagrammer_executors::words::{Definer, Finder};
use anagrammer_executors::{Runner, agent, pipe};
use anagrammer_workloads::words::Words;

use crate::failure::Failure;
use crate::wiring::block_on;
use crate::wiring::host::CacheOptions;

#[derive(clap::Args)]
pub struct Arguments {
    /// Talk to a parent process, not to a Mesos agent
    #[arg(long)]
    pipe: bool,
    /// Talk to one server after another, at the socket that is both this file and stdin
    #[arg(long)]
    socket: Option<PathBuf>,
    /// Jobs stop while the parent is stopped, and may use its terminal
    #[arg(long)]
    attached: bool,
    #[arg(long, default_value = ".")]
    work_dir: PathBuf,
    #[command(flatten)]
    cache: CacheOptions,
    /// The parent server's state folder, into which to write logs
    #[arg(long)]
    state: Option<PathBuf>,
    /// A variable of the executor's that every member gets
    #[arg(long)]
    share_variable: Vec<String>,
    #[command(subcommand)]
    kind: Kind,
}

#[derive(clap::Subcommand)]
enum Kind {
    Finder { words: Option<PathBuf> },
    Definer { glossary: Option<PathBuf> },
    Generic,
}

pub fn run(arguments: Arguments) -> Result<(), Failure> {
    let serve = |runner: Arc<dyn Runner>| {
        if let Some(socket) = &arguments.socket {
            Ok(pipe::durable::serve(runner, socket)?)
        } else if arguments.pipe {
            Ok(pipe::serve(runner, arguments.attached)?)
        } else {
            block_on(async { Ok(agent::serve(runner).await?) })
        }
    };
    match &arguments.kind {
        Kind::Finder { words } => serve(Arc::new(Finder::new(Words::read(words.as_deref())?.list))),
        Kind::Definer { glossary: None } => serve(Arc::new(Definer::new(Definitions::Synonyms))),
        Kind::Definer { glossary: Some(file) } => {
            serve(Arc::new(Definer::new(Definitions::from_glossary(&std::fs::read(file)?)?)))
        }
        Kind::Generic => {
            crate::allocator::allow_huge_pages();
            let work_dir = std::path::absolute(&arguments.work_dir)?;
            let generic = Generic::new(work_dir, arguments.cache.cache()?, arguments.state.clone());
            let generic = generic.sharing_variables(&arguments.share_variable);
            let generic = Arc::new(if arguments.pipe { generic } else { generic.under_mesos() });
            // A command's own executor is started ahead of its first member.
            if arguments.attached {
                generic.prepare();
            }
            let served = serve(generic.clone());
            generic.clean_up();
            served
        }
    }
}
