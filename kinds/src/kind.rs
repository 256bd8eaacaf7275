//! What a kind must say about itself, and what is derived from that.

use std::path::{Path, PathBuf};

use anagrammer_proto::api::{DEFAULT_CPUS, DEFAULT_MEBIBYTES, JobRequest};
use anagrammer_proto::job::Json;
use anagrammer_spec::kind::KindInfo;
use anagrammer_spec::location::Location;
use anagrammer_spec::parse::parse_naming_fields;
use anagrammer_spec::service::ServiceInfo;
use anyhow::{Context, ensure};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::Job;

/// A kind is its spec. The doc comments on the type and its fields become the API's schema, the web form and
/// the list of fields in the docs.
pub trait Kind: Serialize + DeserializeOwned + JsonSchema {
    /// What jobs call it, in their field `kind`.
    const NAME: &str;
    /// The cpus that a job asks for by default.
    const CPUS: f64 = DEFAULT_CPUS;
    /// The memory that a job asks for by default.
    const MEBIBYTES: f64 = DEFAULT_MEBIBYTES;
    /// See [`KindInfo::replaces`].
    const REPLACES: &[&str] = &[];
    /// See [`KindInfo::previews`].
    const PREVIEWS: Option<&str> = None;
    /// See [`KindInfo::service`].
    const SERVICE: Option<&ServiceInfo> = None;
    /// See [`KindInfo::is_workload`].
    const IS_WORKLOAD: bool = false;

    /// Refuses a spec at submission, or tidies it. Relative paths start from `here`; those in [`Self::inputs`] are seen to.
    fn check(&mut self, _here: &Path) -> anyhow::Result<()> {
        Ok(())
    }

    /// The job's name, unless it is given one.
    fn title(&mut self) -> String {
        format!("{} {}", Self::NAME, self.inputs().first().map(|input| input.name()).unwrap_or_default()).trim().into()
    }

    /// What it reads. Those on the submitter's machine travel with the job.
    fn inputs(&mut self) -> Vec<&mut Location>;

    /// Further files on the submitter's machine that must travel.
    fn companions(&self) -> anyhow::Result<Vec<PathBuf>> {
        Ok(Vec::new())
    }

    /// Runs in a process of its own. It fills [`Job::output`], and what it returns is the job's value.
    fn run(&self, job: &Job) -> anyhow::Result<Value>;

    /// Runs on the same host after every attempt, also one that was killed or whose executor died.
    fn clean_up(&self, _job: &Job) -> anyhow::Result<()> {
        Ok(())
    }

    /// A job of this kind with this spec, and no other options.
    fn request(&self) -> JobRequest {
        JobRequest { kind: Some(Self::NAME.into()), spec: Some(Json::of(self)), ..JobRequest::default() }
    }
}

/// A [`Kind`] without its type, so that all can stand in one list.
pub struct Registered {
    /// For those who pass its jobs on.
    pub info: KindInfo,
    /// Parses a spec and calls [`Kind::run`].
    pub run: fn(&str, &Job) -> anyhow::Result<Value>,
    /// Parses a spec and calls [`Kind::clean_up`].
    pub clean_up: fn(&str, &Job) -> anyhow::Result<()>,
}

/// The entry for a list of kinds.
pub const fn register<K: Kind>() -> Registered {
    Registered {
        info: KindInfo {
            name: K::NAME,
            cpus: K::CPUS,
            mebibytes: K::MEBIBYTES,
            replaces: K::REPLACES,
            previews: K::PREVIEWS,
            service: K::SERVICE,
            is_workload: K::IS_WORKLOAD,
            schema: || {
                schemars::generate::SchemaSettings::default()
                    .with(|s| s.inline_subschemas = true)
                    .into_generator()
                    .into_root_schema_for::<K>()
            },
            check: |spec, here| check::<K>(spec, here).map_err(|error| format!("{error:#}")),
            inputs: |spec| parse::<K>(spec.text()).map(|mut spec| named_inputs(&mut spec)).unwrap_or_default(),
            files: |spec| files::<K>(spec).map_err(|error| format!("{error:#}")),
        },
        run: |spec, job| parse::<K>(spec)?.run(job),
        clean_up: |spec, job| parse::<K>(spec)?.clean_up(job),
    }
}

fn parse<K: Kind>(spec: &str) -> anyhow::Result<K> {
    parse_naming_fields(spec).map_err(anyhow::Error::msg)
}

fn check<K: Kind>(spec: &Json, here: &Path) -> anyhow::Result<(Json, String)> {
    let mut spec = parse::<K>(spec.text())?;
    spec.check(here)?;
    spec.inputs().into_iter().for_each(|input| input.anchor(here));
    Ok((Json::of(&spec), spec.title()))
}

fn named_inputs(spec: &mut impl Kind) -> Vec<Location> {
    spec.inputs().into_iter().map(|input| input.clone()).collect()
}

fn files<K: Kind>(spec: &Json) -> anyhow::Result<Vec<PathBuf>> {
    let mut spec = parse::<K>(spec.text())?;
    let named = Vec::from_iter(named_inputs(&mut spec).iter().filter_map(Location::path).map(PathBuf::from));
    for path in &named {
        ensure!(
            path.try_exists().with_context(|| format!("cannot read {}", path.display()))?,
            "there is no file {}",
            path.display()
        );
    }
    Ok([named, spec.companions()?].concat())
}
