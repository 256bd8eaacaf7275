//! A copy of a document pipeline. The crate `anagrammer-pipelines` has all of its work.

use std::path::{Path, PathBuf};

use anagrammer_pipelines::{Spec, copy, hub};
use anagrammer_spec::kind::CONTACT_FILE;
use anagrammer_spec::location::Location;
use anagrammer_spec::service::ServiceInfo;
use serde_json::Value;

use crate::{Job, Kind};

impl Kind for Spec {
    const NAME: &str = anagrammer_pipelines::KIND;
    const CPUS: f64 = 0.1;
    const SERVICE: Option<&ServiceInfo> = Some(&hub::SERVICE);

    fn check(&mut self, here: &Path) -> anyhow::Result<()> {
        self.resolve(here)
    }

    fn title(&mut self) -> String {
        self.name.clone()
    }

    fn inputs(&mut self) -> Vec<&mut Location> {
        Vec::new()
    }

    fn companions(&self) -> anyhow::Result<Vec<PathBuf>> {
        hub::prepare(self)
    }

    fn run(&self, job: &Job) -> anyhow::Result<Value> {
        let files = job.fetcher();
        copy::run(self, job.member, job.work.join(CONTACT_FILE), &|path| files.here(path))?;
        Ok(Value::Null)
    }
}
