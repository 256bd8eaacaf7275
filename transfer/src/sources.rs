//! Finds what a job was submitted from: its script, its input, and the files that its `include` and `in` name.

use std::collections::BTreeSet;
use std::path::Path;

use anagrammer_proto::api::{Origin, Sources};
use anagrammer_proto::job::Json;
use anagrammer_spec::inputs::is_pattern;
use anagrammer_spec::kind::shipped_name;
use anagrammer_spec::location::{Location, inside, is_uri};
use anagrammer_spec::pattern::Pattern;
use anagrammer_spec::placeholders::Placeholders;
use anagrammer_unix::os_text;
use anyhow::Context;

use crate::text_file;
use crate::tree::Tree;

/// The script and the input as they are now. One whose file is gone, or is not ours to read, is left out.
pub fn read_texts(origin: &Origin) -> anyhow::Result<Sources> {
    let readable = |name: &Option<String>| {
        name.as_deref().map(os_text::path).filter(|path| path.is_file() && std::fs::File::open(path).is_ok())
    };
    let read_json = |path: &Path| {
        Json::from_bytes(text_file::read(path)?.as_bytes()).with_context(|| format!("{} is not JSON", path.display()))
    };
    Ok(Sources {
        script: readable(&origin.script).as_deref().map(text_file::read_lines).transpose()?,
        input: readable(&origin.input).as_deref().map(read_json).transpose()?,
        files: None,
    })
}

/// The paths in `folder` that the patterns among the `templates` match now, for any of the items.
pub fn matches<S: AsRef<str>>(
    folder: &Path,
    templates: &[String],
    placeholders: &Placeholders,
    items: impl Iterator<Item = S>,
) -> BTreeSet<String> {
    let patterns = templates.iter().filter(|template| is_pattern(template));
    let (varying, shared): (Vec<_>, Vec<_>) = patterns.partition(|pattern| placeholders.are_in(pattern));
    let mut patterns = BTreeSet::from_iter(shared.into_iter().cloned());
    for item in items.take_while(|_| !varying.is_empty()) {
        patterns.extend(varying.iter().flat_map(|template| placeholders.expand_pattern(template, item.as_ref())));
    }
    patterns.iter().flat_map(|pattern| Pattern::new(pattern).find(folder)).collect()
}

/// Each file or folder on the submitter's machine that the inputs name, under the name by which it travels.
pub fn roots(origin: &Origin, inputs: impl Iterator<Item = String>) -> Result<Tree, String> {
    let folder = os_text::path(&origin.folder);
    let mut roots = Tree::new();
    for input in inputs {
        if is_uri(&input) {
            roots.extend(input.parse::<Location>()?.path().map(|path| (shipped_name(path), path.into())));
        } else {
            let name = inside(&input)?;
            let source = origin.includes.get(&name).unwrap_or(&input);
            // A job without an origin has no folder here, so its relative paths lead to no file.
            let path = if folder.is_absolute() { folder.join(os_text::decode(source)) } else { Default::default() };
            roots.insert(name, path);
        }
    }
    Ok(roots)
}
