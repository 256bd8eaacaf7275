//! Runs one transtype, in a JVM of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anagrammer_spec::location::Location;
use anyhow::{bail, ensure};
use regex::Regex;

use super::filters;
use super::log::Findings;
use super::sources::{Sources, is_document};
use super::toolkit::{Toolkit, matching};
use crate::job::{self, program};
use crate::{Job, Unavailable, pattern};

const SYSTEM_JARS: &str = "/usr/share/java";
const LIBRARIES: [&str; 4] = ["xml-resolver.jar", "xercesImpl.jar", "icu4j.jar", "commons-codec.jar"];
/// Debian's toolkit brings no XSLT processor, and Java's own cannot run its stylesheets.
const XSLT_PROCESSORS: [(&str, &str); 3] = [
    ("xalan2.jar", "org.apache.xalan.processor.TransformerFactoryImpl"),
    ("saxon.jar", "com.icl.saxon.TransformerFactoryImpl"),
    ("Saxon-HE.jar", "net.sf.saxon.TransformerFactoryImpl"),
];
/// The rest of the job's memory is for the JVM itself.
const HEAP_SHARE: f64 = 0.75;

static COLOUR: LazyLock<Regex> = LazyLock::new(|| pattern("\x1b\\[[0-9;]*m"));

pub struct Build<'a> {
    pub toolkit: &'a Toolkit,
    pub transtype: &'a str,
    pub input: &'a Path,
    pub output: &'a Path,
    pub params: &'a BTreeMap<String, String>,
    /// The parameters that name files, with where those are on this host.
    pub files: &'a BTreeMap<&'a str, Vec<PathBuf>>,
    pub sources: &'a Sources,
}

