//! `anagrammer man`.

use std::path::PathBuf;

use clap::CommandFactory;

use crate::failure::Failure;

/// Print the man page, as in `anagrammer man | man -l -`
#[derive(clap::Args)]
pub struct Arguments {
    /// Write it, and one for each command, into this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
}

pub fn run(Arguments { output }: Arguments) -> Result<(), Failure> {
    let program = super::CommandLine::command();
    match output {
        Some(folder) => std::fs::create_dir_all(&folder).and_then(|()| clap_mangen::generate_to(program, folder))?,
        None => clap_mangen::Man::new(program).render(&mut anagrammer_unix::stdio::stdout())?,
    }
    Ok(())
}
