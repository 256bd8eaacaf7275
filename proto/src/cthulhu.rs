//! All that Anagrammer knows of cthulhu: its jobs, its command line and its properties, each translated into ours.

use std::collections::HashMap;

use serde_json::{Map, Value, json};

use crate::api::{JobRequest, JobView, State};

/// What cthulhu writes into a job as it runs. A job that was copied from its listing has these.
const BOOKKEEPING: [&str; 5] = ["status", "stdOut", "stdErr", "createdAt", "created_at"];
/// Each flag's two names, and the property that it overrides.
const FLAGS: [(&str, &str, &str); 7] = [
    ("-p", "--port", "port"),
    ("-a", "--address", "address"),
    ("-ha", "--hostAddress", "hostAddress"),
    ("-hp", "--hostPort", "hostPort"),
    ("-c", "--capacity", "capacity"),
    ("-sf", "--staticFiles", "staticfiles"),
    ("-r", "--restore", "restoreFile"),
];
const ROLES: [&str; 4] = ["-C", "--coordinator", "-W", "--worker"];

pub fn job_request(mut job: Map<String, Value>) -> Result<JobRequest, String> {
    job.retain(|field, value| !BOOKKEEPING.contains(&field.as_str()) && !value.is_null());
    // Its web form sends numbers as text.
    let mut take =
        |field| job.remove(field).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    match take("type") {
        Some(kind) if kind.eq_ignore_ascii_case("BashJob") => {}
        kind => return Err(format!("type: cthulhu's {} is not supported; BashJob is", kind.unwrap_or_default())),
    }
    let priority = take("priority")
        .map(|text| text.trim().parse().map_err(|_| format!("priority: \"{text}\" is not a whole number")));
    let script = Some(take("action").ok_or("a BashJob needs an action")?);
    let request = JobRequest { name: take("name"), script, priority: priority.transpose()?, ..JobRequest::default() };
    job.keys().next().map_or(Ok(request), |field| Err(format!("unknown field `{field}` in a BashJob")))
}

pub fn job_json(job: &JobView, stdout: &str, stderr: &str) -> Value {
    let status = match job.state {
        State::Queued => "WAITING",
        State::Running => "RUNNING",
        State::Succeeded => "SUCCEEDED",
        State::Failed => "FAILED",
        State::Cancelled | State::Skipped => "INTERRUPTED",
    };
    let at: Vec<u32> =
        job.submitted.split(|c: char| !c.is_ascii_digit()).filter_map(|part| part.parse().ok()).collect();
    let created = json!({
        "date": {"year": at[0], "month": at[1], "day": at[2]},
        "time": {"hour": at[3], "minute": at[4], "second": at[5], "nano": at[6] * 1_000_000},
    });
    json!({
        "type": "BashJob", "name": job.name, "action": job.definition.script, "priority": job.priority,
        "status": status, "stdOut": stdout, "stdErr": stderr, "createdAt": created,
    })
}

/// Whether the program's first argument is one of cthulhu's.
pub fn is_flag(argument: &str) -> bool {
    ROLES.contains(&argument) || FLAGS.iter().any(|(short, long, _)| [*short, *long].contains(&argument))
}

/// Our arguments for cthulhu's. Flags win over `properties`, and those that are not cthulhu's pass through.
pub fn command_line(
    arguments: &[String],
    mut properties: HashMap<String, String>,
    host_address: &str,
) -> Result<Vec<String>, String> {
    let (mut arguments, mut ours, mut is_worker) = (arguments.iter(), Vec::new(), false);
    while let Some(argument) = arguments.next() {
        match FLAGS.iter().find(|(short, long, _)| argument == short || argument == long) {
            Some((.., key)) => {
                _ = properties
                    .insert(key.to_string(), arguments.next().ok_or(format!("{argument} needs a value"))?.clone())
            }
            None if ROLES.contains(&argument.as_str()) => is_worker = ROLES[2..].contains(&argument.as_str()),
            None => ours.push(argument.clone()),
        }
    }
    let mut line = if is_worker {
        let host = value(&properties, "hostAddress").ok_or("a worker needs its coordinator's address: -ha ADDRESS")?;
        // A BashJob takes one cpu, so counting jobs is counting cpus.
        let url = format!("http://{host}:{}", value(&properties, "hostPort").unwrap_or("8082"));
        let mut line =
            vec!["worker".into(), url, format!("--capacity={}", value(&properties, "capacity").unwrap_or("1"))];
        line.extend(value(&properties, "workspace").map(|folder| format!("--work-dir={folder}")));
        line
    } else {
        // A coordinator runs no jobs unless it is given a capacity.
        [vec!["serve".into(), format!("--address={host_address}"), "--capacity=0".into()], serve_flags(&properties)?]
            .concat()
    };
    line.extend(ours);
    Ok(line)
}

/// `serve`'s flags for the properties that still mean something.
pub fn serve_flags(properties: &HashMap<String, String>) -> Result<Vec<String>, String> {
    let flags = [
        ("port", "port"),
        ("address", "address"),
        ("capacity", "capacity"),
        ("workspace", "work-dir"),
        ("staticfiles", "static-files"),
    ];
    let mut line: Vec<_> =
        flags.iter().filter_map(|(key, flag)| Some(format!("--{flag}={}", value(properties, key)?))).collect();
    if let Some(path) = value(properties, "restoreFile").map(std::path::Path::new) {
        let folder = if path.ends_with("state.db") { path.parent().unwrap_or(path) } else { path };
        if !folder.join("state.db").exists() {
            return Err(format!(
                "cannot restore {}: it is not an Anagrammer state folder, and cthulhu's status files cannot be imported. \
                 Leave -r out, as the state is always resumed, and submit unfinished jobs with `anagrammer submit --file`",
                path.display()
            ));
        }
        line.push(format!("--state={}", folder.join(".").display()));
    }
    Ok(line)
}

fn value<'a>(properties: &'a HashMap<String, String>, key: &str) -> Option<&'a str> {
    let found = properties
        .get(key)
        .or_else(|| properties.iter().find(|(other, _)| other.eq_ignore_ascii_case(key)).map(|(_, value)| value));
    found.map(|value| value.trim()).filter(|value| !value.is_empty())
}
