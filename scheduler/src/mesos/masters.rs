//! The ways to name a cluster's masters, and to log in to them.

use std::fmt;
use std::str::FromStr;

use anagrammer_http::mesos::Error;
use hyper::Uri;
use serde::Deserialize;

const API_PATH: &str = "/api/v1/scheduler";
/// Each master owns one such child in ZooKeeper, numbered in order of arrival. The first one leads.
const CONTENDER: &str = "json.info_";

/// One `host:port` or URL, several with commas between, or `zk://[user:password@]host:port,.../path`.
#[derive(Clone)]
pub struct Masters {
    /// Without any password.
    shown: String,
    discovery: Discovery,
    /// For masters that are named without a scheme.
    pub https: bool,
    /// A principal and its secret.
    pub login: Option<(String, String)>,
}

/// How the leader is found.
#[derive(Clone)]
enum Discovery {
    Listed(Vec<String>),
    ZooKeeper { servers: String, path: String, credentials: Option<String> },
}

impl FromStr for Masters {
    type Err = String;

    fn from_str(text: &str) -> Result<Masters, String> {
        let Some(rest) = text.strip_prefix("zk://") else {
            let listed: Vec<String> = text.split(',').map(|master| master.trim().into()).collect();
            listed.iter().try_for_each(|master| endpoint(master, false).map(drop))?;
            return Ok(Masters { shown: text.into(), discovery: Discovery::Listed(listed), https: false, login: None });
        };
        let (credentials, rest) =
            rest.rsplit_once('@').map_or((None, rest), |(credentials, rest)| (Some(credentials.into()), rest));
        let parts = rest.trim_end_matches('/').split_once('/').filter(|(servers, _)| !servers.is_empty());
        let (servers, path) =
            parts.ok_or("ZooKeeper is named as zk://HOST:PORT,.../PATH, where PATH is usually mesos")?;
        let discovery = Discovery::ZooKeeper { servers: servers.into(), path: format!("/{path}"), credentials };
        Ok(Masters { shown: format!("zk://{rest}"), discovery, https: false, login: None })
    }
}

impl Masters {
    /// Whom to try at the attempt with this number: the leader, or each listed master in turn.
    pub(super) async fn candidate(&self, attempt: usize) -> Result<Uri, Error> {
        let master = match &self.discovery {
            Discovery::Listed(masters) => masters[attempt % masters.len()].clone(),
            Discovery::ZooKeeper { servers, path, credentials } => leader(servers, path, credentials.as_deref())
                .await
                .map_err(|error| Error::Connection(format!("ZooKeeper: {error}")))?,
        };
        endpoint(&master, self.https).map_err(Error::Garbled)
    }

    pub(super) fn count(&self) -> usize {
        match &self.discovery {
            Discovery::Listed(masters) => masters.len(),
            Discovery::ZooKeeper { .. } => 1,
        }
    }
}

/// No watch is kept: a leader that is deposed closes our stream, or stops its heartbeats.
async fn leader(servers: &str, path: &str, credentials: Option<&str>) -> anyhow::Result<String> {
    #[derive(Deserialize)]
    struct MasterInfo {
        hostname: String,
        port: u16,
    }

    let mut connector = zookeeper_client::Client::connector();
    if let Some(credentials) = credentials {
        connector = connector.with_auth("digest", credentials.as_bytes());
    }
    let zookeeper = connector.connect(servers).await?;
    let children = zookeeper.list_children(path).await.map_err(|error| anyhow::anyhow!("{path}: {error}"))?;
    let first = children
        .into_iter()
        .filter(|child| child.starts_with(CONTENDER))
        .min()
        .ok_or(anyhow::anyhow!("no master is under {path}"))?;
    let (data, _) = zookeeper.get_data(&format!("{path}/{first}")).await?;
    let MasterInfo { hostname, port } = serde_json::from_slice(&data)?;
    Ok(format!("{hostname}:{port}"))
}

fn endpoint(master: &str, https: bool) -> Result<Uri, String> {
    let url = match master.split_once("://") {
        _ if master.contains('@') => return Err("a master's address takes no login; use --principal".into()),
        Some(("http" | "https", _)) => master.trim_end_matches('/').into(),
        None if master.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok()) => {
            format!("{}://{master}", if https { "https" } else { "http" })
        }
        _ => {
            return Err(format!("\"{master}\" is not a master: expected local, host:port, an http(s) URL or zk://..."));
        }
    };
    let parsed =
        format!("{url}{API_PATH}").parse::<Uri>().ok().filter(|url| url.host().is_some_and(|host| !host.is_empty()));
    parsed.ok_or_else(|| format!("\"{master}\" is not a master's address"))
}

impl fmt::Display for Masters {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.shown)
    }
}
