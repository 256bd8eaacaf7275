//! A Kuhnuri worker's settings: from flags, then its variables, then its configuration file.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use anagrammer_kinds::dita::Toolkit;
use anagrammer_spec::access::QUEUE_PASSWORD_VARIABLE;
use anagrammer_spec::location::Location;
use anagrammer_spec::units::parse_duration;
use anagrammer_transfer::text_file;
use anyhow::{Context, anyhow, ensure};
use serde_json::Value;

use crate::cthulhu::{is_properties, properties};

const DEFAULT_NAP: Duration = Duration::from_secs(5);

/// The flags of `anagrammer serve` that make it a Kuhnuri worker.
#[derive(clap::Args)]
#[group(id = "kuhnuri-options")]
#[command(next_help_heading = "Kuhnuri")]
pub struct Options {
    /// Work for this Kuhnuri queue; with no URL, for the one in $QUEUE_URL or the --config file
    #[arg(long, value_name = "URL", num_args = 0..=1, default_missing_value = "")]
    kuhnuri: Option<String>,
    /// The name to log in with [default: queue.username]
    #[arg(long, value_name = "NAME", requires = "kuhnuri")]
    kuhnuri_user: Option<String>,
    /// A file with the password [default: use $QUEUE_PASSWORD or queue.password]
    #[arg(long, value_name = "FILE", requires = "kuhnuri")]
    kuhnuri_password_file: Option<PathBuf>,
    /// A folder, URL or s3: prefix under which tasks may read and write [default: worker.roots]
    #[arg(long, value_name = "DIR", requires = "kuhnuri")]
    kuhnuri_root: Vec<Location>,
}

/// How to work for a Kuhnuri queue.
pub struct Settings {
    pub(super) queue_url: String,
    pub(super) user: String,
    pub(super) password: String,
    /// The address to log in with, if not the server's.
    pub(super) own_url: Option<String>,
    pub(super) transtypes: Vec<String>,
    /// Tasks may read and write only under these.
    pub(super) roots: Vec<Location>,
    /// The pause after an empty queue, or after trouble.
    pub(super) nap: Duration,
    /// Whether a task that a crash cut off runs again.
    pub(super) restarts: bool,
    /// The folder for jobs' work, if the file names one.
    pub temp: Option<PathBuf>,
    /// The folder for claims.
    pub(super) data: PathBuf,
    /// The folder for a log of each task.
    pub(super) logs: Option<PathBuf>,
}

impl Options {
    /// `None` without `--kuhnuri`. `config` is the worker's configuration file, and `state` the server's state folder.
    /// A server that runs no jobs itself need not have a toolkit.
    pub fn settings(self, config: Option<&Path>, state: &Path, runs_jobs: bool) -> anyhow::Result<Option<Settings>> {
        let Some(url) = self.kuhnuri else { return Ok(None) };
        let file = config.map(ConfigFile::read).transpose()?.unwrap_or_default();

        let url = Some(url).filter(|url| !url.is_empty()).or(variable("QUEUE_URL")).or(file.text("queue.url"));
        let url = url.context("--kuhnuri needs the queue's URL")?;
        ensure!(matches!(url.parse(), Ok(Location::Web(_))), "the queue's URL {url} is not http: or https:");
        let user =
            self.kuhnuri_user.or(file.text("queue.username")).or(variable("WORKER_ID")).or(file.text("worker.id"));
        let password = match self.kuhnuri_password_file {
            Some(path) => Some(text_file::read(&path)?.trim().into()),
            None => variable(QUEUE_PASSWORD_VARIABLE).or(file.text("queue.password")),
        };
        let mut roots = self.kuhnuri_root;
        for root in file.list("worker.roots") {
            roots.push(root.parse().map_err(anyhow::Error::msg)?);
        }
        let here = std::env::current_dir()?;
        roots.iter_mut().for_each(|root| root.anchor(&here));
        let nap = file.text("worker.idle").map_or(Ok(DEFAULT_NAP), |nap| parse_duration(&nap));
        let restart = file.text("worker.restart").unwrap_or_default().to_lowercase();
        let folder = |key| file.text(key).map(absolute).transpose();
        Ok(Some(Settings {
            queue_url: url.trim_end_matches('/').trim_end_matches("/api/v1").into(),
            user: user.context("--kuhnuri needs --kuhnuri-user, or queue.username in --config")?,
            password: password
                .context("--kuhnuri needs --kuhnuri-password-file, QUEUE_PASSWORD, or queue.password in --config")?,
            own_url: variable("WORKER_URL").or(file.text("worker.url")),
            transtypes: transtypes(file.list("worker.transtypes"), runs_jobs)?,
            roots,
            nap: nap.map_err(|problem| anyhow!("worker.idle: {problem}"))?,
            restarts: !["false", "no", "off"].contains(&restart.as_str()),
            temp: folder("worker.temp")?,
            data: folder("worker.data")?.unwrap_or(absolute(state)?.join("kuhnuri")),
            logs: folder("worker.log")?,
        }))
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Those that are `wanted`, or else all that this machine's toolkits have.
fn transtypes(wanted: Vec<String>, runs_jobs: bool) -> anyhow::Result<Vec<String>> {
    if !runs_jobs && !wanted.is_empty() {
        return Ok(wanted);
    }
    let toolkits = Toolkit::installed(None)
        .map_err(|error| if runs_jobs { error } else { error.context("set worker.transtypes") })?;
    wanted.iter().try_for_each(|name| Toolkit::choose(&toolkits, name).map(drop)).context("worker.transtypes")?;
    let all = BTreeSet::from_iter(toolkits.into_iter().flat_map(|toolkit| toolkit.transtypes));
    Ok(if wanted.is_empty() { all.into_iter().collect() } else { wanted })
}

/// A worker's configuration file.
#[derive(Default)]
struct ConfigFile {
    /// By dotted key. A list has commas between its items.
    values: HashMap<String, String>,
}

impl ConfigFile {
    /// It is HOCON, as Kuhnuri has it, or properties.
    fn read(file: &Path) -> anyhow::Result<ConfigFile> {
        if is_properties(file) {
            let values = properties(file)?.into_iter().map(|(key, value)| (key, value.trim().into())).collect();
            return Ok(ConfigFile { values });
        }
        let text = text_file::read(file)?;
        let lines = Vec::from_iter(text.lines().map(|line| if names_unset_variable(line) { "" } else { line }));
        let tree: Value =
            hocon_rs::Config::parse_str(&lines.join("\n"), None).with_context(|| file.display().to_string())?;
        let mut values = HashMap::new();
        for section in ["queue", "worker"] {
            for (key, value) in tree[section].as_object().into_iter().flatten() {
                values.insert(format!("{section}.{key}"), as_text(value));
            }
        }
        Ok(ConfigFile { values })
    }

    fn text(&self, key: &str) -> Option<String> {
        self.values.get(key).filter(|value| !value.is_empty()).cloned()
    }

    fn list(&self, key: &str) -> Vec<String> {
        self.text(key).map(|list| list.split(',').map(|item| item.trim().into()).collect()).unwrap_or_default()
    }
}

fn as_text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => Vec::from_iter(items.iter().map(as_text)).join(","),
        other => other.to_string(),
    }
}

/// `key = ${?VARIABLE}` must leave the key's earlier value if the variable is not set, and the library drops it.
fn names_unset_variable(line: &str) -> bool {
    let Some((key, rest)) = line.split_once("${?") else { return false };
    let Some(name) = rest.trim().strip_suffix('}') else { return false };
    let is_variable = name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
    !key.contains(['{', ',', '"']) && is_variable && std::env::var_os(name).is_none()
}
