//! Follows a map's references, to find all the files that must travel with it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anagrammer_spec::location::{Location, S3Path, decoded, is_uri, normalized};
use anagrammer_transfer::is_not_found;
use anyhow::{Context, bail, ensure};
use url::Url;

use super::lightweight::Format;
use super::xml::{Outline, outline};
use crate::Job;

const MAX_FILES: usize = 200_000;
const TOPIC_ENDINGS: [&str; 6] = ["dita", "xml", "md", "markdown", "mdita", "hdita"];
const REFERRING: [&str; 5] = ["href", "conref", "conrefend", "data", "imageref"];

/// The files that a map refers to, directly or not.
pub struct Sources {
    pub files: BTreeSet<PathBuf>,
    /// Left for the toolkit to judge, as a filter may leave them out.
    pub missing: Vec<PathBuf>,
}

struct Reference {
    file: PathBuf,
    /// As the referring element states it.
    format: Option<Format>,
}

impl Sources {
    /// Follows the references from `starts`. With `roots`, one that leads anywhere else is an error.
    pub fn gather(starts: Vec<PathBuf>, roots: Option<&[PathBuf]>) -> anyhow::Result<Sources> {
        Sources::gather_with(starts, roots, &|_| Ok(()))
    }

    /// The same, and `provide` may make each file before it is read.
    fn gather_with(
        starts: Vec<PathBuf>,
        roots: Option<&[PathBuf]>,
        provide: &dyn Fn(&Path) -> anyhow::Result<()>,
    ) -> anyhow::Result<Sources> {
        let mut seen = BTreeSet::from_iter(starts.clone());
        let mut files = BTreeSet::new();
        let mut pending = Vec::from_iter(starts.into_iter().map(|file| Reference { file, format: None }));
        while let Some(Reference { file, format }) = pending.pop() {
            let is_allowed = roots.is_none_or(|roots| is_within(&file, roots));
            ensure!(is_allowed, "the source refers to {}, which is outside the allowed folders", file.display());
            provide(&file)?;
            if !file.is_file() {
                continue;
            }
            let found = read(&file, format).and_then(|outline| references(&outline, &file, roots.is_some()));
            let found = found.with_context(|| format!("cannot use {}", file.display()))?;
            pending.extend(found.into_iter().filter(|other| seen.insert(other.file.clone())));
            ensure!(seen.len() <= MAX_FILES, "the source refers to more than {MAX_FILES} files");
            files.insert(file);
        }
        Ok(Sources { missing: seen.into_iter().filter(|file| !file.exists()).collect(), files })
    }

    pub fn has_topics_outside(&self, folder: &Path) -> bool {
        let is_topic = |file: &&PathBuf| has_ending(file, &TOPIC_ENDINGS);
        self.files.iter().filter(is_topic).any(|file| !file.starts_with(folder))
    }
}

pub fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension().is_some_and(|ending| endings.iter().any(|known| ending.eq_ignore_ascii_case(known)))
}

/// Whether its name is that of a topic or a map, and not of an image or the like.
pub fn is_document(file: &Path) -> bool {
    file.extension().is_none() || has_ending(file, &TOPIC_ENDINGS) || has_ending(file, &["ditamap", "mditamap"])
}

/// Any file is read as XML too, since that is how the toolkit reads it when no format is stated.
fn read(file: &Path, format: Option<Format>) -> anyhow::Result<Outline> {
    let mut outline = outline(file)?;
    if let Some(format) = format.or_else(|| Format::named(file.extension()?.to_str()?)) {
        outline.elements.extend(format.references(file)?);
    }
    Ok(outline)
}

/// Whether an absolute path lies in one of the `roots`. Links are followed, in as much of the path as exists.
pub fn is_within(path: &Path, roots: &[PathBuf]) -> bool {
    let real = |path: &Path| {
        let path = normalized(path);
        let existing = path.ancestors().find(|part| part.symlink_metadata().is_ok())?;
        Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
    };
    path.is_absolute()
        && real(path).is_some_and(|path| roots.iter().filter_map(|root| real(root)).any(|root| path.starts_with(root)))
}

