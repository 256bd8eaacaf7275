//! cthulhu's jobs for cineast. They run that program if it is configured, and otherwise our own analysis.

use std::path::PathBuf;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::location::Location;
use crate::location::inside;
use crate::parse::parse_naming_fields;
use anagrammer_proto::api::JobRequest;
use anagrammer_proto::job::Json;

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

#[derive(Clone, Default)]
pub struct Settings {
    /// Where a job's files are found, and its results go. It is absolute.
    pub workspace: PathBuf,
    pub cineast: Option<Cineast>,
}

#[derive(Clone)]
pub struct Cineast {
    pub jar: PathBuf,
    pub settings: Option<PathBuf>,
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
    /// Does nothing to a job that is not cthulhu's.
    pub fn translate(&self, request: &mut JobRequest) -> Result<(), String> {
        let Some(json) = request.cthulhu.take() else { return Ok(()) };
        let job: Extraction = parse_naming_fields(json.text())?;
        let name = request.name.clone().ok_or("name: the job needs one")?;
        let own_folder = self.workspace.join(inside(&name).map_err(|problem| format!("name: {problem}"))?);
        let mut spec = match &self.cineast {
            Some(Cineast { jar, java_flags, .. }) => {
                json!({"jar": jar, "java_flags": java_flags, "name": name, "config": job.config})
            }
            None if job.r#type == "cineastjob" => {
                return Err("type: a CineastJob needs cineast; set cineast_dir".into());
            }
            None => refuse_what_needs_cineast(&job.config).map(|()| json!({}))?,
        };
        request.kind = Some(if self.cineast.is_some() { "cineast" } else { "video" }.into());
        if job.r#type == "cineastjob" {
            let settings = self.cineast.as_ref().and_then(|cineast| cineast.settings.as_ref());
            spec["settings"] =
                json!(settings.ok_or("type: a CineastJob needs cineast's settings; set cineast_config_dir")?);
            request.spec = Some(Json::of(&spec));
            return Ok(());
        }
        let input = job.config.get("input").ok_or("config.input: it is missing")?.to_string();
        let input: Input = parse_naming_fields(&input).map_err(|problem| format!("config.input: {problem}"))?;
        let folder = job.work_dir.map_or(own_folder, |folder| std::path::absolute(folder).unwrap_or_default());
        // cthulhu takes a file from the job's folder if it is there already.
        let find = |file: &String| {
            let file = inside(file).map_err(|problem| format!("config.input: {problem}"))?;
            Ok::<_, String>(Some(folder.join(&file)).filter(|path| path.exists()).unwrap_or(self.workspace.join(file)))
        };
        spec["input"] = json!(find(&input.file)?);
        spec["subtitles"] = json!(input.subtitles.iter().flatten().map(find).collect::<Result<Vec<_>, _>>()?);
        request.spec = Some(Json::of(&spec));
        if job.return_zipfile {
            let stem = input.file.split('.').next().unwrap_or_default();
            request.outputs.push(Location::Path(self.workspace.join(format!("{stem}_result.zip"))).uri());
        }
        let chosen = job.config.get("extractor").and_then(|extractor| extractor["outputLocation"].as_str());
        match chosen.filter(|_| self.cineast.is_none()) {
            Some(chosen) => request.outputs.push(chosen.into()),
            // cthulhu would throw away a result that is neither returned nor kept.
            None if job.immediate_cleanup == Some(false) || !job.return_zipfile => {
                request.outputs.push(Location::Path(folder.join("")).uri())
            }
            None => {}
        }
        Ok(())
    }
}

fn refuse_what_needs_cineast(config: &Map<String, Value>) -> Result<(), String> {
    let refuse = |field: String| {
        Err(format!("config.{field} cannot be honoured without cineast; leave it out, or set cineast_dir"))
    };
    let is_set = |value: &Value| !value.is_null() && *value != json!({}) && *value != json!([]);
    for (part, value) in config.iter().filter(|(_, value)| is_set(value)) {
        let Some((_, fields)) = UNDERSTOOD.iter().find(|(name, _)| name == part) else { return refuse(part.clone()) };
        let mut given = value.as_object().into_iter().flatten().filter(|(_, value)| is_set(value));
        if let Some((field, _)) = given.find(|(field, _)| !fields.contains(&field.as_str()) && *fields != ["*"]) {
            return refuse(format!("{part}.{field}"));
        }
    }
    for (part, known) in [("features", &FEATURES[..]), ("exporters", &EXPORTERS)] {
        for module in config.get(part).and_then(Value::as_array).into_iter().flatten() {
            let name = module.as_str().or(module["name"].as_str()).or(module["class"].as_str()).unwrap_or_default();
            let mut fields = module.as_object().into_iter().flatten().filter(|(_, value)| is_set(value));
            match fields.find(|(field, _)| !["name", "class"].contains(&field.as_str())) {
                _ if !known.iter().any(|known| name.rsplit('.').next() == Some(known)) => {
                    return refuse(format!("{part}: {name}"));
                }
                Some((field, _)) => return refuse(format!("{part}: the {field} of {name}")),
                None => {}
            }
        }
    }
    match config.get("database").and_then(|database| database["writer"].as_str()) {
        Some(writer) if !WRITERS.iter().any(|known| known.eq_ignore_ascii_case(writer)) => {
            refuse(format!("database.writer: {writer}"))
        }
        _ => Ok(()),
    }
}
