//! cthulhu's jobs for cineast. They run that program if it is configured, and otherwise our own analysis.

use std::path::{Path, PathBuf};

use anagrammer_proto::api::JobRequest;
use anagrammer_proto::job::Json;
use anagrammer_spec::location::{Location, inside};
use anagrammer_spec::parse::parse_naming_fields;
use serde::Deserialize;
use serde_json::{Map, Value, json};

const FEATURES: [&str; 6] = ["AverageColor", "AverageColorGrid8", "AverageColorARP44", "CLD", "EHD", "EdgeGrid16"];
const EXPORTERS: [&str; 3] = ["ShotThumbNails", "ShotThumbnailsExporter", "RepresentativeFrameExporter"];
/// Those that write files or nothing. The others write to a database.
const WRITERS: [&str; 3] = ["PROTO", "JSON", "NONE"];
/// What we honour, or what only tunes cineast. For each part of `config`, its fields; `*` is any.
const UNDERSTOOD: [(&str, &[&str]); 6] = [
    ("input", &["file", "name", "id", "folder", "subtitles"]),
    ("features", &["*"]),
    ("exporters", &["*"]),
    ("database", &["writer", "host", "port", "plaintext"]),
    ("extractor", &["outputLocation", "shotQueueSize", "threadPoolSize", "taskQueueSize"]),
    ("imagecache", &["*"]),
];

/// What a server needs in order to translate extraction jobs.
pub struct Settings {
    /// Where a job's files are found, and its results go. It is absolute.
    pub workspace: PathBuf,
    /// Without this, our own analysis runs.
    pub cineast: Option<Cineast>,
}

/// Where cineast is on every host, and how to run it.
pub struct Cineast {
    /// The program.
    pub jar: PathBuf,
    /// cineast's own settings, which a `CineastJob` needs.
    pub settings: Option<PathBuf>,
    /// Options for Java.
    pub java_flags: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Extraction {
    r#type: String,
    config: Map<String, Value>,
    work_dir: Option<String>,
    #[serde(alias = "immediate_cleanup")]
    immediate_cleanup: Option<bool>,
    #[serde(default, alias = "return_zipfile")]
    return_zipfile: bool,
}

#[derive(Deserialize)]
struct Input {
    file: String,
    subtitles: Option<Vec<String>>,
}

impl Settings {
    /// Translates the whole of a request's `foreign` job.
    pub fn translate(&self, request: &mut JobRequest) -> Result<(), String> {
        super::translate_job(request)?;
        let Some(json) = request.foreign.take() else { return Ok(()) };
        let job: Extraction = parse_naming_fields(json.text())?;
        let name = request.name.as_ref().ok_or("name: the job needs one")?;
        let own_folder = self.workspace.join(inside(name).map_err(|problem| format!("name: {problem}"))?);
        let is_cineast_job = job.r#type == "cineastjob";
        let mut spec = match &self.cineast {
            Some(Cineast { jar, java_flags, .. }) => {
                json!({"jar": jar, "java_flags": java_flags, "name": name, "config": job.config})
            }
            None if is_cineast_job => return Err("type: a CineastJob needs cineast; set cineast_dir".into()),
            None => match needs_cineast(&job.config) {
                None => json!({}),
                Some(field) => {
                    return Err(format!(
                        "config.{field} cannot be honoured without cineast; leave it out, or set cineast_dir"
                    ));
                }
            },
        };
        if is_cineast_job {
            let settings = self.cineast.as_ref().and_then(|cineast| cineast.settings.as_ref());
            let settings = settings.ok_or("type: a CineastJob needs cineast's settings; set cineast_config_dir")?;
            spec["settings"] = json!(settings);
        } else {
            let folder = job.work_dir.as_ref().map_or(own_folder, |dir| std::path::absolute(dir).unwrap_or_default());
            let input = job.config.get("input").ok_or("config.input: it is missing")?.to_string();
            let input: Input = parse_naming_fields(&input).map_err(|problem| format!("config.input: {problem}"))?;
            let subtitles = input.subtitles.iter().flatten().map(|file| self.find(file, &folder));
            spec["input"] = json!(self.find(&input.file, &folder)?);
            spec["subtitles"] = json!(subtitles.collect::<Result<Vec<_>, _>>()?);
            request.outputs.extend(self.outputs(&job, &input, &folder));
        }
        request.kind = Some(if self.cineast.is_some() { "cineast" } else { "video" }.into());
        request.spec = Some(Json::of(&spec));
        Ok(())
    }

    /// cthulhu takes a file from the job's folder if it is there already, and otherwise from the workspace.
    fn find(&self, file: &str, folder: &Path) -> Result<PathBuf, String> {
        let file = inside(file).map_err(|problem| format!("config.input: {problem}"))?;
        let in_folder = folder.join(&file);
        Ok(if in_folder.exists() { in_folder } else { self.workspace.join(file) })
    }

    /// Where the result of a `FeatureExtractionJob` goes.
    fn outputs(&self, job: &Extraction, input: &Input, folder: &Path) -> Vec<String> {
        let mut outputs = Vec::new();
        if job.return_zipfile {
            let stem = input.file.split('.').next().unwrap_or_default();
            outputs.push(Location::Path(self.workspace.join(format!("{stem}_result.zip"))).uri());
        }
        // cineast itself writes to this location.
        let chosen = job.config.get("extractor").and_then(|extractor| extractor["outputLocation"].as_str());
        if let Some(chosen) = chosen.filter(|_| self.cineast.is_none()) {
            outputs.push(chosen.into());
        } else if job.immediate_cleanup == Some(false) || !job.return_zipfile {
            // cthulhu would throw away a result that is neither returned nor kept. We keep it.
            outputs.push(Location::Path(folder.join("")).uri());
        }
        outputs
    }
}

/// Names the first setting that our own analysis cannot honour.
fn needs_cineast(config: &Map<String, Value>) -> Option<String> {
    for (part, value) in config.iter().filter(|(_, value)| is_set(value)) {
        let Some((_, known)) = UNDERSTOOD.iter().find(|(name, _)| name == part) else { return Some(part.clone()) };
        if let Some(field) = field_beyond(value, known).filter(|_| *known != ["*"]) {
            return Some(format!("{part}.{field}"));
        }
    }
    for (part, known) in [("features", &FEATURES[..]), ("exporters", &EXPORTERS)] {
        for module in config.get(part).and_then(Value::as_array).into_iter().flatten() {
            let name = module.as_str().or(module["name"].as_str()).or(module["class"].as_str()).unwrap_or_default();
            let without_package = name.rsplit('.').next().unwrap_or_default();
            if !known.contains(&without_package) {
                return Some(format!("{part}: {name}"));
            }
            if let Some(field) = field_beyond(module, &["name", "class"]) {
                return Some(format!("{part}: the {field} of {name}"));
            }
        }
    }
    let writer = config.get("database")?["writer"].as_str()?;
    let writes_files = WRITERS.iter().any(|known| known.eq_ignore_ascii_case(writer));
    (!writes_files).then(|| format!("database.writer: {writer}"))
}

/// The first field of an object that is set, and is not one of these.
fn field_beyond<'a>(object: &'a Value, known: &[&str]) -> Option<&'a String> {
    let (field, _) =
        object.as_object()?.iter().find(|(field, value)| is_set(value) && !known.contains(&field.as_str()))?;
    Some(field)
}

fn is_set(value: &Value) -> bool {
    !value.is_null() && *value != json!({}) && *value != json!([])
}
