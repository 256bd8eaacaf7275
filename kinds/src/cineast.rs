//! Runs vitrivr's cineast as cthulhu does.

use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use anagrammer_spec::location::{Location, inside};
use anagrammer_unix::stdio;
use anyhow::ensure;
use serde_json::{Map, Value};

use crate::job::program;
use crate::{Job, Kind, Unavailable};

/// Runs cineast's jar on a job's configuration. cthulhu's jobs become this where a jar is configured.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cineast {
    /// The jar's path on the host.
    jar: PathBuf,
    /// The configuration is written to `NAME_config.json`.
    name: String,
    /// What cineast gets as `--job`.
    config: Map<String, Value>,
    /// The video that `config.input.file` names.
    input: Option<Location>,
    /// The files that `config.input.subtitles` names, in that order.
    #[serde(default)]
    subtitles: Vec<Location>,
    /// The path on the host of what cineast gets as `--config`. With it, any output on stderr fails the job.
    settings: Option<PathBuf>,
    /// Options for Java, with spaces between.
    #[serde(default)]
    java_flags: String,
}

impl Kind for Cineast {
    const NAME: &str = "cineast";
    const MEBIBYTES: f64 = 1024.0;

    fn inputs(&mut self) -> Vec<&mut Location> {
        self.input.iter_mut().chain(&mut self.subtitles).collect()
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        ensure!(self.jar.is_file(), Unavailable(format!("there is no cineast jar {}", self.jar.display())));
        let mut config = Value::from(self.config.clone());
        let links = if self.input.is_some() { self.link_inputs(job, &mut config)? } else { Vec::new() };
        let file = job.output.join(format!("{}_config.json", self.name.replace('/', "_")));
        fs::write(&file, config.to_string())?;
        let mut java = program("java", "default-jre-headless")?;
        java.args(self.java_flags.split_whitespace()).arg("-jar").arg(&self.jar).arg("--job").arg(file);
        java.args(self.settings.iter().flat_map(|settings| ["--config".as_ref(), settings.as_os_str()]));
        let mut child = java.stderr(Stdio::piped()).spawn()?;
        let complaints =
            child.stderr.take().map_or(Ok(0), |mut stderr| std::io::copy(&mut stderr, &mut stdio::stderr()))?;
        let status = child.wait()?;
        ensure!(status.success(), "cineast failed ({status})");
        ensure!(complaints == 0 || self.settings.is_none(), "cineast wrote to stderr, which counts as failing");
        links.iter().try_for_each(fs::remove_file)?;
        Ok(Value::Null)
    }
}

impl Cineast {
    /// Links the video and its subtitles into the output folder, under the names that `config` has for them, and
    /// points `config` there. Returns the links.
    fn link_inputs(&self, job: &Job, config: &mut Value) -> anyhow::Result<Vec<PathBuf>> {
        ensure!(
            config["input"].is_object() && (config["extractor"].is_object() || config["extractor"].is_null()),
            "config.input and config.extractor must be objects"
        );
        let subtitles = config["input"]["subtitles"].as_array().into_iter().flatten();
        let names = [&config["input"]["file"]].into_iter().chain(subtitles).filter_map(Value::as_str);
        let mut links = Vec::new();
        for (name, location) in names.zip(self.input.iter().chain(&self.subtitles)) {
            let link = job.output.join(inside(name).map_err(anyhow::Error::msg)?);
            fs::create_dir_all(link.parent().unwrap_or(&job.output))?;
            std::os::unix::fs::symlink(job.fetch(location)?, &link)?;
            links.push(link);
        }
        let folder = Value::from(job.output.to_string_lossy());
        config["input"]["folder"] = folder.clone();
        if config["extractor"]["outputLocation"].is_null() {
            config["extractor"]["outputLocation"] = folder;
        }
        Ok(links)
    }
}
