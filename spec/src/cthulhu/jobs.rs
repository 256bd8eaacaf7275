//! cthulhu's job JSON, in both directions.

use serde_json::{Map, Value, json};

use anagrammer_proto::api::{JobRequest, JobView, State};
use anagrammer_proto::job::Json;

/// What cthulhu writes into a job as it runs. A job that was copied from its listing has these.
const BOOKKEEPING: [&str; 6] = ["status", "stdOut", "stdErr", "createdAt", "created_at", "note"];

/// A job for cineast is left for [`super::Settings::translate`], as only the server knows the workspace.
pub fn job_request(mut job: Map<String, Value>) -> Result<JobRequest, String> {
    job.retain(|field, value| !BOOKKEEPING.contains(&field.as_str()) && !value.is_null());
    // Its web form sends numbers as text.
    let mut take =
        |field| job.remove(field).map(|value| value.as_str().map_or_else(|| value.to_string(), String::from));
    let priority = take("priority")
        .map(|text| text.trim().parse().map_err(|_| format!("priority: \"{text}\" is not a whole number")));
    let request = JobRequest { name: take("name"), priority: priority.transpose()?, ..JobRequest::default() };
    let kind = take("type").unwrap_or_default();
    match kind.to_lowercase().as_str() {
        "bashjob" => {
            let request = JobRequest { script: Some(take("action").ok_or("a BashJob needs an action")?), ..request };
            job.keys().next().map_or(Ok(request), |field| Err(format!("unknown field `{field}` in a BashJob")))
        }
        known @ ("featureextractionjob" | "cineastjob") => {
            job.insert("type".into(), known.into());
            Ok(JobRequest { cthulhu: Some(Json::of(&job)), ..request })
        }
        _ => Err(format!("type: \"{kind}\" is none of BashJob, FeatureExtractionJob and CineastJob")),
    }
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
    let kind = match job.definition.kind.as_deref() {
        Some("cineast") if job.definition.spec.as_ref().is_some_and(|spec| spec["settings"].is_string()) => {
            "CineastJob"
        }
        Some("video" | "cineast") => "FeatureExtractionJob",
        _ => "BashJob",
    };
    json!({
        "type": kind, "name": job.name, "action": job.definition.script, "priority": job.priority,
        "status": status, "stdOut": stdout, "stdErr": stderr, "createdAt": created,
    })
}
