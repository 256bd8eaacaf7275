//! cthulhu's job JSON, in both directions.

use anagrammer_proto::api::{JobRequest, JobView, State};
use anagrammer_proto::job::Json;
use serde_json::{Map, Value, json};

/// What cthulhu writes into a job as it runs. A job that was copied from its listing has these.
const BOOKKEEPING: [&str; 6] = ["status", "stdOut", "stdErr", "createdAt", "created_at", "note"];

/// Translates as much of a request's `foreign` job as can be done on any machine.
///
/// A `BashJob` becomes a script. An extraction job gets its name and priority, and the rest stays `foreign` for
/// [`super::Settings::translate`], as only the server knows the workspace.
pub fn translate_job(request: &mut JobRequest) -> Result<(), String> {
    let Some(foreign) = request.foreign.take() else { return Ok(()) };
    let mut job: Map<String, Value> = foreign.parse().map_err(|error| error.to_string())?;
    job.retain(|field, value| !BOOKKEEPING.contains(&field.as_str()) && !value.is_null());
    if let Some(name) = take_text(&mut job, "name") {
        request.name = Some(name);
    }
    if let Some(text) = take_text(&mut job, "priority") {
        let priority = text.trim().parse().map_err(|_| format!("priority: \"{text}\" is not a whole number"))?;
        request.priority = Some(priority);
    }
    let job_type = take_text(&mut job, "type").unwrap_or_default();
    match job_type.to_lowercase().as_str() {
        "bashjob" => {
            request.script = Some(take_text(&mut job, "action").ok_or("a BashJob needs an action")?);
            if let Some(field) = job.keys().next() {
                return Err(format!("unknown field `{field}` in a BashJob"));
            }
        }
        known @ ("featureextractionjob" | "cineastjob") => {
            job.insert("type".into(), known.into());
            request.foreign = Some(Json::of(&job));
        }
        _ => return Err(format!("type: \"{job_type}\" is none of BashJob, FeatureExtractionJob and CineastJob")),
    }
    Ok(())
}

/// Removes a field and gives it as text. cthulhu's web form sends numbers as text, and other clients do not.
fn take_text(job: &mut Map<String, Value>, field: &str) -> Option<String> {
    match job.remove(field)? {
        Value::String(text) => Some(text),
        other => Some(other.to_string()),
    }
}

/// One of our jobs, as cthulhu would list it.
pub(super) fn job_json(job: &JobView, stdout: &str, stderr: &str) -> Value {
    let status = match job.state {
        State::Queued => "WAITING",
        State::Running => "RUNNING",
        State::Succeeded => "SUCCEEDED",
        State::Failed => "FAILED",
        State::Cancelled | State::Skipped => "INTERRUPTED",
    };
    let has_settings = job.definition.spec.as_ref().is_some_and(|spec| spec["settings"].is_string());
    let job_type = match job.definition.kind.as_deref() {
        Some("cineast") if has_settings => "CineastJob",
        Some("video" | "cineast") => "FeatureExtractionJob",
        _ => "BashJob",
    };
    json!({
        "type": job_type,
        "name": job.name,
        "action": job.definition.script,
        "priority": job.priority,
        "status": status,
        "stdOut": stdout,
        "stdErr": stderr,
        "createdAt": java_date_time(&job.submitted),
    })
}

/// An RFC 3339 time with milliseconds, as the fields of Java's `LocalDateTime`.
fn java_date_time(time: &str) -> Value {
    let parts = time.split(|letter: char| !letter.is_ascii_digit());
    let numbers: Vec<u32> = parts.filter_map(|part| part.parse().ok()).collect();
    let [year, month, day, hour, minute, second, millisecond] = numbers[..] else { return Value::Null };
    json!({
        "date": {"year": year, "month": month, "day": day},
        "time": {"hour": hour, "minute": minute, "second": second, "nano": millisecond * 1_000_000},
    })
}
