//! Environment variables that commands and job kinds get alike.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;

use anagrammer_unix::os_text::{decode, encode};

/// For a job that brings no PATH, so that its environment is the same on every host.
pub const STOCK_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Names the file to which a member may write its value.
pub const RESULT_VARIABLE: &str = "ANAGRAMMER_RESULT";

/// In an image, the executor's variables that are not the image's: Mesos's, the host's settings for us, and a shell's.
const FOREIGN_PREFIXES: [&str; 4] = ["MESOS_", "LIBPROCESS_", "ANAGRAMMER_", "AWS_"];
const FOREIGN_NAMES: [&str; 4] = ["PWD", "OLDPWD", "SHLVL", "_"];

/// The variables of the image that this executor runs in, if any. Its programs count on them, above all on PATH.
pub fn of_image() -> BTreeMap<String, String> {
    // Mesos gives the sandbox's path on the host, and in the container. Only an image makes them differ.
    if std::env::var_os("MESOS_DIRECTORY") == std::env::var_os("MESOS_SANDBOX") {
        return BTreeMap::new();
    }
    let is_foreign =
        |name: &str| FOREIGN_NAMES.contains(&name) || FOREIGN_PREFIXES.iter().any(|own| name.starts_with(own));
    let all = std::env::vars_os().map(|(name, value)| (encode(name), encode(value)));
    all.filter(|(name, _)| !is_foreign(name)).collect()
}

/// A spec's variables, as the system takes them.
pub fn variables(env: &BTreeMap<String, String>) -> impl Iterator<Item = (Cow<'_, OsStr>, Cow<'_, OsStr>)> {
    env.iter().map(|(name, value)| (decode(name), decode(value)))
}
