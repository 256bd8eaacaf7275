//! Finds what a job was submitted from: its script, its input, and the files that its `include` and `in` name.

use std::path::Path;

use anagrammer_proto::api::{Origin, Sources};
use anagrammer_proto::job::Json;
use anagrammer_spec::kind::shipped_name;
use anagrammer_spec::location::{Location, inside, is_uri};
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
