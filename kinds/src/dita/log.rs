//! Reads from the toolkit's log whether a build worked.
//!
//! Messages quote users' file names and text, so a word counts only in the place where the toolkit puts its own.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use super::sources::is_document;
use crate::pattern;

const ERRORS_KEPT: usize = 5;

/// From version 4 the level comes first. Before that, Ant's task does, and the level follows the code.
static MESSAGE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x)^
        ((?<heading> Error|Warning):\ )?
        (\[[a-z][\w-]*\]\ +)?
        (?<text>
            (Build\ failed\ with\ an\ exception:\ )?
            (([\w.]+Exception|file:\S*|/.*?:\d+|/\S*)?:\ )*?
            (Warning!\ |Error!\ |Fatal\ Error!\ )?
            (\[(?<code> [A-Z]{4}\d{3}[IWEF])\] (\[[A-Z]+\]|[:\ ]) | \[(?<level> ERROR|FATAL)\][:\ ]) .*
          | .*
        )",
    )
});
static NO_MEMORY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
        (^|:\ |^Terminating\ due\ to\ |^Exception\ in\ thread\ ".*"\ ) java\.lang\.OutOfMemoryError (:\ |$)
        | ^(Too\ small\ (maximum|initial)\ heap | Could\ not\ reserve\ enough\ space | GC\ triggered\ before\ VM)"#,
    )
});
static QUOTED: LazyLock<Regex> = LazyLock::new(|| pattern(" '(.+?)' "));

/// What the log has shown so far.
#[derive(Default)]
pub struct Findings {
    /// The first few errors.
    pub errors: Vec<String>,
    /// Ant's last word on a build that failed.
    pub last_failure: String,
    pub lacks_topic: bool,
    pub lacks_memory: bool,
}

impl Findings {
    pub fn note(&mut self, line: &str) {
        if line.starts_with('/') && line.contains(".xml:") {
            self.last_failure = format!("{line:.400}");
        }
        let Some(message) = MESSAGE.captures(line) else { return };
        let part = |name| message.name(name).map_or("", |part| part.as_str());
        let text = part("text");
        let code = part("code");
        self.lacks_memory |= NO_MEMORY.is_match(text);
        // One code serves for a missing topic and a missing image, and version 3 marks both as errors.
        let names_document = || QUOTED.captures(text).is_none_or(|quoted| is_document(Path::new(&quoted[1])));
        if code == "DOTX008E" && !names_document() {
            return;
        }
        let lacks_topic = ["DOTJ012F", "DOTJ013E", "DOTX008E"].contains(&code);
        let is_error = match part("heading") {
            "" => code.ends_with(['E', 'F']) || !part("level").is_empty(),
            heading => heading == "Error",
        };
        self.lacks_topic |= lacks_topic;
        if (is_error || lacks_topic) && self.errors.len() < ERRORS_KEPT {
            self.errors.push(format!("{text:.300}"));
        }
    }
}

#[test]
fn only_the_toolkits_own_words_count() {
    let judge = |line| {
        let mut findings = Findings::default();
        findings.note(line);
        (findings.errors.len(), findings.lacks_topic, findings.lacks_memory)
    };
    for harmless in [
        "[xslt] Processing /t/OutOfMemoryError.xml to /t/java.lang.OutOfMemoryError",
        "[xslt] Processing /t/a [DOTJ013E][ERROR] b.xml to /t/[FATAL] DOTJ012F.html",
        "[echo] note=Too small maximum heap",
        "[xslt] /x/m.xsl:68:20: Warning! [DOTX023W][WARN]: No title in 'a.xml:1: [DOTX010E][ERROR] b'.",
        "[gen-list] [DOTX008E][ERROR] File 'file:/d/a.dita/it's.png' does not exist or cannot be loaded.",
        "Warning: [DOTX008E] The resource 'file:/d/a.svg' cannot be loaded. Make sure 'file:/d/a.svg' exists.",
    ] {
        assert_eq!(judge(harmless), (0, false, false), "{harmless}");
    }
    for error in [
        "[xslt] /my tools/m.xsl:68:20: Warning! [DOTX010E][ERROR]: Unable to find target for conref=\"DOTJ013E.xml\".",
        "[keyref] file:/d/a.dita:3:9: [DOTJ046E][ERROR] Conkeyref=\"k/x\" can not be resolved.",
        "[fop] [ERROR] Image not found.",
        "Error: file:/d/a.dita:3:9: [DOTX031E] The resource 'b.dita' is not available.",
        "Error: Failed to run pipeline",
    ] {
        assert_eq!(judge(error), (1, false, false), "{error}");
    }
    for lacking in [
        "[pipeline] [DOTJ013E][ERROR] Failed to parse the referenced file 'a.dita' due to the following exception.",
        "[gen-list] [DOTX008E][ERROR] File 'file:/d/a.md' does not exist or cannot be loaded.",
        "Error: [DOTX008E] The resource 'file:/d/a.dita' cannot be loaded.",
    ] {
        assert_eq!(judge(lacking), (1, true, false), "{lacking}");
    }
    for full in ["Terminating due to java.lang.OutOfMemoryError: Java heap space", "Too small maximum heap"] {
        assert_eq!(judge(full), (0, false, true), "{full}");
    }
}
