//! Reads a command line by GNU parallel's rules, and writes it so that clap can read it in only one way.
//!
//! There, an option's value is the next word whatever it looks like, and the options end at the first word that is none.

use std::env;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use anyhow::{Context, anyhow, ensure};
use clap::{Arg, Command};

/// Gives the words that follow `parallel` to the parser `command`. Before them come the user's default options, from
/// GNU parallel's configuration files and from `$PARALLEL`.
pub fn translate_arguments(words: &[String], command: &Command) -> anyhow::Result<Vec<String>> {
    let mut translated = Vec::new();
    for file in configuration_files() {
        let defaults = match std::fs::read(&file) {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => continue,
            read => read.map_err(anyhow::Error::from).and_then(|bytes| default_options(&bytes, command)),
        };
        translated.extend(defaults.with_context(|| format!("in {}", file.display()))?);
    }
    if let Some(text) = env::var_os("PARALLEL") {
        translated.extend(default_options(text.as_encoded_bytes(), command).context("in $PARALLEL")?);
    }
    let rest = take_options(words, command, &mut translated)?;
    translated.push("--".into());
    translated.extend_from_slice(rest);
    Ok(translated)
}

/// Later ones win.
fn configuration_files() -> Vec<PathBuf> {
    let folder = |variable| env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from);
    let home = folder("HOME");
    let in_home = |name| home.as_deref().map(|home: &Path| home.join(name));
    let files = [
        Some("/etc/parallel/config".into()),
        folder("XDG_CONFIG_HOME").map(|folder| folder.join("parallel/config")),
        in_home(".parallel/config"),
        in_home(".parallelrc"),
        folder("PARALLEL_HOME").map(|folder| folder.join("config")),
    ];
    files.into_iter().flatten().collect()
}

fn default_options(text: &[u8], command: &Command) -> anyhow::Result<Vec<String>> {
    let words = shlex::split(&os_text::encode_bytes(text)).context("a quote is not closed")?;
    let mut options = Vec::new();
    let rest = take_options(&words, command, &mut options)?;
    ensure!(rest.is_empty(), "only options are supported, and `{}` is none", rest.join(" "));
    Ok(options)
}

/// Adds each leading option to `options` as one word, and gives the words that follow them.
fn take_options<'a>(words: &'a [String], command: &Command, options: &mut Vec<String>) -> anyhow::Result<&'a [String]> {
    let mut rest = words.iter();
    while let Some(word) = rest.as_slice().first().filter(|word| word.starts_with('-') && word.len() > 1) {
        rest.next();
        let mut with_value = |name: &str, attached: Option<&str>| {
            let value = attached.or_else(|| rest.next().map(String::as_str));
            value.map(|value| format!("{name}={value}")).with_context(|| format!("{name} needs a value"))
        };
        match word.strip_prefix("--") {
            Some("") => break,
            Some("help" | "version") => options.push(word.clone()),
            Some(long) => {
                let (name, attached) = long.split_once('=').map_or((long, None), |(name, value)| (name, Some(value)));
                let has_name = |option: &Arg| {
                    option.get_long() == Some(name) || option.get_all_aliases().is_some_and(|all| all.contains(&name))
                };
                let name = format!("--{name}");
                let needs_value = takes_value(command, &name, has_name)?;
                options.push(if needs_value { with_value(&name, attached)? } else { word.clone() });
            }
            None => {
                let mut letters = word[1..].chars();
                while let Some(letter) = letters.next() {
                    let has_letter = |option: &Arg| {
                        let aliases = option.get_all_short_aliases().unwrap_or_default();
                        option.get_short() == Some(letter) || aliases.contains(&letter)
                    };
                    let name = format!("-{letter}");
                    if !matches!(letter, 'h' | 'V') && takes_value(command, &name, has_letter)? {
                        options.push(with_value(&name, Some(letters.as_str()).filter(|value| !value.is_empty()))?);
                        break;
                    }
                    options.push(name);
                }
            }
        }
    }
    Ok(rest.as_slice())
}

/// Whether the option takes a value. One that we do not have is refused.
fn takes_value(command: &Command, name: &str, is_named: impl Fn(&Arg) -> bool) -> anyhow::Result<bool> {
    // GNU parallel has an option of this name, which means something else.
    let option = command.get_arguments().find(|option| is_named(option) && name != "--work-dir");
    option.map(|option| option.get_action().takes_values() && !option.is_require_equals_set()).ok_or_else(|| {
        let advice = match name {
            "--ssh" | "--sshloginfile" | "--slf" => "Name the hosts with -S, and put their settings in ~/.ssh/config",
            "--transfer" | "--transferfile" | "--tf" | "--trc" | "--return" | "--basefile" | "--bf" => {
                "Files travel with --in, --include and --out"
            }
            _ => "`anagrammer parallel --help` lists the options that are",
        };
        anyhow!("the option {name} is not supported. {advice}.")
    })
}
