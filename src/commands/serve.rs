//! `anagrammer serve`.

use std::path::{PathBuf, absolute};
use std::time::Duration;

use anagrammer_client::{Client, Locator};
use anagrammer_compat::cthulhu::{self, Cineast};
use anagrammer_compat::kuhnuri::{self, Bridge};
use anagrammer_http::tls::Certificate;
use anagrammer_scheduler::server::Config;
use anagrammer_spec::access::TOKEN_VARIABLE;
use anagrammer_spec::units::{parse_duration, parse_mebibytes};
use anagrammer_unix::{say, stdio};

use super::StateOption;
use crate::failure::Failure;
use crate::interrupt::Interrupts;
use crate::wiring::{block_on, cluster, host, server};

/// Lets short members finish, so that their executors need not wait for the next server.
const STOPPING_TIME: Duration = Duration::from_secs(2);

/// Keep a durable queue of jobs, with a REST API
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    state: StateOption,
    /// cthulhu's properties, or a Kuhnuri worker's .conf; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// How long to keep a job and its output after it has ended
    #[arg(long, value_name = "DURATION", default_value = "30days", value_parser = parse_duration)]
    keep: Duration,
    /// How much to keep of each stdout and stderr, half from the start and half from the end; 0 for all
    #[arg(long, value_name = "SIZE", default_value = "64M", value_parser = parse_mebibytes)]
    output_limit: f64,
    /// A certificate for browsers, with its chain, in PEM format. Commands and workers use TLS without one.
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The private key of --tls-cert, in PEM format
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Also take tokens over plain HTTP from beyond loopback, where anyone on the way can read them
    #[arg(long)]
    plain_http: bool,
    /// A folder to serve under /static, to those who have the token
    #[arg(long, value_name = "DIR")]
    static_files: Option<PathBuf>,
    /// Where the relative paths of jobs from the API start, and cthulhu's jobs find their files
    #[arg(long, value_name = "DIR", default_value = "workspace")]
    workspace: PathBuf,
    /// Run cthulhu's extraction jobs with this jar of cineast's, which every host must have
    #[arg(long, value_name = "FILE")]
    cineast_jar: Option<PathBuf>,
    /// cineast's own settings, for a CineastJob
    #[arg(long, value_name = "FILE")]
    cineast_config: Option<PathBuf>,
    /// Options for the Java that runs cineast
    #[arg(long, value_name = "FLAGS", default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    cineast_java_flags: String,
    #[command(flatten)]
    machine: host::Options,
    #[command(flatten)]
    cluster: cluster::Options,
    #[command(flatten)]
    kuhnuri: kuhnuri::Options,
}

pub fn run(mut arguments: Arguments) -> Result<(), Failure> {
    let state = arguments.state.locator().state_folder();
    let mut interrupts = Interrupts::listen(2)?;
    let runs_jobs = arguments.machine.runs_jobs(&arguments.cluster);
    if runs_jobs {
        arguments.machine.find_gpus().map_err(Failure::Input)?;
    }
    let kuhnuri = arguments.kuhnuri.settings(arguments.config.as_deref(), &state, runs_jobs).map_err(Failure::Input)?;
    arguments.machine.work_dir =
        arguments.machine.work_dir.or(kuhnuri.as_ref().and_then(|kuhnuri| kuhnuri.temp.clone()));
    let settings = arguments.cineast_config.map(absolute).transpose()?;
    let java_flags = arguments.cineast_java_flags;
    let cineast = arguments.cineast_jar.map(absolute).transpose()?.map(|jar| Cineast { jar, settings, java_flags });
    let workspace = absolute(arguments.workspace)?;
    let cthulhu = cthulhu::Settings { workspace: workspace.clone(), cineast };
    let certificate = arguments.tls_cert.zip(arguments.tls_key).map(|(chain, key)| Certificate::read(&chain, &key));
    let config = Config {
        certificate: certificate.transpose().map_err(Failure::Input)?,
        trusts_network: arguments.plain_http,
        workspace,
        translate: Box::new(move |job| cthulhu.translate(job)),
        token: std::env::var(TOKEN_VARIABLE)
            .ok()
            .map(|token| token.trim().into())
            .filter(|token: &String| !token.is_empty()),
        output_limit: Some((arguments.output_limit * f64::from(1 << 20)) as u64).filter(|limit| *limit > 0),
        keep: Some(arguments.keep),
        routes: cthulhu::routes(arguments.static_files),
        ..server::config(state.clone(), &arguments.machine, &arguments.cluster, true)?
    };
    block_on(async {
        let mut server = server::open(config, &arguments.machine, &arguments.cluster).await?;
        let own = Locator { url: Some(server.url.clone()), token: Some(server.token.clone()), state: None };
        let bridge = kuhnuri.map(|settings| Bridge::new(settings, Client::new(own)?, &server.url)).transpose()?;
        server.starter()();
        say!("Listening on {} with the state and the token in {}", server.url, state.display());
        // A file, a pipe or a journal may be read by people who must not have the token.
        if stdio::stderr().is_terminal() && !crate::logging::is_json() {
            say!("Open {}", super::ui::link(&server.url, &server.token, &server.view())?);
        } else {
            say!("`anagrammer ui` prints the link to the web UI.");
        }
        let bridge = bridge.map(|bridge| {
            let interrupts = interrupts.clone();
            tokio::task::spawn_blocking(move || bridge.run(|| interrupts.count() > 0))
        });
        tokio::select! {
            error = server.failure() => return Err(error.into()),
            () = interrupts.first() => tracing::info!("stopping: running jobs carry on, and the next start takes them over"),
        }
        if let Some(bridge) = bridge {
            _ = tokio::time::timeout(STOPPING_TIME, bridge).await;
        }
        Ok(server.close(STOPPING_TIME).await?)
    })
}
