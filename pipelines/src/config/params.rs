//! A reader's, an annotator's or a consumer's class, and its parameters.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anagrammer_spec::location::normalized;
use anagrammer_unix::os_text;
use anyhow::{Context, anyhow};
use serde_json::{Map, Value};

pub struct Class<T> {
    /// Without Baleen's package.
    pub name: &'static str,
    pub keys: &'static [&'static str],
    /// Checks and prepares, but connects to nothing and starts nothing.
    pub build: fn(&Params) -> anyhow::Result<T>,
}

/// An entry's own parameters, over the pipeline's global ones. Keys are in lower case, with dots for nesting.
pub struct Params<'a> {
    pub(crate) values: BTreeMap<String, Value>,
    /// Where a path of the submitter's is on this host.
    pub(crate) locate: &'a dyn Fn(&Path) -> PathBuf,
    pub(crate) folder: &'a Path,
    /// The files that a copy needs with it.
    pub(crate) travelling: &'a RefCell<Vec<PathBuf>>,
}

impl Params<'_> {
    pub(crate) fn flatten(prefix: &str, map: Map<String, Value>) -> Vec<(String, Value)> {
        let entries = map.into_iter().flat_map(|(key, value)| match value {
            Value::Object(inner) => Params::flatten(&format!("{prefix}{key}."), inner),
            value => vec![(format!("{prefix}{key}"), value)],
        });
        entries.collect()
    }

    /// One value counts as a list of one.
    pub fn list(&self, key: &str) -> Vec<String> {
        let values = super::into_list(self.values.get(&key.to_lowercase()).cloned());
        values
            .iter()
            .filter(|value| !value.is_null())
            .map(|value| value.as_str().map_or_else(|| value.to_string(), String::from))
            .collect()
    }

    /// `None` if it is missing or empty.
    pub fn text(&self, key: &str) -> anyhow::Result<Option<String>> {
        let mut values = self.list(key);
        anyhow::ensure!(values.len() <= 1, "{key} takes one value, not a list");
        Ok(values.pop().filter(|value| !value.is_empty()))
    }

    pub fn text_or(&self, key: &str, default: &str) -> anyhow::Result<String> {
        Ok(self.text(key)?.unwrap_or_else(|| default.into()))
    }

    pub fn number<T: FromStr>(&self, key: &str) -> anyhow::Result<Option<T>> {
        self.text(key)?.map(|text| text.trim().parse().map_err(|_| anyhow!("{key} cannot be \"{text}\""))).transpose()
    }

    pub fn flag(&self, key: &str, default: bool) -> anyhow::Result<bool> {
        match self.text(key)?.map(|text| text.to_lowercase()).as_deref() {
            None => Ok(default),
            Some("true" | "yes" | "on") => Ok(true),
            Some("false" | "no" | "off") => Ok(false),
            Some(other) => Err(anyhow!("{key} must be true or false, not \"{other}\"")),
        }
    }

    pub fn with<T>(&self, key: &str, default: &str, parse: impl Fn(&str) -> Result<T, String>) -> anyhow::Result<T> {
        parse(self.text_or(key, default)?.trim()).map_err(anyhow::Error::msg).with_context(|| key.to_string())
    }

    /// The keys under a prefix, without it.
    pub fn under(&self, prefix: &str) -> Vec<(String, String)> {
        self.values
            .keys()
            .filter_map(|key| Some((key.strip_prefix(prefix)?.into(), self.list(key).join(","))))
            .collect()
    }

    /// A path on the submitter's machine.
    pub fn path(&self, path: &str) -> PathBuf {
        normalized(&self.folder.join(os_text::path(path)))
    }

    /// Where that path is on this host.
    pub fn here(&self, path: &str) -> PathBuf {
        (self.locate)(&self.path(path))
    }

    /// The same, for a file that must travel with the copies.
    pub fn travelling(&self, path: &str) -> PathBuf {
        self.travelling.borrow_mut().push(self.path(path));
        self.here(path)
    }
}
