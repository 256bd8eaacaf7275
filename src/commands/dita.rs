//! `anagrammer dita`.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anagrammer_client::{Channel, state_home};
use anagrammer_kinds::Kind;
use anagrammer_kinds::dita::{Dita, Toolkit};
use anagrammer_proto::location::Location;
use anagrammer_proto::time::Time;
use anagrammer_unix::say;
use anyhow::Context;

use crate::batch::{self, value};
use crate::failure::Failure;
use crate::job_options::key_and_value;

const LOGS_KEPT: Duration = Duration::from_secs(14 * 24 * 3600);

/// Publish a DITA map with DITA-OT
#[derive(clap::Args)]
pub struct Arguments {
    /// The map or topic, as a path or a URI; jar:file:/docs.zip!/guide.ditamap is one in an archive
    input: Location,
    /// What to make; with several, each works on the output of the one before
    #[arg(short = 'f', long, value_name = "NAME", required = true, value_delimiter = ',')]
    transtype: Vec<String>,
    /// A folder, a .zip file, or a URI
    #[arg(short, long, value_name = "URI")]
    output: Location,
    /// A parameter for the toolkit
    #[arg(short = 'D', long, value_name = "K=V", value_parser = key_and_value)]
    param: Vec<(String, String)>,
    /// The toolkit's folder, on the host that runs the job [default: the first that has the transtype]
    #[arg(long, value_name = "DIR")]
    toolkit: Option<PathBuf>,
    /// Where to keep the toolkit's log [default: under ~/.local/state/anagrammer/logs]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    #[command(flatten)]
    batch: batch::Options,
}

pub fn run(Arguments { input, transtype, output, param, toolkit, log, batch }: Arguments) -> Result<(), Failure> {
    let (output, toolkit) = (batch::target(output)?, toolkit.map(std::path::absolute).transpose()?);
    if batch.venue.is_this_machine() {
        let installed = Toolkit::installed(toolkit.as_deref())?;
        transtype
            .iter()
            .try_for_each(|transtype| Toolkit::choose(&installed, transtype).map(drop))
            .map_err(Failure::input)?;
    }
    let params = param.into_iter().map(|(name, value)| (name, value.into())).collect();
    let job =
        Dita { input, transtypes: transtype, params, files: Default::default(), toolkit, confine_to: None }.request();
    let log = log.map_or_else(new_log, Ok)?;
    let mut log_file =
        File::create(&log).with_context(|| format!("cannot write {}", log.display())).map_err(Failure::Input)?;
    batch.run(Dita::NAME, move |batch| {
        let details = batch.run(vec![(job, output.clone())], |_, _| Ok(true))?;
        for attempt in &details[0].members[0].attempts {
            for channel in [Channel::Stdout, Channel::Stderr] {
                batch.visit.client.copy_output(details[0].job.id, 0, attempt, channel, &mut log_file)?;
            }
        }
        let reported = batch.report(&details);
        say!("The toolkit's log is in {}.", log.display());
        if let Some(value) = value(&details[0]) {
            value["missing"]
                .as_array()
                .into_iter()
                .flatten()
                .for_each(|file| say!("warning: the source refers to {file}, which is not there."));
            writeln!(std::io::stdout(), "Wrote {} files to {}", value["files"], output.container())?;
        }
        reported
    })
}

fn new_log() -> std::io::Result<PathBuf> {
    let folder = state_home().join("logs");
    fs::create_dir_all(&folder)?;
    let is_old = |log: &fs::DirEntry| {
        log.metadata().and_then(|log| log.modified()).is_ok_and(|at| at.elapsed().unwrap_or_default() > LOGS_KEPT)
    };
    folder.read_dir()?.flatten().filter(is_old).for_each(|log| _ = fs::remove_file(log.path()));
    Ok(folder.join(format!("dita-{}.log", Time::now().0)))
}
