//! Checks the parameters that go to the toolkit.

use std::path::{Path, PathBuf};

use anagrammer_proto::api::Text;
use anagrammer_spec::location::{Location, is_uri};
use anyhow::{anyhow, ensure};

use super::Dita;
use super::sources::is_within;

/// The job sets these.
const RESERVED: [&str; 6] = ["args.input", "transtype", "output.dir", "dita.temp.dir", "args.logdir", "dita.dir"];
/// Those of the toolkit's own parameters that name a file or a folder.
const NAMING_FILES: [&str; 16] = [
    "args.filter",
    "args.fo.userconfig",
    "args.ftr",
    "args.hdf",
    "args.hdr",
    "args.html5.toc.xsl",
    "args.htmlhelp.includefile",
    "args.resources",
    "args.xhtml.toc.xsl",
    "args.xsl",
    "args.xsl.pdf",
    "custom.xep.config",
    "customization.dir",
    "dita.input.valfile",
    "result.rewrite-rule.xsl",
    "theme",
];
/// These may name several files, with colons between.
const NAMING_LISTS: [&str; 2] = ["args.filter", "args.resources"];
/// Parts of the names of parameters that choose code to run, or a place to read or write.
const UNSAFE_NAME_PARTS: [&str; 15] = [
    "theme",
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

/// Whether the toolkit reads this parameter's files as part of the source, and not as its look.
pub fn is_source(name: &str) -> bool {
    NAMING_LISTS.contains(&name) || name == "dita.input.valfile"
}

/// Moves the parameters that name files from `params` to `files` and `file_lists`.
pub fn check(Dita { params, files, file_lists, confine_to, .. }: &mut Dita, here: &Path) -> anyhow::Result<()> {
    let roots = confine_to.as_deref();
    // A style sheet that is not copied is only linked to, and need not exist here.
    if params.get("args.copycss").is_some_and(|copy| copy.0 == "yes")
        && let Some(Text(css)) = params.remove("args.css")
    {
        let folder = params.remove("args.cssroot").unwrap_or_default();
        files.insert("args.css".into(), Location::Path(PathBuf::from(folder.0).join(css)));
    }
    for (name, Text(value)) in params.extract_if(.., |name, _| NAMING_FILES.contains(&name.as_str())) {
        let parse = |text: &str| text.parse().map_err(|problem| anyhow!("the parameter {name}: {problem}"));
        let is_one_file = parse(&value)
            .is_ok_and(|whole: Location| is_uri(&value) || whole.path().is_some_and(|path| here.join(path).exists()));
        if NAMING_LISTS.contains(&name.as_str()) && value.contains(':') && !is_one_file {
            let list = value.split(':').filter(|part| !part.is_empty()).map(parse).collect::<Result<_, _>>()?;
            file_lists.insert(name, list);
        } else {
            let file = parse(&value)?;
            files.insert(name, file);
        }
    }
    for name in params.keys().chain(files.keys()).chain(file_lists.keys()) {
        let is_name = !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        ensure!(is_name, "\"{name}\" is not a parameter's name");
        ensure!(!RESERVED.contains(&name.as_str()), "the parameter {name} is set by the job itself");
        let is_unsafe = UNSAFE_NAME_PARTS.iter().any(|part| name.to_lowercase().contains(part));
        let is_allowed = roots.is_none() || !is_unsafe || name == "dita.input.valfile";
        ensure!(is_allowed, "the parameter {name} is not allowed for a source that is not trusted");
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
    let listed = file_lists.iter().flat_map(|(name, list)| list.iter().map(move |file| (name, file)));
    for (name, file) in files.iter().chain(listed) {
        let is_allowed = file.path().is_some_and(|path| is_within(path, roots));
        ensure!(is_allowed, "the parameter {name} names {file}, which is outside the allowed folders");
    }
    Ok(())
}
