//! `anagrammer dita`.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anagrammer_client::{Channel, Text, state_home};
use anagrammer_kinds::Kind;
use anagrammer_kinds::dita::{Dita, Toolkit};
use anagrammer_proto::time::Time;
use anagrammer_spec::location::Location;
use anagrammer_unix::{os_text, say, stdio};
use anyhow::{Context, anyhow};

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
    let output = batch::target(output)?;
    let toolkit = toolkit.map(std::path::absolute).transpose()?;
    if let Some(home) = toolkit.as_ref().filter(|home| home.to_str().is_none()) {
        return Err(Failure::Input(anyhow!("Java cannot open {}, as that name is not UTF-8", home.display())));
    }
    let installed = match Toolkit::installed(toolkit.as_deref()) {
        Err(_) if !batch.target.is_this_machine() => Vec::new(),
        installed => installed?,
    };
    if batch.target.is_this_machine() {
        for transtype in &transtype {
            Toolkit::choose(&installed, transtype).map_err(|missing| Failure::Input(missing.into()))?;
        }
    }
    let mut params = BTreeMap::from_iter(param.into_iter().map(|(name, value)| (name, Text(value))));
    let files = take_declared_files(&mut params, &installed);
    let job =
        Dita { input, transtypes: transtype, params, files, file_lists: BTreeMap::new(), toolkit, confine_to: None }
            .request();
    // A log quotes the source. One that the user has named gets the usual mode.
    let mode = if log.is_some() { 0o666 } else { 0o600 };
    let log = log.map_or_else(new_log, Ok)?;
    let opened = File::options().write(true).create(true).truncate(true).mode(mode).open(&log);
    let mut log_file = opened.with_context(|| format!("cannot write {}", log.display())).map_err(Failure::Input)?;
    batch.run(Dita::NAME, move |batch| {
        let details = batch.run(vec![(job, output.clone())], |_, _| Ok(true))?;
        for attempt in details[0].members.iter().flat_map(|member| &member.attempts) {
            for channel in [Channel::Stdout, Channel::Stderr] {
                batch.session.client.copy_output(details[0].job.id, 0, attempt, channel, &mut log_file)?;
            }
        }
        let reported = batch.report(&details);
        say!("The toolkit's log is in {}.", log.display());
        if let Some(value) = value(&details[0]) {
            for file in value["missing"].as_array().into_iter().flatten() {
                say!("warning: the source refers to {file}, which is not there.");
            }
            writeln!(stdio::stdout(), "Wrote {} files to {}", value["files"], output.container())?;
        }
        reported
    })
}

/// The job knows which of the toolkit's own parameters name files. A plug-in's are known only where it is installed.
fn take_declared_files(params: &mut BTreeMap<String, Text>, installed: &[Toolkit]) -> BTreeMap<String, Location> {
    let names_file = |name: &String, Text(value): &mut Text| {
        let is_declared = installed.iter().any(|toolkit| toolkit.file_parameters.contains(name));
        is_declared && name != "args.input.dir" && os_text::path(value).exists()
    };
    params.extract_if(.., names_file).map(|(name, Text(value))| (name, Location::Path(os_text::path(&value)))).collect()
}

/// Names a new log in the state folder, and removes old ones there.
fn new_log() -> std::io::Result<PathBuf> {
    let folder = state_home().join("logs");
    fs::create_dir_all(&folder)?;
    let is_old = |log: &fs::DirEntry| {
        let modified = log.metadata().and_then(|metadata| metadata.modified());
        modified.is_ok_and(|at| at.elapsed().unwrap_or_default() > LOGS_KEPT)
    };
    folder.read_dir()?.flatten().filter(is_old).for_each(|log| _ = fs::remove_file(log.path()));
    Ok(folder.join(format!("dita-{}-{}.log", Time::now().0, std::process::id())))
}