impl Build<'_> {
    pub fn run(&self, job: &Job) -> anyhow::Result<()> {
        let (reader, writer) = std::io::pipe()?;
        let mut child = self.command(job)?.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        job::log(&format!("Making {} with {}", self.transtype, self.toolkit.home.display()))?;
        let mut findings = Findings::default();
        for line in BufReader::new(reader).split(b'\n') {
            let line = job.in_submitters_terms(&COLOUR.replace_all(&String::from_utf8_lossy(&line?), ""));
            job::log(&line)?;
            findings.note(line.trim());
        }
        let status = child.wait()?;
        let Findings { errors, last_failure, lacks_topic, lacks_memory } = findings;
        if lacks_memory || status.code() == Some(51) {
            bail!("DITA-OT ran out of memory, with {} MiB for the job; give it more with --mem", job.mebibytes);
        }
        ensure!(status.signal() != Some(9), "DITA-OT was killed, as happens when its host is out of memory");
        let is_lax = self.params.get("processing-mode").is_some_and(|mode| mode != "strict");
        let is_fine = status.success() && !lacks_topic && (errors.is_empty() || is_lax);
        let why = [errors.join(" "), last_failure, status.to_string()].into_iter().find(|why| !why.is_empty());
        ensure!(is_fine, "DITA-OT could not make {}: {}", self.transtype, why.unwrap_or_default());
        Ok(())
    }

    /// Both launchers are scripts that evaluate their arguments, so users' text goes in a file.
    fn command(&self, job: &Job) -> anyhow::Result<Command> {
        let scratch = job.scratch()?;
        let (temp, file) = (scratch.join("temp"), scratch.join("build.properties"));
        let transtype = self.toolkit.spelling_of(self.transtype).map_or(self.transtype, String::as_str);
        let mut properties = self.params.clone();
        for (name, list) in self.files {
            let value = match list.as_slice() {
                [_, _, ..] if *name == "args.filter" && self.toolkit.command().is_none() => {
                    filters::merge(list, &job.scratch()?)?.to_string_lossy().into()
                }
                _ => Vec::from_iter(list.iter().map(|file| file.to_string_lossy())).join(":"),
            };
            properties.insert(name.to_string(), value);
        }
        // By default the toolkit leaves such topics out, or writes them outside the output folder.
        if self.sources.has_topics_outside(self.input.parent().unwrap_or(self.input)) {
            properties.entry("generate.copy.outer".into()).or_insert("3".into());
        }
        let mut java = format!(
            "-Xmx{:.0}m -XX:+ExitOnOutOfMemoryError -XX:+UseSerialGC -XX:-UsePerfData",
            (job.mebibytes * HEAP_SHARE).max(2.0)
        );
        let mut command = match self.toolkit.command() {
            Some(dita) => {
                let mode = properties.remove("processing-mode").filter(|mode| ["lax", "skip"].contains(&mode.as_str()));
                // From version 4 a strict build stops at a missing image. Errors in the log fail ours in either mode.
                let lacks_image = self.sources.missing.iter().any(|file| !is_document(file));
                let usual_mode =
                    if lacks_image && !self.params.contains_key("processing-mode") { "lax" } else { "strict" };
                let is_plain = self.input.to_str().is_some_and(|path| !path.contains(['$', '`', '"', '\\', '\'']));
                let input =
                    if is_plain { self.input.into() } else { PathBuf::from(Location::Path(self.input.into()).uri()) };
                let mut command = Command::new(dita);
                command.arg("-i").arg(input).args(["-f", transtype]).arg("-o").arg(self.output).arg("-t").arg(&temp);
                command.arg(format!("--processing-mode={}", mode.as_deref().unwrap_or(usual_mode)));
                command
                    .arg(format!("--propertyfile={}", file.display()))
                    .env_remove("DITA_HOME")
                    .env_remove("ANT_HOME");
                command
            }
            None => {
                let places = [
                    ("args.input", self.input),
                    ("output.dir", self.output),
                    ("dita.temp.dir", &temp),
                    ("args.logdir", &scratch),
                ];
                properties.extend(places.map(|(name, path)| (name.into(), path.to_string_lossy().into())));
                let filter = properties.get("args.filter").cloned();
                properties.extend(filter.map(|filter| ("dita.input.valfile".into(), filter)));
                properties.insert("transtype".into(), transtype.into());
                // Left to itself, this one writes into the toolkit's folder.
                properties.extend(
                    (transtype == "tocjs")
                        .then(|| ("output.file".into(), self.output.join("toc.js").to_string_lossy().into())),
                );
                let mut command = self.through_ant(&scratch, &mut java, &mut properties)?;
                command.arg("-propertyfile").arg(&file);
                command
            }
        };
        let lines = properties.iter().map(|(name, value)| format!("{name}={}\n", escaped(value)));
        fs::write(file, String::from_iter(lines))?;
        // Java takes the encoding of file names from the locale.
        command
            .env("LC_ALL", "C.UTF-8")
            .env("ANT_OPTS", format!("{java} {}", std::env::var("ANT_OPTS").unwrap_or_default()));
        command.current_dir(scratch);
        Ok(command)
    }

    fn through_ant(
        &self,
        scratch: &Path,
        java: &mut String,
        properties: &mut BTreeMap<String, String>,
    ) -> anyhow::Result<Command> {
        let (home, system) = (&self.toolkit.home, Path::new(SYSTEM_JARS));
        let saxon = matching(home, "lib/saxon/*.jar");
        let mut class_path =
            [vec![home.join("lib")], matching(home, "lib/*.jar"), LIBRARIES.map(|jar| system.join(jar)).into()]
                .concat();
        if saxon.is_empty() && matching(home, "lib/saxon*.jar").is_empty() {
            let processor = XSLT_PROCESSORS.into_iter().find(|(jar, _)| system.join(jar).exists());
            let (jar, factory) = processor.ok_or(Unavailable(
                "this toolkit needs an XSLT processor; install the package libxalan2-java".into(),
            ))?;
            class_path.extend([system.join(jar), system.join("serializer.jar")]);
            *java += &format!(" -Djavax.xml.transform.TransformerFactory={factory}");
            if jar == "Saxon-HE.jar" {
                properties
                    .insert("dita.script.dir".into(), without_calls_to_java(home, scratch)?.to_string_lossy().into());
            }
        }
        let mut ant = program(
            Some(home.join("tools/ant/bin/ant")).filter(|own| own.exists()).unwrap_or("ant".into()),
            "ant-optional",
        )?;
        ant.env("CLASSPATH", std::env::join_paths([class_path, saxon].concat())?)
            .args(["-noinput", "-f"])
            .arg(home.join("build.xml"));
        Ok(ant)
    }
}

/// For a properties file that Ant reads, which is not in UTF-8 and in which `$` expands.
fn escaped(value: &str) -> String {
    let unit = |unit: u16| match char::from_u32(unit.into()) {
        Some(plain) if plain.is_ascii_alphanumeric() || "/._-".contains(plain) => plain.to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.replace('$', "$$").encode_utf16().map(unit).collect()
}

/// Saxon-HE cannot call Java, and the stylesheet for a table of contents does. This makes a folder of links to the
/// toolkit's stylesheets, in which that one gets the function in XSLT.
fn without_calls_to_java(home: &Path, scratch: &Path) -> anyhow::Result<PathBuf> {
    let (overlay, contents) = (scratch.join("toolkit"), "map2xhtmtoc.xsl");
    fs::create_dir_all(overlay.join("xsl"))?;
    for entry in [matching(home, "*"), matching(home, "xsl/*")].concat() {
        let link = overlay.join(entry.strip_prefix(home)?);
        if entry.ends_with(contents) {
            fs::write(link, include_str!("contents.xsl").replace("ORIGINAL", &Location::Path(entry).uri()))?;
        } else if !link.exists() {
            std::os::unix::fs::symlink(entry, link)?;
        }
    }
    Ok(overlay.join("xsl"))
}
