//! `include`: puts other files' keys, or their entries, in the place of the key that names them.

use std::cell::Cell;
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use anyhow::{Context, ensure};
use serde_json::{Map, Value};

use super::keys::{into_list, into_map, take};
use super::yaml::read;

const MAX_DEPTH: usize = 16;
/// A few files that each include the next many times would otherwise never end.
const MAX_FILES: usize = 10_000;
/// The keys whose values are lists of entries.
const LISTS: [&str; 3] = ["pipelines", "annotators", "consumers"];

/// A file is looked for in `folder`, and then beside the file that names it. `value` came from a file in `beside`.
pub fn with_includes(value: Value, folder: &Path, beside: &Path) -> anyhow::Result<Value> {
    Source { folder, beside, depth: 0, files: &Cell::new(0) }.expand(value, false)
}

/// The file that is being expanded.
struct Source<'a> {
    folder: &'a Path,
    beside: &'a Path,
    depth: usize,
    /// How many files have been included in all.
    files: &'a Cell<usize>,
}

impl Source<'_> {
    /// Where `is_entry`, each included file is an entry or a list of them. Elsewhere, their keys are merged.
    fn expand(&self, value: Value, is_entry: bool) -> anyhow::Result<Value> {
        match value {
            Value::Array(entries) => self.expand_list(entries),
            Value::Object(map) => self.expand_map(map, is_entry),
            text => Ok(text),
        }
    }

    fn expand_list(&self, entries: Vec<Value>) -> anyhow::Result<Value> {
        let mut whole = Vec::new();
        for entry in entries {
            whole.extend(into_list(Some(self.expand(entry, true)?)));
        }
        Ok(whole.into())
    }

    fn expand_map(&self, mut map: Map<String, Value>, is_entry: bool) -> anyhow::Result<Value> {
        let names = into_list(take(&mut map, "include"));
        let is_replaced = map.is_empty() && !names.is_empty();
        let mut parts = Vec::new();
        for name in &names {
            let name = name.as_str().context("include needs a file's name, or a list of them")?;
            let part = self.include(name, is_replaced && is_entry).with_context(|| format!("include: {name}"))?;
            // A file may hold nothing but comments.
            parts.extend(Some(part).filter(|part| !part.is_null()));
        }
        if is_replaced && !is_entry && matches!(parts[..], [Value::String(_)]) {
            return Ok(parts.remove(0));
        }
        if is_replaced && (is_entry || !parts.iter().all(Value::is_object)) {
            return Ok(parts.into_iter().flat_map(|part| into_list(Some(part))).collect());
        }
        let mut whole = Map::new();
        for part in parts {
            overlay(&mut whole, into_map(part, "a file that is included beside other keys")?);
        }
        for (key, value) in &mut map {
            *value = self.expand(value.take(), LISTS.iter().any(|list| list.eq_ignore_ascii_case(key)))?;
        }
        overlay(&mut whole, map);
        Ok(whole.into())
    }

    fn include(&self, name: &str, is_entry: bool) -> anyhow::Result<Value> {
        ensure!(self.depth < MAX_DEPTH, "includes nest more than {MAX_DEPTH} deep; does a file include itself?");
        self.files.set(self.files.get() + 1);
        ensure!(self.files.get() <= MAX_FILES, "more than {MAX_FILES} files are included");
        let file = self.locate(&os_text::path(name));
        let beside = file.parent().unwrap_or(self.folder);
        Source { beside, depth: self.depth + 1, ..*self }.expand(read(&file)?, is_entry)
    }

    fn locate(&self, name: &Path) -> PathBuf {
        let usual = self.folder.join(name);
        let nearby = self.beside.join(name);
        if !usual.exists() && nearby.exists() { nearby } else { usual }
    }
}

/// A later key replaces an earlier one, in whatever letter case that is written.
fn overlay(whole: &mut Map<String, Value>, later: Map<String, Value>) {
    whole.retain(|key, _| !later.keys().any(|other| other.eq_ignore_ascii_case(key)));
    whole.extend(later);
}
