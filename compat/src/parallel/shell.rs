//! Which shell runs the commands, and how a word is quoted for it.

use std::borrow::Cow;
use std::env;
use std::path::Path;

use anagrammer_unix::processes::Process;
use anagrammer_unix::{os_text, program};
use anyhow::Context;

/// The programs that count as shells when they are found among our ancestors.
const SHELLS: [&str; 14] =
    ["ash", "bash", "csh", "dash", "fish", "ksh", "ksh93", "mksh", "pdksh", "posh", "sh", "tcsh", "yash", "zsh"];

/// A shell on this machine.
#[derive(Clone)]
pub(super) struct Shell {
    pub path: String,
}

impl Shell {
    /// `$PARALLEL_SHELL`, or else the nearest shell among this process's ancestors, `$SHELL` or `/bin/sh`.
    pub fn choose() -> anyhow::Result<Shell> {
        let variable = |name| env::var_os(name).filter(|value| !value.is_empty()).map(os_text::encode);
        if let Some(name) = variable("PARALLEL_SHELL") {
            return Shell::find(&name).context("in $PARALLEL_SHELL");
        }
        let found = calling_shell().into_iter().chain(variable("SHELL")).find_map(|name| Shell::find(&name).ok());
        Ok(found.unwrap_or(Shell { path: "/bin/sh".into() }))
    }

    fn find(name: &str) -> anyhow::Result<Shell> {
        let path = env::var_os("PATH").unwrap_or("/usr/bin:/bin".into());
        let file = program::find(&os_text::decode(name), &path, Path::new(""))?;
        Ok(Shell { path: os_text::encode(std::path::absolute(file)?) })
    }

    /// What to call it on another machine: its bare name, unless the PATH has no such shell here either.
    pub fn portable_name(&self) -> &str {
        if Shell::find(self.name()).is_ok() { self.name() } else { &self.path }
    }

    fn name(&self) -> &str {
        base_name(&self.path)
    }

    /// The word, written so that this shell takes it as it is. It looks as it does in GNU parallel's `--dry-run`.
    pub fn quote<'a>(&self, word: &'a str) -> Cow<'a, str> {
        if word.is_empty() {
            return "''".into();
        }
        if word.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.+/".contains(&byte)) {
            return word.into();
        }
        // Some shells give a few characters a meaning even between single quotes.
        let escaped = match self.name() {
            "fish" => word.replace('\\', r"\\"),
            "csh" | "tcsh" | "bsd-csh" => word.replace('!', r"\!").replace('\n', "\\\n"),
            _ => word.into(),
        };
        let quoted = format!("'{}'", escaped.replace('\'', r#"'"'"'"#));
        let quoted = quoted.strip_prefix("''").unwrap_or(&quoted);
        quoted.strip_suffix("''").unwrap_or(quoted).to_owned().into()
    }
}

/// The name by which the nearest shell among our ancestors was started.
fn calling_shell() -> Option<String> {
    let parent = |process: &Process| Process::read(process.parent?);
    let mut ancestors = std::iter::successors(rustix::process::getppid().and_then(Process::read), parent);
    ancestors.find_map(|process| {
        let arguments = std::fs::read(format!("/proc/{}/cmdline", process.id)).ok()?;
        let name = os_text::encode_bytes(arguments.split(|byte| *byte == 0).next()?);
        // A login shell's name starts with a dash.
        let name = name.trim_start_matches('-');
        SHELLS.contains(&base_name(name)).then(|| name.to_owned())
    })
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The variables in which bash keeps the functions that `export -f` has exported.
pub(super) fn exported_functions() -> impl Iterator<Item = (String, String)> {
    let variables = env::vars_os().map(|(name, value)| (os_text::encode(name), os_text::encode(value)));
    variables.filter(|(name, _)| name.starts_with("BASH_FUNC_"))
}
