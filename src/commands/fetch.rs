//! `anagrammer fetch`.

use std::io::Write;
use std::path::PathBuf;

use super::StateOption;
use crate::failure::Failure;

/// Download the files that a job left, and print their paths
#[derive(clap::Args)]
pub struct Arguments {
    /// An id, a name or `last`
    #[arg(value_name = "ID")]
    job: String,
    /// The folder to put them in
    #[arg(short, long, value_name = "DIR", default_value = ".")]
    output: PathBuf,
    #[command(flatten)]
    state: StateOption,
}

pub fn run(Arguments { job, output, state }: Arguments) -> Result<(), Failure> {
    let client = state.client()?;
    let (job, mut written) = (client.job(&job)?.job, super::run::Written::default());
    let id = job.id;
    client.each_member(id, 0, if job.definition.race { "state=succeeded" } else { "attempted=true" }, |member| {
        for path in written.download(&client, id, &member, &output)? {
            writeln!(std::io::stdout(), "{}", path.display())?;
        }
        Ok(())
    })?;
    written.finish()
}
