//! A reader's, an annotator's or a consumer's class, and its parameters.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anagrammer_spec::location::normalized;
use anagrammer_unix::os_text;
use anyhow::{Context, anyhow, ensure};
use serde_json::{Map, Value};

use super::keys::{into_list, unknown};

/// Something that an entry's `class` can name, and how to build it.
pub struct Class<T> {
    /// Without Baleen's package.
    pub name: &'static str,
    pub keys: &'static [&'static str],
    /// Checks and prepares, but connects to nothing and starts nothing.
    pub build: fn(&Params) -> anyhow::Result<T>,
}

/// An entry's own parameters, over the pipeline's global ones.
pub struct Params<'a> {
    /// Keys are in lower case, with dots for nesting.
    values: BTreeMap<String, Value>,
    /// Where relative paths start, on the submitter's machine.
    folder: &'a Path,
    /// Finds one of the submitter's files on this host.
    locate: &'a dyn Fn(&Path) -> PathBuf,
    /// Collects the files that the copies need.
    shipped: &'a RefCell<Vec<PathBuf>>,
}

impl<'a> Params<'a> {
    pub fn new(folder: &'a Path, locate: &'a dyn Fn(&Path) -> PathBuf, shipped: &'a RefCell<Vec<PathBuf>>) -> Self {
        Params { values: BTreeMap::new(), folder, locate, shipped }
    }

    /// These parameters, with `own` over them. A `valid` key that ends in a dot stands for all under it.
    pub fn overlaid(&self, own: Map<String, Value>, valid: &[&str]) -> anyhow::Result<Params<'a>> {
        let mut values = self.values.clone();
        for (key, value) in flatten("", own) {
            let lower = key.to_lowercase();
            let is_valid =
                |known: &&str| known.eq_ignore_ascii_case(&key) || (known.ends_with('.') && lower.starts_with(known));
            // Such as `redis:` with nothing under it.
            let is_empty_section = value.is_null() && valid.iter().any(|known| known.starts_with(&format!("{lower}.")));
            ensure!(valid.iter().any(is_valid) || is_empty_section, unknown("key", &key, valid));
            // As in Baleen, a key without a value does not hide the global one.
            if !value.is_null() {
                values.insert(lower, value);
            }
        }
        Ok(Params { values, ..*self })
    }

    /// One value counts as a list of one.
    pub fn list(&self, key: &str) -> Vec<String> {
        let values = into_list(self.values.get(&key.to_lowercase()).cloned());
        let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        values.iter().filter(|value| !value.is_null()).map(text).collect()
    }

    /// `None` if it is missing or empty.
    pub fn text(&self, key: &str) -> anyhow::Result<Option<String>> {
        let mut values = self.list(key);
        ensure!(values.len() <= 1, "{key} takes one value, not a list");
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
    #[cfg(feature = "kafka")]
    pub fn under(&self, prefix: &str) -> impl Iterator<Item = (String, String)> {
        self.values.keys().filter_map(move |key| Some((key.strip_prefix(prefix)?.into(), self.list(key).join(","))))
    }

    /// A path on the submitter's machine.
    pub fn path(&self, path: &str) -> PathBuf {
        normalized(&self.folder.join(os_text::path(path)))
    }

    /// Where that path is on this host.
    pub fn here(&self, path: &str) -> PathBuf {
        (self.locate)(&self.path(path))
    }

    /// The same, for a file that must be shipped to the copies.
    pub fn ship(&self, path: &str) -> PathBuf {
        self.shipped.borrow_mut().push(self.path(path));
        self.here(path)
    }
}

fn flatten(prefix: &str, map: Map<String, Value>) -> Vec<(String, Value)> {
    let entries = map.into_iter().flat_map(|(key, value)| match value {
        Value::Object(inner) => flatten(&format!("{prefix}{key}."), inner),
        value => vec![(format!("{prefix}{key}"), value)],
    });
    entries.collect()
}
