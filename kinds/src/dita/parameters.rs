//! Checks the parameters that go to the toolkit.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anagrammer_proto::api::Text;
use anagrammer_proto::location::Location;
use anyhow::{anyhow, ensure};

use super::sources::is_within;

/// The job sets these.
const RESERVED: [&str; 6] = ["args.input", "transtype", "output.dir", "dita.temp.dir", "args.logdir", "dita.dir"];
const NAMING_FILES: [&str; 6] = ["args.filter", "dita.input.valfile", "args.hdr", "args.hdf", "args.ftr", "args.xsl"];
/// Parts of the names of parameters that choose code to run, or a place to read or write.
const POWERFUL: [&str; 14] = [
    "xsl",
    "dir",
    "file",
    "root",
    "jar",
    "jvm",
    "java",
    "class",
    "cmd",
    "exec",
    "home",
    "config",
    "catalog",
    "copy.outer",
];

/// Moves the parameters that name files from `params` to `files`.
pub fn check(
    params: &mut BTreeMap<String, Text>,
    files: &mut BTreeMap<String, Location>,
    roots: Option<&[PathBuf]>,
) -> anyhow::Result<()> {
    // A style sheet that is not copied is only linked to, and need not exist here.
    if params.get("args.copycss").is_some_and(|copy| copy.0 == "yes")
        && let Some(Text(css)) = params.remove("args.css")
    {
        let folder = params.remove("args.cssroot").unwrap_or_default();
        files.insert("args.css".into(), Location::Path(PathBuf::from(folder.0).join(css)));
    }
    for (name, Text(value)) in params.extract_if(.., |name, _| NAMING_FILES.contains(&name.as_str())) {
        let file = value.parse().map_err(|problem| anyhow!("the parameter {name}: {problem}"))?;
        files.insert(name, file);
    }
    for name in params.keys().chain(files.keys()) {
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        ensure!(is_name, "\"{name}\" is not a parameter's name");
        ensure!(!RESERVED.contains(&name.as_str()), "the parameter {name} is set by the job itself");
        let is_powerful =
            POWERFUL.iter().any(|part| name.to_lowercase().contains(part)) && name != "dita.input.valfile";
        ensure!(
            roots.is_none() || !is_powerful,
            "the parameter {name} is not allowed for a source that is not trusted"
        );
    }
    let Some(roots) = roots else { return Ok(()) };
    for (name, Text(value)) in params {
        let may_be_path = value.starts_with(['/', '\\'])
            || value.contains("..")
            || value.to_lowercase().contains("file:")
            || value.contains("://");
        ensure!(
            !may_be_path,
            "the parameter {name} looks like a path, which is not allowed for a source that is not trusted"
        );
    }
    for (name, file) in files {
        ensure!(
            file.path().is_some_and(|path| is_within(path, roots)),
            "the parameter {name} names {file}, which is outside the allowed folders"
        );
    }
    Ok(())
}
