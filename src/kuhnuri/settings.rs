//! A Kuhnuri worker's settings: from flags, then its variables, then its configuration file.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anagrammer_kinds::dita::Toolkit;
use anagrammer_proto::api::KUHNURI_PASSWORD_VARIABLE;
use anagrammer_spec::location::Location;
use anagrammer_spec::units::parse_duration;
use anagrammer_transfer::text_file;
use anyhow::{Context, anyhow, ensure};
use serde_json::Value;

const DEFAULT_NAP: Duration = Duration::from_secs(5);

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
    /// A folder or URL under which tasks may read and write [default: worker.roots]
    #[arg(long, value_name = "DIR", requires = "kuhnuri")]
    kuhnuri_root: Vec<Location>,
}

pub struct Settings {
    pub queue_url: String,
    pub user: String,
    pub password: String,
    pub own_url: Option<String>,
    pub transtypes: Vec<String>,
    pub roots: Vec<Location>,
    pub nap: Duration,
    /// Whether a task that a crash cut off runs again.
    pub restarts: bool,
    pub temp: Option<PathBuf>,
    pub data: PathBuf,
    pub logs: Option<PathBuf>,
}

impl Options {
    /// `None` without `--kuhnuri`. A server that runs no jobs itself need not have a toolkit.
    pub fn settings(self, config: Option<&Path>, state: &Path, runs_jobs: bool) -> anyhow::Result<Option<Settings>> {
        let Some(url) = self.kuhnuri else { return Ok(None) };
        let file = config.map(read).transpose()?.unwrap_or_default();
        let one = |key: &str| file.get(key).map(|values| values.join(",")).filter(|value| !value.is_empty());
        let many = |key: &str| {
            one(key).iter().flat_map(|list| list.split(',')).map(|item| item.trim().to_string()).collect::<Vec<_>>()
        };
        let either =
            |variable, key| std::env::var(variable).ok().filter(|value| !value.is_empty()).or_else(|| one(key));
        let folder = |key| one(key).map(std::path::absolute).transpose();
        let queue_url = Some(url)
            .filter(|url| !url.is_empty())
            .or(either("QUEUE_URL", "queue.url"))
            .context("--kuhnuri needs the queue's URL")?;
        ensure!(
            matches!(queue_url.parse(), Ok(Location::Web(_))),
            "the queue's URL {queue_url} is not http: or https:"
        );
        let password =
            self.kuhnuri_password_file.as_deref().map(text_file::read).transpose()?.map(|text| text.trim().into());
        let mut roots = self.kuhnuri_root;
        roots.extend(
            many("worker.roots")
                .iter()
                .map(|root| root.parse())
                .collect::<Result<Vec<Location>, _>>()
                .map_err(anyhow::Error::msg)?,
        );
        let here = std::env::current_dir()?;
        roots.iter_mut().for_each(|root| root.anchor(&here));
        let nap = one("worker.idle")
            .map(|nap| parse_duration(&nap))
            .transpose()
            .map_err(|problem| anyhow!("worker.idle: {problem}"))?;
        Ok(Some(Settings {
            queue_url: queue_url.trim_end_matches('/').trim_end_matches("/api/v1").into(),
            user: self
                .kuhnuri_user
                .or(one("queue.username"))
                .or(either("WORKER_ID", "worker.id"))
                .context("--kuhnuri needs --kuhnuri-user, or queue.username in --config")?,
            password: password
                .or(either(KUHNURI_PASSWORD_VARIABLE, "queue.password"))
                .context("--kuhnuri needs --kuhnuri-password-file, QUEUE_PASSWORD, or queue.password in --config")?,
            own_url: either("WORKER_URL", "worker.url"),
            transtypes: transtypes(many("worker.transtypes"), runs_jobs)?,
            roots,
            nap: nap.unwrap_or(DEFAULT_NAP),
            restarts: one("worker.restart")
                .is_none_or(|value| !["false", "no", "off"].contains(&value.to_lowercase().as_str())),
            temp: folder("worker.temp")?,
            data: folder("worker.data")?.unwrap_or(std::path::absolute(state)?.join("kuhnuri")),
            logs: folder("worker.log")?,
        }))
    }
}

fn transtypes(wanted: Vec<String>, runs_jobs: bool) -> anyhow::Result<Vec<String>> {
    if !runs_jobs && !wanted.is_empty() {
        return Ok(wanted);
    }
    let toolkits = Toolkit::installed(None)
        .map_err(|error| if runs_jobs { error } else { error.context("set worker.transtypes") })?;
    wanted.iter().try_for_each(|name| Toolkit::choose(&toolkits, name).map(drop)).context("worker.transtypes")?;
    let all = std::collections::BTreeSet::from_iter(toolkits.into_iter().flat_map(|toolkit| toolkit.transtypes));
    Ok(if wanted.is_empty() { all.into_iter().collect() } else { wanted })
}

/// HOCON, as Kuhnuri has it, or properties. Gives the values under each dotted key.
fn read(file: &Path) -> anyhow::Result<HashMap<String, Vec<String>>> {
    if anagrammer_compat::cthulhu::is_properties(file) {
        return Ok(anagrammer_compat::cthulhu::properties(file)?
            .into_iter()
            .map(|(key, value)| (key, vec![value.trim().into()]))
            .collect());
    }
    // `key = ${?VARIABLE}` must leave the earlier value if the variable is not set, and the library drops it.
    let is_void = |line: &&str| {
        let variable = line
            .split_once("${?")
            .filter(|(key, _)| !key.contains(['{', ',', '"']))
            .and_then(|(_, rest)| rest.trim().strip_suffix('}'));
        variable.is_some_and(|name| {
            name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
                && std::env::var_os(name).is_none()
        })
    };
    let text =
        Vec::from_iter(text_file::read(file)?.lines().map(|line| if is_void(&line) { "" } else { line })).join("\n");
    let tree: Value = hocon_rs::Config::parse_str(&text, None).with_context(|| file.display().to_string())?;
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let sections = ["queue", "worker"]
        .into_iter()
        .flat_map(|section| tree[section].as_object().into_iter().flatten().map(move |field| (section, field)));
    let set = sections.filter(|(_, (_, value))| !value.is_null());
    Ok(set
        .map(|(section, (key, value))| {
            (
                format!("{section}.{key}"),
                value.as_array().map_or(vec![text(value)], |list| list.iter().map(text).collect()),
            )
        })
        .collect())
}
