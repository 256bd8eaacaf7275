//! Checks single fields of a request. Each error names its field.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use anagrammer_proto::api::{DEFAULT_CPUS, DEFAULT_MEBIBYTES, JobRequest, Text};
use anagrammer_proto::job::Json;
use anagrammer_proto::resources::Resources;
use anagrammer_spec::command::check_text;
use anagrammer_spec::location::{Location, inside, is_uri};
use anagrammer_spec::units::{parse_duration, parse_mebibytes};

use crate::core::{Items, Limits};
use crate::store::{Environment, Hooks};

const MAX_NAME_BYTES: usize = 200;
/// A spec goes through the Mesos master for every lease.
const MAX_SPEC_BYTES: usize = 1 << 20;
/// How long a job that has run all its items waits for a client that may have gone.
const ITEMS_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_DELAY: Duration = Duration::from_secs(30 * 24 * 3600);

/// From `array`, `items`, `batch`, `table` and `params`.
pub fn items(request: &JobRequest) -> Result<Items, String> {
    let items = Items::of(request)?;
    if items.count() == 0 && !request.open_ended {
        return Err("the list of items is empty".into());
    }
    Ok(items)
}

/// From `cpus`, `mem`, `max_mem` and `gpus`.
pub fn resources(request: &JobRequest) -> Result<Resources, String> {
    let cpus = request.cpus.unwrap_or(DEFAULT_CPUS);
    let asked = request.mem.as_ref().map(mebibytes).transpose()?;
    let limit = max_mebibytes(&request.max_mem, asked)?;
    let mem = asked.unwrap_or(DEFAULT_MEBIBYTES.min(limit.unwrap_or(f64::INFINITY)));
    if !(0.01..=1e6).contains(&cpus) {
        return Err(format!("cpus: {cpus} is not from 0.01 to a million"));
    }
    Ok(Resources::new(cpus, mem, request.gpus.into()))
}

/// From `mem`.
pub fn mebibytes(size: &Text) -> Result<f64, String> {
    memory("mem", size)
}

/// From `max_mem`, for a job that has `asked` for this much.
pub fn max_mebibytes(size: &Option<Text>, asked: Option<f64>) -> Result<Option<f64>, String> {
    let limit = size.as_ref().map(|size| memory("max_mem", size)).transpose()?;
    check_max_mem(limit, asked).map(|()| limit)
}

/// A job that has `asked` for more than its hard limit could never use it.
pub fn check_max_mem(limit: Option<f64>, asked: Option<f64>) -> Result<(), String> {
    match limit.zip(asked) {
        Some((limit, asked)) if limit < asked => Err(format!("max_mem: {limit} MiB is less than mem, {asked} MiB")),
        _ => Ok(()),
    }
}

fn memory(field: &str, Text(size): &Text) -> Result<f64, String> {
    let mem = parse_mebibytes(size).map_err(|problem| format!("{field}: {problem}"))?;
    if !(1.0..=1e12).contains(&mem) {
        return Err(format!("{field}: {mem} MiB is not from 1 to a million million"));
    }
    Ok(mem)
}

/// From `timeout`.
pub fn timeout(text: &Option<Text>) -> Result<Option<Duration>, String> {
    match duration("timeout", text)? {
        Some(Duration::ZERO) => Err("timeout: it must be above zero".into()),
        timeout => Ok(timeout),
    }
}

