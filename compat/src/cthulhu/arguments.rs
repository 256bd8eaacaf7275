//! Translates the program's arguments, reading what that takes: a properties file and this host's address.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anagrammer_unix::os_text;
use anyhow::Context;

use super::flags::{command_line, is_flag, serve_flags};

/// The file that cthulhu reads from the current folder.
const DEFAULT_PROPERTIES: &str = "cthulhu.properties";

/// Gives our arguments for cthulhu's, and leaves any others as they are. The first is the program's name.
///
/// For `serve --config FILE`, the file's settings are inserted as flags before the user's own, which then win.
pub fn translate_arguments(mut arguments: Vec<OsString>) -> anyhow::Result<Vec<OsString>> {
    let first = arguments.get(1).and_then(|first| first.to_str()).unwrap_or_default();
    let is_serve = first == "serve";
    if !is_serve && !is_flag(first) {
        return Ok(arguments);
    }
    let given: Vec<String> = arguments[1..].iter().map(|argument| argument.to_string_lossy().into()).collect();
    let config = config_file(&given);
    if !is_serve {
        let default = Path::new(DEFAULT_PROPERTIES).exists().then(|| DEFAULT_PROPERTIES.into());
        let settings = config.or(default).as_deref().map(properties).transpose()?.unwrap_or_default();
        let ours = command_line(&given, settings, &host_address()?).map_err(anyhow::Error::msg)?;
        arguments.splice(1.., ours.into_iter().map(OsString::from));
    } else if let Some(file) = config.filter(|file| is_properties(file)) {
        let flags = serve_flags(&properties(&file)?).map_err(anyhow::Error::msg)?;
        arguments.splice(2..2, flags.into_iter().map(OsString::from));
    }
    Ok(arguments)
}

/// The value of `--config`.
fn config_file(arguments: &[String]) -> Option<PathBuf> {
    let separate = arguments.iter().skip_while(|argument| *argument != "--config").nth(1);
    let joined = arguments.iter().find_map(|argument| argument.strip_prefix("--config="));
    separate.map(String::as_str).or(joined).map(os_text::path)
}

/// Whether the file that `serve --config` names holds properties. With a `--kuhnuri` flag it may be HOCON.
pub fn is_properties(file: &Path) -> bool {
    let is_hocon = |ending: &OsStr| ["conf", "hocon", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    let is_for_kuhnuri = std::env::args_os().any(|argument| argument.to_string_lossy().starts_with("--kuhnuri"));
    !(is_for_kuhnuri && file.extension().is_some_and(is_hocon))
}

/// Reads a file of Java properties.
pub fn properties(file: &Path) -> anyhow::Result<HashMap<String, String>> {
    let text = anagrammer_transfer::text_file::read(file)?;
    let mut properties = HashMap::new();
    let mut lines = java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    lines.read_into(|key, value| _ = properties.insert(key, value)).with_context(|| file.display().to_string())?;
    Ok(properties)
}

/// The first IPv4 address that is not loopback, or else loopback.
fn host_address() -> std::io::Result<String> {
    let mut addresses = if_addrs::get_if_addrs()?.into_iter().map(|interface| interface.ip());
    let outward = addresses.find(|ip| ip.is_ipv4() && !ip.is_loopback());
    Ok(outward.map_or("127.0.0.1".into(), |ip| ip.to_string()))
}
