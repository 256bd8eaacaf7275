//! Reads what `anagrammer_spec::cthulhu` needs to translate a command line: properties and this host's address.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::Path;

use anagrammer_spec::cthulhu::{command_line, is_flag, serve_flags};
use anagrammer_unix::os_text;
use anyhow::Context;

const PROPERTIES: &str = "cthulhu.properties";

/// Our arguments for cthulhu's, and `serve --config FILE` with the file's flags put in front of the others.
pub fn translate(mut arguments: Vec<OsString>) -> anyhow::Result<Vec<OsString>> {
    let Some(first) =
        arguments.get(1).and_then(|first| first.to_str()).filter(|first| is_flag(first) || *first == "serve")
    else {
        return Ok(arguments);
    };
    let given: Vec<String> = arguments[1..].iter().map(|argument| argument.to_string_lossy().into()).collect();
    let after_flag = given.iter().skip_while(|argument| *argument != "--config").nth(1).map(String::as_str);
    let config = after_flag.or_else(|| given.iter().find_map(|argument| argument.strip_prefix("--config=")));
    if first == "serve" {
        let flags = config
            .map(os_text::path)
            .filter(|file| is_properties(file))
            .map(|file| serve_flags(&properties(&file)?).map_err(anyhow::Error::msg))
            .transpose()?;
        arguments.splice(2..2, flags.into_iter().flatten().map(OsString::from));
        return Ok(arguments);
    }
    let file = config.or(Path::new(PROPERTIES).exists().then_some(PROPERTIES)).map(os_text::path);
    let ours = command_line(&given, file.as_deref().map(properties).transpose()?.unwrap_or_default(), &host_address()?)
        .map_err(anyhow::Error::msg)?;
    arguments.splice(1.., ours.into_iter().map(OsString::from));
    Ok(arguments)
}

/// `serve --config` also takes Kuhnuri's HOCON.
pub fn is_properties(file: &Path) -> bool {
    let is_hocon =
        |ending: &std::ffi::OsStr| ["conf", "hocon", "json"].iter().any(|known| ending.eq_ignore_ascii_case(known));
    !(file.extension().is_some_and(is_hocon)
        && std::env::args_os().any(|argument| argument.to_string_lossy().starts_with("--kuhnuri")))
}

pub fn properties(file: &Path) -> anyhow::Result<HashMap<String, String>> {
    let (text, mut properties) = (anagrammer_transfer::text_file::read(file)?, HashMap::new());
    let mut lines = java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8);
    lines.read_into(|key, value| _ = properties.insert(key, value)).with_context(|| file.display().to_string())?;
    Ok(properties)
}

/// The first IPv4 address that is not loopback, if there is one.
fn host_address() -> std::io::Result<String> {
    let outward = if_addrs::get_if_addrs()?
        .into_iter()
        .map(|interface| interface.ip())
        .find(|ip| ip.is_ipv4() && !ip.is_loopback());
    Ok(outward.map_or("127.0.0.1".into(), |ip| ip.to_string()))
}
