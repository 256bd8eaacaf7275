//! Publishes DITA with DITA-OT.

mod build;
mod filters;
mod lightweight;
mod log;
mod parameters;
mod sources;
mod theme;
mod toolkit;
mod xml;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anagrammer_proto::api::Text;
use anagrammer_spec::location::Location;
use anagrammer_transfer::tree;
use anyhow::{Context, ensure};
use serde_json::{Value, json};

use self::build::Build;
use self::sources::Sources;
pub use self::sources::is_within;
pub use self::toolkit::Toolkit;
use crate::{Job, Kind, job};

const MISSING_LISTED: usize = 20;

/// Publishes a DITA map or topic with DITA-OT.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Dita {
    /// The map or topic. All that it refers to travels with it.
    pub input: Location,
    /// What to make, such as `html5`. With several, each works on the output of the one before.
    pub transtypes: Vec<String>,
    /// The toolkit's parameters.
    #[serde(default)]
    pub params: BTreeMap<String, Text>,
    /// Parameters whose value is a file or a folder that must travel. `args.filter` and its like need not be named here.
    #[serde(default)]
    pub files: BTreeMap<String, Location>,
    /// The same, for parameters whose value is a list of files.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub file_lists: BTreeMap<String, Vec<Location>>,
    /// A toolkit's folder on the host. By default, the first there that has the transtype.
    pub toolkit: Option<PathBuf>,
    /// For a source that is not trusted: the only folders that it may refer to.
    pub confine_to: Option<Vec<PathBuf>>,
}

impl Kind for Dita {
    const NAME: &str = "dita";
    const MEBIBYTES: f64 = 768.0;

    fn check(&mut self, here: &Path) -> anyhow::Result<()> {
        ensure!(!self.transtypes.is_empty(), "transtypes: there must be one at least");
        parameters::check(self, here)?;
        for input in self.inputs() {
            if let Location::Path(path) = input {
                let path = here.join(path);
                ensure!(path.to_str().is_some(), "Java cannot open {}, as that name is not UTF-8", path.display());
            }
        }
        Ok(())
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        let listed = self.file_lists.values_mut().flatten();
        std::iter::once(&mut self.input).chain(self.files.values_mut()).chain(listed).collect()
    }

    fn companions(&self) -> anyhow::Result<Vec<PathBuf>> {
        let mut starts = Vec::new();
        if let Location::Path(path) = &self.input {
            starts.push(entry_point(path)?);
        }
        for (name, list) in self.named_files() {
            for file in list {
                let Location::Path(path) = file else { continue };
                starts.extend(tree::files_in(path)?.into_values());
                if name == "theme" {
                    starts.extend(theme::files(path)?);
                }
            }
        }
        Ok(Sources::gather(starts, self.confine_to.as_deref())?.files.into_iter().collect())
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let installed = Toolkit::installed(self.toolkit.as_deref())?;
        let steps = self.transtypes.iter().map(|transtype| Toolkit::choose(&installed, transtype));
        let steps = steps.collect::<Result<Vec<_>, _>>()?;
        let mut params = BTreeMap::from_iter(self.params.iter().map(|(name, value)| (name.clone(), value.0.clone())));
        let mut files = BTreeMap::new();
        for (name, list) in self.named_files() {
            files.insert(name, list.iter().map(|file| job.fetch(file)).collect::<anyhow::Result<Vec<_>>>()?);
        }
        if let Some(css) = files.remove("args.css").and_then(|mut list| list.pop()) {
            params.insert("args.cssroot".into(), css.parent().unwrap_or(&css).to_string_lossy().into());
            params.insert("args.css".into(), css.file_name().unwrap_or_default().to_string_lossy().into());
        }
        let mut missing = Vec::new();
        let roots = self.allowed_folders(job);
        let mut input = match &self.input {
            Location::Web(url) => sources::mirror(url, job, self.confine_to.is_some())?,
            Location::S3(map) if !map.is_folder() => sources::mirror_from_s3(map, job, self.confine_to.is_some())?,
            other => entry_point(&job.fetch(other)?)?,
        };
        for (number, (toolkit, transtype)) in (1..).zip(&steps) {
            let gather = |starts| Sources::gather(starts, roots.as_deref());
            let mut sources = gather(vec![input.clone()])?;
            for (name, list) in &files {
                // What a header or a stylesheet links to need not be a file.
                let named = gather(list.clone())?;
                sources.missing.extend(named.missing.into_iter().filter(|_| parameters::is_source(name)));
            }
            missing.extend(sources.missing.iter().map(|file| job.in_submitters_terms(&file.to_string_lossy())));
            let output = if number == steps.len() { job.output.clone() } else { job.scratch()? };
            Build {
                toolkit,
                transtype,
                input: &input,
                output: &output,
                params: &params,
                files: &files,
                sources: &sources,
            }
            .run(job)?;
            if number < steps.len() {
                let namesake = output.join(input.file_name().unwrap_or_default());
                let next = if namesake.exists() { Ok(namesake) } else { entry_point(&output) };
                input = next.with_context(|| format!("{transtype} made no DITA for the next step"))?;
            }
        }
        let files = tree::files_in(&job.output)?.len();
        ensure!(files > 0, "the toolkit made no files");
        for file in &missing {
            job::log(&format!("Warning: the source refers to {file}, which is not there."))?;
        }
        let toolkits = Vec::from_iter(steps.iter().map(|(toolkit, _)| &toolkit.home));
        Ok(json!({"missing": missing[..missing.len().min(MISSING_LISTED)], "files": files, "toolkits": toolkits}))
    }
}

impl Dita {
    /// Where the folders of `confine_to` are on this host, and the job's own.
    fn allowed_folders(&self, job: &Job) -> Option<Vec<PathBuf>> {
        let named = self.confine_to.as_ref()?.iter().map(|root| job.fetcher().here(root));
        Some(named.chain([job.work.clone()]).collect())
    }

    /// Each parameter that names files, with those.
    fn named_files(&self) -> impl Iterator<Item = (&str, &[Location])> {
        let single = self.files.iter().map(|(name, file)| (name.as_str(), std::slice::from_ref(file)));
        single.chain(self.file_lists.iter().map(|(name, list)| (name.as_str(), list.as_slice())))
    }
}

/// A folder stands for the one map at its top.
fn entry_point(path: &Path) -> anyhow::Result<PathBuf> {
    if !path.is_dir() {
        return Ok(path.into());
    }
    let mut maps = Vec::from_iter(path.read_dir()?.flatten().map(|entry| entry.path()));
    maps.retain(|file| sources::has_ending(file, &["ditamap"]));
    ensure!(maps.len() == 1, "the folder has {} maps at its top; name the one to publish", maps.len());
    Ok(maps.remove(0))
}
