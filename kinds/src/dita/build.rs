//! Runs one transtype, in a JVM of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use anagrammer_spec::location::Location;
use anagrammer_transfer::tree::matches;
use anyhow::{bail, ensure};
use regex::Regex;

use super::filters;
use super::log::Findings;
use super::sources::{Sources, is_document};
use super::toolkit::Toolkit;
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

type Properties = BTreeMap<String, String>;

/// One run of the toolkit.
pub struct Build<'a> {
    pub toolkit: &'a Toolkit,
    /// As the toolkit spells it.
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

    /// Both launchers are scripts that evaluate their arguments, so users' text goes in a properties file.
    fn command(&self, job: &Job) -> anyhow::Result<Command> {
        let scratch = job.scratch()?;
        let file = scratch.join("build.properties");
        let mut properties = self.properties(job)?;
        let heap = (job.mebibytes * HEAP_SHARE).max(2.0);
        let mut java = format!("-Xmx{heap:.0}m -XX:+ExitOnOutOfMemoryError -XX:+UseSerialGC -XX:-UsePerfData");
        let mut command;
        if let Some(dita) = self.toolkit.command() {
            command = self.through_dita(&dita, &scratch, &mut properties);
            command.arg(format!("--propertyfile={}", file.display()));
        } else {
            self.add_ant_properties(&scratch, &mut properties);
            command = self.through_ant(&scratch, &mut java, &mut properties)?;
            command.arg("-propertyfile").arg(&file);
        }
        let lines = properties.iter().map(|(name, value)| format!("{name}={}\n", escaped(value)));
        fs::write(file, String::from_iter(lines))?;
        command.env("ANT_OPTS", format!("{java} {}", std::env::var("ANT_OPTS").unwrap_or_default()));
        // Java takes the encoding of file names from the locale.
        command.env("LC_ALL", "C.UTF-8").current_dir(scratch);
        Ok(command)
    }

    /// The job's parameters, with the paths of those that name files.
    fn properties(&self, job: &Job) -> anyhow::Result<Properties> {
        let mut properties = self.params.clone();
        for (name, list) in self.files {
            let must_merge = *name == "args.filter" && list.len() > 1 && self.toolkit.command().is_none();
            let value = if must_merge {
                text(&filters::merge(list, &job.scratch()?)?)
            } else {
                Vec::from_iter(list.iter().map(|file| text(file))).join(":")
            };
            properties.insert(name.to_string(), value);
        }
        // By default the toolkit leaves such topics out, or writes them outside the output folder.
        if self.sources.has_topics_outside(self.input.parent().unwrap_or(self.input)) {
            properties.entry("generate.copy.outer".into()).or_insert("3".into());
        }
        Ok(properties)
    }

    /// For a toolkit that has the `dita` command.
    fn through_dita(&self, dita: &Path, scratch: &Path, properties: &mut Properties) -> Command {
        // From version 4 a strict build stops at a missing image. Errors in the log fail ours in either mode.
        let lacks_image = self.sources.missing.iter().any(|file| !is_document(file));
        let asked_mode = properties.remove("processing-mode");
        let mode = match asked_mode.as_deref() {
            Some(mode @ ("lax" | "skip")) => mode,
            None if lacks_image => "lax",
            _ => "strict",
        };
        let is_plain = self.input.to_str().is_some_and(|path| !path.contains(['$', '`', '"', '\\', '\'']));
        let input = if is_plain { text(self.input) } else { Location::Path(self.input.into()).uri() };
        let mut command = Command::new(dita);
        command
            .args(["-i", &input, "-f", self.transtype])
            .arg("-o")
            .arg(self.output)
            .arg("-t")
            .arg(scratch.join("temp"));
        command.arg(format!("--processing-mode={mode}")).env_remove("DITA_HOME").env_remove("ANT_HOME");
        command
    }

    /// Ant takes as properties what the `dita` command takes as options.
    fn add_ant_properties(&self, scratch: &Path, properties: &mut Properties) {
        properties.insert("transtype".into(), self.transtype.into());
        properties.insert("args.input".into(), text(self.input));
        properties.insert("output.dir".into(), text(self.output));
        properties.insert("dita.temp.dir".into(), text(&scratch.join("temp")));
        properties.insert("args.logdir".into(), text(scratch));
        if let Some(filter) = properties.get("args.filter") {
            properties.insert("dita.input.valfile".into(), filter.clone());
        }
        // Left to itself, this one writes into the toolkit's folder.
        if self.transtype == "tocjs" {
            properties.insert("output.file".into(), text(&self.output.join("toc.js")));
        }
    }

    /// For an old toolkit. Choosing its XSLT processor may add to the `java` options and to the `properties`.
    fn through_ant(&self, scratch: &Path, java: &mut String, properties: &mut Properties) -> anyhow::Result<Command> {
        let home = &self.toolkit.home;
        let system = Path::new(SYSTEM_JARS);
        let saxon = matches(home, "lib/saxon/*.jar");
        let mut class_path = vec![home.join("lib")];
        class_path.extend(matches(home, "lib/*.jar"));
        class_path.extend(LIBRARIES.map(|jar| system.join(jar)));
        if saxon.is_empty() && matches(home, "lib/saxon*.jar").is_empty() {
            let Some((jar, factory)) = XSLT_PROCESSORS.into_iter().find(|(jar, _)| system.join(jar).exists()) else {
                bail!(Unavailable("this toolkit needs an XSLT processor; install the package libxalan2-java".into()));
            };
            class_path.extend([system.join(jar), system.join("serializer.jar")]);
            *java += &format!(" -Djavax.xml.transform.TransformerFactory={factory}");
            if jar == "Saxon-HE.jar" {
                properties.insert("dita.script.dir".into(), text(&without_calls_to_java(home, scratch)?));
            }
        }
        class_path.extend(saxon);
        let own_ant = home.join("tools/ant/bin/ant");
        let mut ant = program(if own_ant.exists() { own_ant } else { "ant".into() }, "ant-optional")?;
        ant.env("CLASSPATH", std::env::join_paths(class_path)?).args(["-noinput", "-f"]).arg(home.join("build.xml"));
        Ok(ant)
    }
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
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
    let overlay = scratch.join("toolkit");
    fs::create_dir_all(overlay.join("xsl"))?;
    for entry in [matches(home, "*"), matches(home, "xsl/*")].concat() {
        let link = overlay.join(entry.strip_prefix(home)?);
        if entry.ends_with("map2xhtmtoc.xsl") {
            fs::write(link, include_str!("contents.xsl").replace("ORIGINAL", &Location::Path(entry).uri()))?;
        } else if !link.exists() {
            std::os::unix::fs::symlink(entry, link)?;
        }
    }
    Ok(overlay.join("xsl"))
}