/// From `max_running`, `delay` and `halt`. A command's own server ends with its client, so it needs no timeout for items.
pub fn limits(request: &JobRequest, is_persistent: bool) -> Result<Limits, String> {
    let halt = request.halt.as_ref().map(|Text(halt)| halt.parse()).transpose();
    let max_running = request.max_running.filter(|most| *most > 0);
    let limits = Limits {
        max_running,
        delay: duration("delay", &request.delay)?.filter(|delay| !delay.is_zero()),
        halt: halt.map_err(|problem| format!("halt: {problem}"))?,
        items_timeout: (request.awaits_items_from_client() && is_persistent).then_some(ITEMS_TIMEOUT),
        shared_with: request.calls.as_ref().and_then(|calls| calls.first_job).filter(|_| max_running.is_some()),
    };
    if limits.delay > Some(MAX_DELAY) {
        return Err("delay: the limit is 30 days".into());
    }
    if request.race && limits.halt.is_some() {
        return Err("halt: a race stops at its first success, so it takes no halt".into());
    }
    if request.kind.is_some() && (request.open_ended || !limits.is_empty()) {
        return Err("max_running, delay, halt and open_ended are for commands and scripts, not for a kind".into());
    }
    Ok(limits)
}

/// From `on_end` and `webhook`.
pub fn hooks(request: &JobRequest) -> Result<Option<Hooks>, String> {
    let is_web_url = |url: hyper::Uri| matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some();
    if let Some(url) = request.webhook.as_ref().filter(|url| !url.parse().is_ok_and(is_web_url)) {
        return Err(format!("webhook: \"{url}\" is not an http or https URL"));
    }
    let has_hooks = request.on_end.is_some() || request.webhook.is_some();
    Ok(has_hooks.then(|| Hooks { command: request.on_end.clone(), webhook: request.webhook.clone() }))
}

pub fn duration(field: &str, text: &Option<Text>) -> Result<Option<Duration>, String> {
    text.as_ref().map(|Text(text)| parse_duration(text).map_err(|problem| format!("{field}: {problem}"))).transpose()
}

/// A name or a key.
pub fn label(field: &str, text: &str) -> Result<String, String> {
    let is_fine = (1..=MAX_NAME_BYTES).contains(&text.len()) && !text.contains(char::is_control);
    if is_fine { Ok(text.into()) } else { Err(format!("{field}: it must be one line of 1 to {MAX_NAME_BYTES} bytes")) }
}

pub fn texts(map: &BTreeMap<String, Text>) -> BTreeMap<String, String> {
    map.iter().map(|(key, Text(value))| (key.clone(), value.clone())).collect()
}

/// A shell would take a byte-order mark or a carriage return for part of a command.
pub fn plain_script(script: &str) -> Result<String, String> {
    let script = script.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    if script.trim().is_empty() { Err("the script is empty".into()) } else { Ok(script) }
}

/// A submitter's variables, sorted and on one line.
pub fn environment(json: &Json) -> Result<Environment, String> {
    let variables = json.parse().map_err(|error| format!("environment: {error}"))?;
    check_variables(&variables)?;
    let json = Json::of(&variables);
    check_size(&json)?;
    Ok(Environment::new(json))
}

pub fn check_variables(variables: &BTreeMap<String, String>) -> Result<(), String> {
    for (name, value) in variables {
        if name.is_empty() || name.contains(['=', '\0']) {
            return Err(format!("env: \"{name}\" is not a variable's name"));
        }
        check_text(&format!("the variable {name}"), value)?;
    }
    Ok(())
}

pub fn check_size(spec: &Json) -> Result<(), String> {
    let limit = MAX_SPEC_BYTES >> 20;
    if spec.text().len() > MAX_SPEC_BYTES {
        return Err(format!(
            "command, script, env and input together are over {limit} MiB; ship large data with include"
        ));
    }
    Ok(())
}

/// Each must be a URI, or a path inside the job's folder.
pub fn locations(field: &str, texts: &[String]) -> Result<Vec<String>, String> {
    texts.iter().map(|text| location(text).map_err(|problem| format!("{field}: {problem}"))).collect()
}

fn location(text: &str) -> Result<String, String> {
    if !is_uri(text) {
        return inside(text);
    }
    match text.parse::<Location>()? {
        Location::Jar(archive, _) if matches!(*archive, Location::Jar(..)) => Err("archives do not nest".into()),
        location if location.path().is_some_and(Path::is_relative) => {
            Err(format!("{text} needs an absolute file: URI"))
        }
        _ => Ok(text.into()),
    }
}
