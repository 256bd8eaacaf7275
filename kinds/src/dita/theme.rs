//! Finds the files of a PDF theme: the themes that it extends, and its images.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anagrammer_spec::location::{decoded, normalized};
use anagrammer_transfer::text_file;
use anyhow::Context;
use serde_json::Value;

/// An image may be named through a variable, so every value that names a file counts.
pub fn files(theme: &Path) -> anyhow::Result<BTreeSet<PathBuf>> {
    let mut found = BTreeSet::new();
    let mut pending = vec![theme.to_path_buf()];
    while let Some(file) = pending.pop() {
        let settings: Value = serde_saphyr::from_str(&text_file::read(&file)?)
            .with_context(|| format!("the theme {} is neither YAML nor JSON", file.display()))?;
        for text in texts(&settings) {
            let url = text.strip_prefix("url(").and_then(|rest| rest.strip_suffix(')'));
            let name = decoded(url.map_or(text, |url| url.trim_matches(['"', '\''])));
            // The toolkit looks for an extended theme's images beside the theme that it was given.
            for path in [&file, theme].into_iter().filter_map(|from| Some(normalized(&from.parent()?.join(&name)))) {
                if path.is_file() && found.insert(path.clone()) && settings["extends"] == text {
                    pending.push(path);
                }
            }
        }
    }
    Ok(found)
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::String(text) => vec![text],
        Value::Array(values) => values.iter().flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        _ => Vec::new(),
    }
}
