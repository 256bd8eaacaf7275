//! Reads one profile from AWS's `config` and `credentials` files.

use std::collections::BTreeMap;
use std::path::PathBuf;

/// A profile's settings by name.
pub struct Profile(BTreeMap<String, String>);

impl Profile {
    /// Later files win. One that cannot be read counts as empty.
    pub fn read<'a>(name: &str, files: impl Iterator<Item = &'a PathBuf>) -> Profile {
        let mut settings = BTreeMap::new();
        for text in files.filter_map(|file| crate::text_file::read(file).ok()) {
            let mut is_inside = false;
            // An indented line belongs to a setting that we do not read.
            for line in text.lines().filter(|line| !line.starts_with([' ', '\t', '#', ';'])) {
                if let Some((section, _)) = line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
                    is_inside = section.trim().strip_prefix("profile ").unwrap_or(section).trim() == name;
                } else if let Some((key, value)) = line.split_once('=').filter(|_| is_inside) {
                    settings.insert(key.trim().to_lowercase(), value.trim().into());
                }
            }
        }
        Profile(settings)
    }

    pub fn get(&self, key: &str) -> Option<&String> {
        self.0.get(key).filter(|value| !value.is_empty())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