/// The files that this one refers to. If it `is_confined`, anything that could read beyond them is an error.
fn references(outline: &Outline, file: &Path, is_confined: bool) -> anyhow::Result<Vec<Reference>> {
    let folder = file.parent().unwrap_or(file);
    let resolve = |reference: &str| match reference.split('#').next().unwrap_or_default().trim() {
        "" => None,
        uri if is_uri(uri) => uri.parse::<Location>().ok()?.path().map(normalized),
        path => Some(normalized(&folder.join(decoded(path).replace('\\', "/")))),
    };
    // The quoted parts of a document type name its DTD and its entities, which may be files of the source.
    let declared = outline.doctype.split(['"', '\'']).skip(1).step_by(2).filter(|name| !name.starts_with(['-', '+']));
    let own = declared.clone().filter_map(resolve).filter(|path| path.is_file());
    let mut found = Vec::from_iter(own.map(|file| Reference { file, format: None }));
    if is_confined {
        ensure!(outline.fault.is_none(), "it is not well formed: {}", outline.fault.as_deref().unwrap_or_default());
        let is_stock = |name: &str| !is_uri(name) || name.split('/').nth(2) == Some("docs.oasis-open.org");
        let is_plain = found.is_empty() && !outline.doctype.contains('[') && declared.clone().all(is_stock);
        ensure!(is_plain, "a source that is not trusted cannot bring its own DTD or entities");
    }
    for element in &outline.elements {
        let is_link = matches!(element.get("scope"), Some("external" | "peer"))
            && !["coderef", "include"].contains(&element.name.as_str());
        if is_confined && let Some(copy) = element.get("copy-to") {
            let leads_out = decoded(copy).contains("..") || copy.starts_with('/') || is_uri(copy);
            ensure!(!leads_out, "a copy-to leads out of its folder");
        }
        for attribute in REFERRING {
            let Some(reference) = element.get(attribute) else { continue };
            let is_read = !is_link || attribute != "href";
            if is_confined && is_read && is_uri(reference) && resolve(reference).is_none() {
                bail!("it reads {reference}; mark a link with scope=\"external\"");
            }
            let file = resolve(reference).filter(|path| is_read || (is_confined && path.is_file()));
            found.extend(file.map(|file| Reference { file, format: element.get("format").and_then(Format::named) }));
        }
    }
    Ok(found)
}

/// Downloads a map and all on its server that it refers to. Gives the map's path.
pub fn mirror(url: &Url, job: &Job, is_confined: bool) -> anyhow::Result<PathBuf> {
    mirror_with(&decoded(url.path()), job, is_confined, &|name, is_map, file| {
        let mut address = url.clone();
        if !is_map {
            let path = name.iter().map(|part| part.to_string_lossy());
            address.path_segments_mut().ok().context("the URL has no path")?.clear().extend(path);
            address.set_query(None);
            address.set_fragment(None);
        }
        job.fetcher().download(&address, file).with_context(|| format!("cannot fetch {}", Location::Web(address)))
    })
}

/// The same from a bucket. The host's credentials may reach further than a map that `is_confined` should, so that one
/// keeps to its own folder.
pub fn mirror_from_s3(map: &S3Path, job: &Job, is_confined: bool) -> anyhow::Result<PathBuf> {
    let folder = Path::new(&map.key).parent().unwrap_or(Path::new(""));
    mirror_with(&map.key, job, is_confined, &|name, is_map, file| {
        let key = if is_map { map.key.clone() } else { name.to_string_lossy().into() };
        let object = S3Path { bucket: map.bucket.clone(), key };
        ensure!(
            !is_confined || is_map || name.starts_with(folder),
            "the source refers to {object}, outside the map's folder"
        );
        job.fetcher().download_from_s3(&object, file).with_context(|| format!("cannot fetch {object}"))
    })
}

/// `path` is the map's on its server. `fetch` gets a path there, whether that is the map's, and the file to write.
fn mirror_with(
    path: &str,
    job: &Job,
    is_confined: bool,
    fetch: &dyn Fn(&Path, bool, &Path) -> anyhow::Result<()>,
) -> anyhow::Result<PathBuf> {
    let root = job.scratch()?;
    let map = normalized(&root.join(path.trim_start_matches('/')));
    let download = |file: &Path| {
        // A map on the web has no business with this host's files.
        ensure!(file.starts_with(&root), "the source refers to {}, which is not on its server", file.display());
        std::fs::create_dir_all(file.parent().unwrap_or(&root))?;
        match fetch(file.strip_prefix(&root)?, file == map, file) {
            Err(error) if is_not_found(&error) && file != map => Ok(()),
            other => other,
        }
    };
    Sources::gather_with(vec![map.clone()], is_confined.then_some(std::slice::from_ref(&root)), &download)?;
    Ok(map)
}
