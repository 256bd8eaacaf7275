//! The copies of DITA-OT on this host, and what each can make.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anagrammer_transfer::tree::matches;
use anyhow::ensure;

use super::xml::{Element, outline};
use crate::Unavailable;

/// Current toolkits gather their plug-ins in one of the first two. In old ones each speaks for itself.
const PLUGIN_LISTS: [&[&str]; 3] =
    [&["config/plugins.xml"], &["resources/plugins.xml"], &["plugins/*/plugin.xml", "demo/*/plugin.xml"]];

/// One installed copy of DITA-OT.
pub struct Toolkit {
    /// Its folder.
    pub home: PathBuf,
    /// The output formats that it can make.
    pub transtypes: BTreeSet<String>,
    /// The parameters that it and its plug-ins declare as naming a file or a folder.
    pub file_parameters: BTreeSet<String>,
}

impl Toolkit {
    /// The one that is named, or else all that can be found, in order of preference.
    pub fn installed(named: Option<&Path>) -> anyhow::Result<Vec<Toolkit>> {
        let homes = named.map_or_else(usual_homes, |home| vec![home.into()]);
        let mut seen = BTreeSet::new();
        let homes = homes.iter().filter_map(|home| home.canonicalize().ok()).filter(|home| seen.insert(home.clone()));
        let homes = homes.filter(|home| home.join("bin/dita").is_file() || home.join("build.xml").is_file());
        let toolkits = Vec::from_iter(homes.map(Toolkit::at));
        let missing = match named {
            Some(home) => format!("there is no DITA-OT toolkit in {}", home.display()),
            None => "there is no DITA-OT toolkit; install the package dita-ot, set DITA_HOME, or pass --toolkit".into(),
        };
        ensure!(!toolkits.is_empty(), Unavailable(missing));
        Ok(toolkits)
    }

    fn at(home: PathBuf) -> Toolkit {
        let declared = |patterns: &[&str]| {
            let files = patterns.iter().flat_map(|pattern| matches(&home, pattern));
            let elements = Vec::from_iter(files.flat_map(|file| outline(&file).unwrap_or_default().elements));
            elements.iter().any(|element| transtype(element).is_some()).then_some(elements)
        };
        let elements = PLUGIN_LISTS.into_iter().find_map(declared).unwrap_or_default();
        let names_file =
            |element: &&Element| element.name == "param" && matches!(element.get("type"), Some("file" | "dir"));
        let file_parameters = elements.iter().filter(names_file).filter_map(|element| element.get("name"));
        Toolkit {
            transtypes: elements.iter().filter_map(transtype).map(String::from).collect(),
            file_parameters: file_parameters.map(String::from).collect(),
            home,
        }
    }

    /// The first toolkit that has this transtype in any letter case, and how it spells that.
    pub fn choose<'a>(toolkits: &'a [Toolkit], transtype: &str) -> Result<(&'a Toolkit, &'a str), Unavailable> {
        let mut lists = Vec::new();
        for toolkit in toolkits {
            if let Some(spelling) = toolkit.transtypes.iter().find(|known| known.eq_ignore_ascii_case(transtype)) {
                return Ok((toolkit, spelling));
            }
            let known = Vec::from_iter(toolkit.transtypes.clone()).join(", ");
            lists.push(format!("{} has {known}", toolkit.home.display()));
        }
        Err(Unavailable(format!("there is no transtype \"{transtype}\": {}", lists.join("; "))))
    }

    /// Its `dita` command. Old toolkits have none, and are run through Ant.
    pub fn command(&self) -> Option<PathBuf> {
        Some(self.home.join("bin/dita")).filter(|command| command.is_file())
    }
}

fn transtype(element: &Element) -> Option<&str> {
    match (element.name.as_str(), element.get("extension")) {
        ("transtype", _) if element.get("abstract") != Some("true") => element.get("name"),
        ("feature", Some("dita.conductor.transtype.check")) => element.get("value"),
        _ => None,
    }
}

fn usual_homes() -> Vec<PathBuf> {
    let listed = ["ANAGRAMMER_DITA_TOOLKITS", "DITA_HOME"].into_iter().filter_map(std::env::var_os);
    let mut homes = Vec::from_iter(listed.flat_map(|list| Vec::from_iter(std::env::split_paths(&list))));
    if let Some(command) = which::which("dita").ok().and_then(|command| command.canonicalize().ok()) {
        homes.extend(command.ancestors().nth(2).map(PathBuf::from));
    }
    homes.extend(matches("/opt".as_ref(), "dita-ot*").into_iter().rev());
    homes.push("/usr/share/dita-ot".into());
    homes
}
