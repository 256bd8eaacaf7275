//! What must be known of a job in order to pass its outputs on.

use anagrammer_proto::job::{JobId, Member};
use anagrammer_proto::time::Time;
use anagrammer_spec::location::is_uri;
use anagrammer_spec::pattern::has_wildcard;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::os_text;

use crate::store::{Error, Reader};

/// A job whose outputs a later one reads.
pub struct Maker {
    pub job: JobId,
    pub ended: Option<Time>,
    /// Where it runs, unless that is a fresh folder.
    pub folder: Option<String>,
    /// Whether its outputs stay there, and are not sent.
    pub leaves_outputs: bool,
    /// Whether its `out` has a path.
    pub declares_outputs: bool,
    /// Whether its `out` has a URI for a file of the server's machine.
    pub delivers: bool,
    /// Whether its members write side by side under one `out`. Each then also reports what others are still writing.
    pub shares_outputs: bool,
    has_wildcard: bool,
}

impl Maker {
    pub fn read(reader: &Reader, job: JobId) -> Result<Maker, Error> {
        let spec = reader.spec(job)?;
        let paths = Vec::from_iter(spec.outputs.iter().filter(|output| !is_uri(output)));
        let placeholders = Placeholders::of(&spec);
        let has_common_output = paths.iter().any(|path| !placeholders.are_in(path));
        Ok(Maker {
            job,
            ended: reader.ended(job)?,
            folder: spec.cwd.clone(),
            leaves_outputs: spec.leaves_outputs,
            declares_outputs: !paths.is_empty(),
            delivers: spec.outputs.iter().any(|output| is_uri(output) && output.contains("file:")),
            shares_outputs: spec.cwd.is_some() && spec.has_items && has_common_output,
            has_wildcard: paths.iter().any(|path| has_wildcard(path)),
        })
    }

    /// Whether the server's machine has the folder in which it runs.
    pub fn is_visible(&self) -> bool {
        self.folder.as_deref().is_some_and(|folder| os_text::path(folder).is_dir())
    }

    /// Whether it is an error if a member of each has left the same path. Outputs that are named outright have been
    /// checked before anything ran.
    pub fn clashes_with(&self, other: &Maker) -> bool {
        let is_unforeseen = self.job == other.job || self.has_wildcard || other.has_wildcard;
        is_unforeseen && !self.shares_outputs && !other.shares_outputs
    }
}

/// Says which two members have made the same file.
pub fn made_twice(reader: &Reader, path: &str, makers: [Member; 2]) -> Result<String, Error> {
    let [first, second] = makers.map(|Member { job, index }| {
        let name = reader.job_spec(job)?.name;
        let item = reader.items_from(job, index, 1)?.pop();
        Ok::<_, Error>(item.map_or(format!("\"{name}\""), |item| format!("\"{name}\" [{}]", item.replace('\0', " "))))
    });
    Ok(format!("{path} is made by both {} and {}", first?, second?))
}
