//! Reads jobs from JSON, with errors that name the job and the field.
//!
//! Good input is parsed once, straight into its type. Only if that fails is it taken apart, to find a job in another
//! program's format or to say what is wrong.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;

use anagrammer_proto::api::{JobRequest, Submission, Submitter};
use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

/// From 0 to 1. `inputs` is about this much like `in`.
const LEAST_LIKENESS: f64 = 0.8;

/// A [`Submission`] as it is sent, with its list of jobs read as `Jobs`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Envelope<Jobs> {
    submitter: Option<Submitter>,
    jobs: Option<Jobs>,
    blob: Option<String>,
}

/// Reads a [`Submission`], or jobs by themselves.
pub fn parse_submission(json: &[u8]) -> Result<Submission, String> {
    if let Ok(Object(Envelope { submitter, jobs: Some(jobs), blob })) = serde_json::from_slice(json) {
        return Ok(Submission { submitter, jobs: unwrap_all(jobs), blob });
    }
    let has_submitter = || {
        serde_json::from_slice::<BTreeMap<String, &RawValue>>(json).is_ok_and(|fields| fields.contains_key("submitter"))
    };
    match parse_jobs(json) {
        Err(_) if has_submitter() => {
            let envelope: Envelope<Box<RawValue>> = parse_naming_fields(&String::from_utf8_lossy(json))?;
            let jobs = envelope.jobs.map(|jobs| parse_jobs(jobs.get().as_bytes())).transpose()?;
            Ok(Submission { submitter: envelope.submitter, jobs: jobs.unwrap_or_default(), blob: envelope.blob })
        }
        jobs => Ok(Submission { jobs: jobs?, ..Submission::default() }),
    }
}

/// Reads one job or a list of them. One with a `type` is kept whole, as `foreign`. An error names the job and the field.
pub fn parse_jobs(json: &[u8]) -> Result<Vec<JobRequest>, String> {
    let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json).trim_ascii();
    let not_json = |error| format!("this is not JSON: {error}");
    if !json.starts_with(b"[") {
        return match serde_json::from_slice(json) {
            Ok(Object(job)) => Ok(vec![job]),
            Err(_) => Ok(vec![parse_job(serde_json::from_slice(json).map_err(not_json)?)?]),
        };
    }
    if let Ok(jobs) = serde_json::from_slice(json) {
        return Ok(unwrap_all(jobs));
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
        let problem = message.rsplit_once(" at line ").map_or(message.as_str(), |(problem, _)| problem);
        with_suggestion(problem).unwrap_or_else(|| problem.into())
    })
}

/// For an unknown field: puts those that may have been meant in place of the list of all.
fn with_suggestion(problem: &str) -> Option<String> {
    let (start, expected) = problem.rsplit_once("`, expected one of `")?;
    let (_, unknown) = start.split_once("unknown field `")?;
    let mut fields = Vec::from_iter(expected.trim_end_matches('`').split("`, `"));
    let likeness = |field: &str| strsim::jaro_winkler(&unknown.to_lowercase(), field);
    fields.retain(|field| likeness(field) >= LEAST_LIKENESS);
    fields.sort_by(|one, other| likeness(other).total_cmp(&likeness(one)));
    fields.truncate(2);
    (!fields.is_empty()).then(|| format!("{start}`; did you mean `{}`?", fields.join("` or `")))
}

/// A struct that must be written as an object. Serde would also take a list of its fields' values.
struct Object<T>(T);

fn unwrap_all(jobs: Vec<Object<JobRequest>>) -> Vec<JobRequest> {
    jobs.into_iter().map(|Object(job)| job).collect()
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Object<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Object<T>, D::Error> {
        deserializer.deserialize_map(ObjectVisitor(PhantomData)).map(Object)
    }
}

struct ObjectVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> Visitor<'de> for ObjectVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<T, A::Error> {
        T::deserialize(MapAccessDeserializer::new(fields))
    }
}
