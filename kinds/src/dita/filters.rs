//! Joins DITAVAL files, for the old toolkits that take only one.

use std::fs;
use std::path::{Path, PathBuf};

use anagrammer_spec::location::inside;
use anyhow::Context;

use super::xml::{outline, root_content};

/// Writes their rules, in order, into one file in the empty `folder`, with links to the images of their flags.
pub fn merge(filters: &[PathBuf], folder: &Path) -> anyhow::Result<PathBuf> {
    let mut rules = String::new();
    for filter in filters {
        rules += &root_content(filter).context("a filter is not well formed")?;
        let elements = outline(filter)?.elements;
        let images = elements.iter().filter_map(|element| element.get("imageref").or(element.get("img")));
        for image in images.filter_map(|image| inside(image).ok()) {
            let link = folder.join(&image);
            if link.symlink_metadata().is_err() {
                fs::create_dir_all(link.parent().unwrap_or(folder))?;
                std::os::unix::fs::symlink(filter.with_file_name(image), link)?;
            }
        }
    }
    let merged = folder.join("merged.ditaval");
    fs::write(&merged, format!("<val>{rules}</val>\n"))?;
    Ok(merged)
}
