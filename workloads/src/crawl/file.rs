//! The file that a crawl leaves. It is replaced whole or not at all.

use std::fs::{self, File, Permissions};
use std::io::{BufWriter, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, bail, ensure};
use tempfile::NamedTempFile;

use super::WordGraph;

/// Past this Graphviz takes minutes, for a picture that nobody could read.
const MAX_PICTURE_WORDS: usize = 2000;
const NO_GRAPHVIZ: &str = "cannot run Graphviz's `dot`; install the package graphviz, or write a .dot file";

#[derive(PartialEq)]
enum Format {
    Dot,
    Json,
    /// One of Graphviz's output formats.
    Picture(String),
}

/// A file to write a graph to, in the format that its ending names.
pub struct GraphFile {
    path: PathBuf,
    format: Format,
}

impl GraphFile {
    /// Checks beforehand all that it can, so that a long crawl is not wasted.
    pub fn new(given: &Path) -> anyhow::Result<GraphFile> {
        let format = match given.extension().map(|ending| ending.to_string_lossy().to_lowercase()).as_deref() {
            Some("json") => Format::Json,
            Some(ending @ ("svg" | "png" | "pdf")) => Format::Picture(ending.into()),
            _ => Format::Dot,
        };
        if matches!(format, Format::Picture(_)) {
            Command::new("dot").arg("-V").output().context(NO_GRAPHVIZ)?;
        }
        // A link is written through. Renaming over a device such as /dev/null would destroy it.
        let file = GraphFile { path: fs::canonicalize(given).unwrap_or_else(|_| given.into()), format };
        ensure!(!given.exists() || given.is_file(), "cannot write {}: it is not a regular file", given.display());
        file.draft().map(|_| file)
    }

    /// Whether it is Graphviz's source, and so no picture yet.
    pub fn is_dot(&self) -> bool {
        self.format == Format::Dot
    }

    /// Replaces the file with this graph.
    pub fn write(&self, graph: &WordGraph) -> anyhow::Result<()> {
        self.replace(|out| self.encode(graph, out))
    }

    /// Replaces the file with any graph that is given in Graphviz's language.
    pub fn write_source(&self, source: &str) -> anyhow::Result<()> {
        self.replace(|out| match &self.format {
            Format::Picture(format) => Ok(out.write_all(&run_graphviz(format, |to| to.write_all(source.as_bytes()))?)?),
            Format::Dot | Format::Json => Ok(out.write_all(source.as_bytes())?),
        })
    }

    /// Writes the graph in place, for a file that is new and that its executor copies anyway.
    pub(super) fn create(&self, graph: &WordGraph) -> anyhow::Result<()> {
        let mut out = BufWriter::with_capacity(1 << 16, File::create(&self.path)?);
        self.encode(graph, &mut out)?;
        Ok(out.flush()?)
    }

    fn encode(&self, graph: &WordGraph, out: &mut impl Write) -> anyhow::Result<()> {
        match &self.format {
            Format::Dot => Ok(graph.write_dot(out)?),
            Format::Json => Ok(graph.write_json(out)?),
            Format::Picture(format) => Ok(out.write_all(&draw(graph, format)?)?),
        }
    }

    /// Replaces the file with one that a server has written.
    pub fn copy_from(&self, source: &Path) -> anyhow::Result<()> {
        self.replace(|out| Ok(std::io::copy(&mut File::open(source)?, out).map(drop)?))
    }

    fn replace(&self, fill: impl FnOnce(&mut BufWriter<&File>) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let draft = self.draft()?;
        let mut out = BufWriter::with_capacity(1 << 16, draft.as_file());
        fill(&mut out)?;
        out.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        if let Ok(old) = self.path.metadata() {
            draft.as_file().set_permissions(old.permissions())?;
        }
        draft.persist(&self.path)?;
        Ok(())
    }

    fn draft(&self) -> anyhow::Result<NamedTempFile> {
        let folder = self.path.parent().unwrap_or(Path::new("."));
        let draft = tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder);
        draft
            .map_err(|error| std::io::Error::from(error.kind()))
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

fn draw(graph: &WordGraph, format: &str) -> anyhow::Result<Vec<u8>> {
    let words = graph.word_count();
    ensure!(words <= MAX_PICTURE_WORDS, "a picture holds {MAX_PICTURE_WORDS} words at most, not {words}; give a LIMIT");
    run_graphviz(format, |source| graph.write_dot(source))
}

fn run_graphviz(
    format: &str,
    write_source: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> anyhow::Result<Vec<u8>> {
    let mut source = BufWriter::new(tempfile::tempfile()?);
    write_source(&mut source)?;
    let mut source = source.into_inner()?;
    source.rewind()?;
    let drawn = Command::new("dot").arg(format!("-T{format}")).stdin(source).output().context(NO_GRAPHVIZ)?;
    if !drawn.status.success() {
        bail!("Graphviz failed ({}): {}", drawn.status, String::from_utf8_lossy(&drawn.stderr).trim());
    }
    Ok(drawn.stdout)
}
