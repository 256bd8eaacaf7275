//! Reads jobs from JSON, with errors that name the job and the field.

use std::collections::BTreeMap;

use anagrammer_proto::api::{JobRequest, Submission};
use serde_json::value::RawValue;

/// Reads a [`Submission`], or jobs by themselves.
pub fn parse_submission(json: &[u8]) -> Result<Submission, String> {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).unwrap_or_default();
    let Some(submitter) = fields.get("submitter") else {
        return Ok(Submission { jobs: parse_jobs(json)?, ..Submission::default() });
    };
    let text = |name| fields.get(name).map(|field| field.get());
    Ok(Submission {
        submitter: serde_json::from_str(submitter.get()).map_err(|error| format!("submitter: {error}"))?,
        jobs: parse_jobs(text("jobs").unwrap_or("[]").as_bytes())?,
        blob: serde_json::from_str(text("blob").unwrap_or("null")).map_err(|error| format!("blob: {error}"))?,
    })
}

/// Reads one job or a list of them. One with a `type` is kept whole, as `foreign`. An error names the job and the field.
pub fn parse_jobs(json: &[u8]) -> Result<Vec<JobRequest>, String> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
    let not_json = |error| format!("this is not JSON: {error}");
    if !json.starts_with(b"[") {
        return Ok(vec![parse_job(serde_json::from_slice(json).map_err(not_json)?)?]);
    }
    let jobs = (1..).zip(serde_json::from_slice::<Vec<&RawValue>>(json).map_err(not_json)?);
    jobs.map(|(number, job)| parse_job(job).map_err(|problem| format!("job {number}: {problem}"))).collect()
}

fn parse_job(json: &RawValue) -> Result<JobRequest, String> {
    let fields: BTreeMap<String, &RawValue> =
        serde_json::from_str(json.get()).map_err(|_| "a job must be an object with a command or a script")?;
    if fields.contains_key("type") {
        let foreign = serde_json::from_str(json.get()).map_err(|error| error.to_string())?;
        return Ok(JobRequest { foreign, ..JobRequest::default() });
    }
    parse_naming_fields(json.get())
}

/// An error names the field, and no position: that would be one in this part alone, and perhaps in JSON that was
/// made from YAML.
pub fn parse_naming_fields<T: serde::de::DeserializeOwned>(json: &str) -> Result<T, String> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(json)).map_err(|error| {
        let message = error.to_string();
        message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem).to_string()
    })
}
