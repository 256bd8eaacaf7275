//! The options that choose a Mesos cluster, and the framework that they describe.

use std::collections::BTreeMap;
use std::net::ToSocketAddrs;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use anagrammer_proto::job::ExecutorKind;
use anagrammer_spec::access::SECRET_VARIABLE;

use anagrammer_scheduler::mesos::{Download, Framework, Location, Masters, Program, publish};
use anagrammer_scheduler::server::MesosConfig;

use anyhow::Context;
use axum::Router;

/// For a crawl or a run. It rides out a change of leader, yet frees the cluster soon after a kill.
const COMMAND_FAILOVER: Duration = Duration::from_secs(120);
/// For a server, whose jobs should outlive any repair.
const SERVER_FAILOVER: Duration = Duration::from_secs(14 * 24 * 3600);
const BINARY: &str = "anagrammer";

#[derive(Clone)]
pub enum Master {
    Local,
    Mesos(Masters),
}

impl FromStr for Master {
    type Err = String;

    fn from_str(text: &str) -> Result<Master, String> {
        if text.eq_ignore_ascii_case("local") { Ok(Master::Local) } else { text.parse().map(Master::Mesos) }
    }
}

#[derive(Clone, clap::Args)]
#[group(id = "mesos")]
#[command(next_help_heading = "Mesos")]
pub struct Options {
    /// Where to run: local (the default), host:port, a URL, several with commas between, or zk://...
    #[arg(long)]
    pub master: Option<Master>,
    /// The user that tasks run as on the agents [default: you]
    #[arg(long)]
    user: Option<String>,
    /// The role to subscribe in, whose reservations are used first
    #[arg(long, value_name = "NAME", default_value = "*")]
    role: String,
    /// The name to log in to the master with
    #[arg(long, value_name = "NAME")]
    principal: Option<String>,
    /// A file with the principal's secret [default: use $ANAGRAMMER_MESOS_SECRET]
    #[arg(long, value_name = "FILE", requires = "principal")]
    secret_file: Option<PathBuf>,
    /// Use https for masters that are named without a scheme, or found through ZooKeeper
    #[arg(long)]
    https: bool,
    /// Where agents fetch a build of this program for their own platform; end it with #sha256=HASH to have that
    /// checked [default: this binary]
    #[arg(long, value_name = "URI", value_parser = parse_executor_uri)]
    executor_uri: Option<Download>,
    /// The IP address or name to listen on, which agents are told [default: loopback, and the one that faces each agent;
    /// with --slurm, all]
    #[arg(long, value_name = "ADDRESS")]
    pub address: Option<String>,
    /// The port to listen on, or 0 for any free one [default: 8082 for serve, otherwise 0]
    #[arg(long, value_name = "N")]
    pub port: Option<u16>,
}

fn parse_executor_uri(text: &str) -> Result<Download, &'static str> {
    let (uri, sha256) = text.rsplit_once("#sha256=").map_or((text, None), |(uri, hash)| (uri, Some(hash)));
    if sha256.is_some_and(|hash| hash.len() != 64 || !hash.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return Err("the hash must be the 64 hex digits that sha256sum prints");
    }
    let sha256 = sha256.map(str::to_lowercase);
    Ok(Download { location: Location::Elsewhere(uri.into()), name: BINARY, executable: true, sha256 })
}

fn warn_if_unprotected(download: &Download) {
    if let Download { location: Location::Elsewhere(uri), sha256: None, .. } = download
        && ["http://", "ftp://"].iter().any(|scheme| uri.starts_with(scheme))
    {
        tracing::warn!(
            "agents run what they get from --executor-uri unchecked; end it with #sha256=HASH, or use https"
        );
    }
}

impl Options {
    pub fn masters(&self) -> Option<&Masters> {
        match &self.master {
            Some(Master::Mesos(masters)) => Some(masters),
            _ => None,
        }
    }

    /// Agents may know a name that this machine does not. Without them, such a name is a mistake.
    fn check_address(&self) -> anyhow::Result<()> {
        let Some(address) = &self.address else { return Ok(()) };
        let unknown = |error| anagrammer_client::Error::Invalid(format!("--address {address}: {error}"));
        Ok((address.as_str(), 0).to_socket_addrs().map(drop).map_err(unknown)?)
    }

    fn secret(&self) -> anyhow::Result<String> {
        let secret = match &self.secret_file {
            Some(file) => anagrammer_transfer::text_file::read(file)?,
            None => std::env::var(SECRET_VARIABLE)
                .with_context(|| format!("--principal needs --secret-file or {SECRET_VARIABLE}"))?,
        };
        Ok(secret.trim().into())
    }

    /// `None` without a master. Each kind of executor is this binary, with perhaps one file of data; they are
    /// added to `routes`.
    pub fn config(
        &self,
        routes: &mut Router,
        data: BTreeMap<ExecutorKind, Option<Vec<u8>>>,
        is_persistent: bool,
    ) -> anyhow::Result<Option<MesosConfig>> {
        let Some(mut masters) = self.masters().cloned() else { return self.check_address().map(|()| None) };
        masters.https = self.https;
        masters.login =
            self.principal.clone().map(|principal| self.secret().map(|secret| (principal, secret))).transpose()?;
        let binary = match &self.executor_uri {
            Some(download) => {
                warn_if_unprotected(download);
                download.clone()
            }
            None => publish(
                routes,
                BINARY,
                std::fs::read("/proc/self/exe").context("cannot read this program's own file")?.into(),
                true,
            ),
        };
        let mut programs = BTreeMap::new();
        for (kind, data) in data {
            let arguments = vec![format!("./{BINARY}"), "executor".into(), kind.to_string()];
            let mut program = Program { arguments, downloads: vec![binary.clone()] };
            if let Some(bytes) = data {
                program.arguments.push("data".into());
                program.downloads.push(publish(routes, "data", bytes.into(), false));
            }
            programs.insert(kind, program);
        }
        let framework = Framework {
            user: self
                .user
                .clone()
                .map_or_else(whoami::username, Ok)
                .context("cannot tell who you are; pass --user")?,
            host: whoami::hostname()?,
            role: self.role.clone(),
            principal: self.principal.clone(),
            failover_timeout: if is_persistent { SERVER_FAILOVER } else { COMMAND_FAILOVER },
            programs,
            ..Framework::default()
        };
        Ok(Some(MesosConfig { masters, framework, is_persistent }))
    }
}
